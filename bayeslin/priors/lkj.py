"""The LKJ prior, for the correlations among a factor's effects."""

from dataclasses import dataclass
from typing import ClassVar

from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Prior, Scales


@dataclass(frozen=True, repr=False)
class LKJ(Prior):
    """A correlation matrix R has the density det(R)^(eta - 1).

    Parameters
    ----------
    eta
        The concentration. 1 makes all matrices equally likely, and more favours weak correlations.

    Examples
    --------
    >>> bl.priors.LKJ(eta=4).to_dict()
    {'name': 'lkj', 'eta': 4}
    """

    eta: float = 1

    name: ClassVar[str] = "lkj"

    def __post_init__(self) -> None:
        self._check_number("eta", above=0)

    @property
    def penalty_text(self) -> str:
        return f"-{self.eta - 1:g}·log det R"

    def resolve(self, scales: Scales) -> Density:
        raise SpecError(
            "The 'lkj' prior is for the correlations of a group term, as in "
            "prior_on={'corr_school': {'name': 'lkj', 'eta': 2}}."
        )
