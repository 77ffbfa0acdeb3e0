"""The flat prior: no penalty."""

from dataclasses import dataclass
from typing import ClassVar

from bayeslin.priors.base import Density, Scales
from bayeslin.priors.bounds import Boundable


@dataclass(frozen=True, repr=False)
class Uniform(Boundable):
    """The same density everywhere, so that the MAP is the MLE within any bounds.

    Parameters
    ----------
    lower, upper
        Bounds on the parameter. With both, the prior is proper.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> model = bl.Model("stack_loss ~ .", plant, prior=bl.priors.Uniform(lower=0))
    >>> model.map().coef.round(2).to_list()
    [-50.36, 0.67, 1.3, 0.0]
    """

    name: ClassVar[str] = "uniform"

    @property
    def flat(self) -> bool:
        return not self.bounded

    @property
    def penalty_text(self) -> str:
        return ""

    def resolve(self, scales: Scales) -> Density:
        return self.level(scales)


FLAT = Uniform()
