"""The flat prior: no penalty."""

from dataclasses import dataclass
from typing import ClassVar

from bayeslin.priors.base import Prior


@dataclass(frozen=True, repr=False)
class Uniform(Prior):
    """Density 1 everywhere, so that the MAP is the MLE.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> model = bl.Model("stack_loss ~ .", plant, prior=bl.priors.Uniform())
    >>> model.map().coef.equals(model.mle().coef)
    True
    """

    name: ClassVar[str] = "uniform"

    @property
    def flat(self) -> bool:
        return True

    @property
    def penalty_text(self) -> str:
        return ""


FLAT = Uniform()
