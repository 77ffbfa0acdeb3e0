"""Jeffreys' prior, whose mode is Firth's estimate."""

from dataclasses import dataclass
from typing import ClassVar

from bayeslin.priors.base import Density, Prior, Scales


@dataclass(frozen=True, repr=False)
class Jeffreys(Prior):
    """The root of the determinant of the Fisher information, on all the coefficients together.

    It covers the intercept too, has nothing to tune, and gives finite estimates on separated data.

    Examples
    --------
    >>> separated = {"x": [0, 0, 1, 1], "y": [0, 0, 1, 1]}
    >>> model = bl.Model("y ~ x", separated, likelihood="bernoulli", prior=bl.priors.Jeffreys())
    >>> model.map().coef.round(2).to_list()
    [-1.61, 3.22]
    """

    name: ClassVar[str] = "jeffreys"
    main_only: ClassVar[bool] = True
    on_contrasts: ClassVar[bool] = True
    joint: ClassVar[bool] = True

    @property
    def penalty_text(self) -> str:
        return "½·log det(information⁻¹)"

    def resolve(self, scales: Scales) -> Density:
        return JeffreysDensity()


class JeffreysDensity(Density):
    """Marks the coefficients that `firth.FirthProblem` confines. It adds nothing of its own."""

    proper: ClassVar[bool] = True
    joint: ClassVar[bool] = True

    def describe(self, position: int) -> str:
        return "Jeffreys (joint)"
