"""The priors. Importing one here is all that registers it."""

from bayeslin.priors.base import Prior as Prior
from bayeslin.priors.elastic_net import ElasticNet as ElasticNet
from bayeslin.priors.gamma import Gamma as Gamma
from bayeslin.priors.gauss_gamma import GaussGamma as GaussGamma
from bayeslin.priors.gaussian import Gaussian as Gaussian
from bayeslin.priors.horseshoe import Horseshoe as Horseshoe
from bayeslin.priors.jeffreys import Jeffreys as Jeffreys
from bayeslin.priors.l0 import L0 as L0
from bayeslin.priors.laplace import Laplace as Laplace
from bayeslin.priors.lkj import LKJ as LKJ
from bayeslin.priors.pymc_prior import PyMC as PyMC
from bayeslin.priors.student import Student as Student
from bayeslin.priors.uniform import Uniform as Uniform
