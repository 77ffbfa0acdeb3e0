"""The likelihoods. Importing a family here is all that registers it."""

from bayeslin.likelihoods.base import Likelihood as Likelihood
from bayeslin.likelihoods.bernoulli import Bernoulli as Bernoulli
from bayeslin.likelihoods.beta import Beta as Beta
from bayeslin.likelihoods.binomial import Binomial as Binomial
from bayeslin.likelihoods.cox import Cox as Cox
from bayeslin.likelihoods.gamma import Gamma as Gamma
from bayeslin.likelihoods.gaussian import Gaussian as Gaussian
from bayeslin.likelihoods.hinge import Hinge as Hinge
from bayeslin.likelihoods.hinge import MulticlassHinge as MulticlassHinge
from bayeslin.likelihoods.huber import Huber as Huber
from bayeslin.likelihoods.laplace import Laplace as Laplace
from bayeslin.likelihoods.negative_binomial import NegativeBinomial as NegativeBinomial
from bayeslin.likelihoods.noisy_or import NoisyOr as NoisyOr
from bayeslin.likelihoods.ordinal import Ordinal as Ordinal
from bayeslin.likelihoods.poisson import Poisson as Poisson
from bayeslin.likelihoods.softmax import Softmax as Softmax
from bayeslin.likelihoods.student import Student as Student
from bayeslin.likelihoods.weibull import Exponential as Exponential
from bayeslin.likelihoods.weibull import Weibull as Weibull
from bayeslin.likelihoods.zero_inflated_poisson import ZeroInflatedPoisson as ZeroInflatedPoisson
