"""What the priors with a strength `lam` share, which may be a number or be left to the data."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.priors.base import Prior, Scales, units
from bayeslin.priors.bounds import Boundable

# Ways to choose lam from the data. `Model` puts a number in their place.
TUNED = ("cv", "evidence")
LEARN = "learn"


@dataclass(frozen=True, repr=False)
class Tunable(Prior):
    """A prior whose `lam` may be chosen from the data, with the settings of cross-validation."""

    folds: int | None = field(default=None, kw_only=True)
    rule: Literal["min", "1se"] = field(default="min", kw_only=True)
    lam: float | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_word("rule", ["min", "1se"])
        self._check_number("folds", least=2, also=[None])
        if not isinstance(self.folds, int | None):
            if not self.folds.is_integer():
                raise SpecError(f"'folds' must be a whole number, not {self.folds!r}.")
            object.__setattr__(self, "folds", int(self.folds))

    @property
    def is_tuned(self) -> bool:
        return self.lam in TUNED

    @property
    def strength(self) -> float | None:
        return None if isinstance(self.lam, str) else self.lam

    def with_lam(self, lam: float) -> Self:
        return replace(self, lam=lam, folds=None, rule="min")


@dataclass(frozen=True, repr=False)
class Shrinkage(Tunable, Boundable):
    """A prior whose strength is `lam` or `scale`, or else is weak and scaled to the data."""

    scale: float | None = None
    standardize: bool = field(default=False, kw_only=True)

    degree: ClassVar[int]  # lam = scale^-degree

    def __post_init__(self) -> None:
        self._check_number("lam", least=0, also=[None, *TUNED, LEARN])
        self._check_number("scale", above=0, also=[None])
        self._check_flag("standardize")
        super().__post_init__()
        if self.lam is not None and self.scale is not None:
            raise SpecError(f"Give the {self.name} prior 'lam' or 'scale', not both.")

    @property
    def flat(self) -> bool:
        return self.lam == 0 and not self.bounded

    @property
    def weak(self) -> bool:
        return self.lam is None and self.scale is None

    @property
    def learns_scale(self) -> bool:
        return self.lam == LEARN

    @property
    def strength(self) -> float | None:
        return super().strength if self.scale is None else self.scale**-self.degree

    def with_lam(self, lam: float) -> Self:
        return replace(self, lam=lam, scale=None, folds=None, rule="min")

    def widths(self, scales: Scales) -> Array:
        """Return each parameter's scale in the data's units."""
        if self.lam == LEARN:
            return 1 / units(self.standardize, scales)
        if self.strength is None:
            return scales.weak
        return self.strength ** (-1 / self.degree) / units(self.standardize, scales)
