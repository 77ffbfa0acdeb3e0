"""The likelihoods. Importing a family here is all that registers it."""

from bayeslin.likelihoods.base import Likelihood as Likelihood
from bayeslin.likelihoods.custom import Custom as Custom
from bayeslin.likelihoods.families.bernoulli import Bernoulli as Bernoulli
from bayeslin.likelihoods.families.beta import Beta as Beta
from bayeslin.likelihoods.families.beta_binomial import BetaBinomial as BetaBinomial
from bayeslin.likelihoods.families.binomial import Binomial as Binomial
from bayeslin.likelihoods.families.cox import Cox as Cox
from bayeslin.likelihoods.families.gamma import Gamma as Gamma
from bayeslin.likelihoods.families.gaussian import Gaussian as Gaussian
from bayeslin.likelihoods.families.hinge import Hinge as Hinge
from bayeslin.likelihoods.families.hinge import MulticlassHinge as MulticlassHinge
from bayeslin.likelihoods.families.huber import Huber as Huber
from bayeslin.likelihoods.families.hurdle import HurdleGamma as HurdleGamma
from bayeslin.likelihoods.families.hurdle import HurdleLognormal as HurdleLognormal
from bayeslin.likelihoods.families.hurdle import HurdleNegativeBinomial as HurdleNegativeBinomial
from bayeslin.likelihoods.families.hurdle import HurdlePoisson as HurdlePoisson
from bayeslin.likelihoods.families.inverse_gaussian import InverseGaussian as InverseGaussian
from bayeslin.likelihoods.families.laplace import Laplace as Laplace
from bayeslin.likelihoods.families.lognormal import Lognormal as Lognormal
from bayeslin.likelihoods.families.negative_binomial import NegativeBinomial as NegativeBinomial
from bayeslin.likelihoods.families.noisy_or import NoisyOr as NoisyOr
from bayeslin.likelihoods.families.ordinal import Ordinal as Ordinal
from bayeslin.likelihoods.families.poisson import Poisson as Poisson
from bayeslin.likelihoods.families.softmax import Softmax as Softmax
from bayeslin.likelihoods.families.student import Student as Student
from bayeslin.likelihoods.families.tweedie import Tweedie as Tweedie
from bayeslin.likelihoods.families.weibull import Exponential as Exponential
from bayeslin.likelihoods.families.weibull import Weibull as Weibull
from bayeslin.likelihoods.families.zero_inflated import ZeroInflatedBinomial as ZeroInflatedBinomial
from bayeslin.likelihoods.families.zero_inflated import (
    ZeroInflatedNegativeBinomial as ZeroInflatedNegativeBinomial,
)
from bayeslin.likelihoods.families.zero_inflated import ZeroInflatedPoisson as ZeroInflatedPoisson
