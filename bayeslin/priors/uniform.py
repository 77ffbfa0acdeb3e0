"""The flat prior: no penalty."""

from dataclasses import dataclass
from typing import ClassVar

from bayeslin.priors.base import Prior


@dataclass(frozen=True, repr=False)
class Uniform(Prior):
    """Density 1 everywhere, so that the MAP is the MLE."""

    name: ClassVar[str] = "uniform"

    @property
    def flat(self) -> bool:
        return True

    @property
    def penalty_text(self) -> str:
        return ""


FLAT = Uniform()
