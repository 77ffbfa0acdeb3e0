"""The likelihoods. Importing a family here is all that registers it."""

from bayeslin.likelihoods.base import Likelihood as Likelihood
from bayeslin.likelihoods.families.bernoulli import Bernoulli as Bernoulli
from bayeslin.likelihoods.families.beta import Beta as Beta
from bayeslin.likelihoods.families.binomial import Binomial as Binomial
from bayeslin.likelihoods.families.cox import Cox as Cox
from bayeslin.likelihoods.families.gamma import Gamma as Gamma
from bayeslin.likelihoods.families.gaussian import Gaussian as Gaussian
from bayeslin.likelihoods.families.hinge import Hinge as Hinge
from bayeslin.likelihoods.families.hinge import MulticlassHinge as MulticlassHinge
from bayeslin.likelihoods.families.huber import Huber as Huber
from bayeslin.likelihoods.families.laplace import Laplace as Laplace
from bayeslin.likelihoods.families.negative_binomial import NegativeBinomial as NegativeBinomial
from bayeslin.likelihoods.families.noisy_or import NoisyOr as NoisyOr
from bayeslin.likelihoods.families.ordinal import Ordinal as Ordinal
from bayeslin.likelihoods.families.poisson import Poisson as Poisson
from bayeslin.likelihoods.families.softmax import Softmax as Softmax
from bayeslin.likelihoods.families.student import Student as Student
from bayeslin.likelihoods.families.weibull import Exponential as Exponential
from bayeslin.likelihoods.families.weibull import Weibull as Weibull
from bayeslin.likelihoods.families.zero_inflated_poisson import (
    ZeroInflatedPoisson as ZeroInflatedPoisson,
)
