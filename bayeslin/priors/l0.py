"""The L0 penalty: a fixed charge for each coefficient that is used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Noise, Prior, Scales


@dataclass(frozen=True, repr=False)
class L0(Prior):
    """The penalty lam · (the number of non-zero coefficients). Sampled, it is spike-and-slab.

    Parameters
    ----------
    lam
        The charge, and minus the log prior odds that a coefficient is not zero. 1 is AIC. With no
        number it is BIC's log(rows) / 2, or log(coefficients) if that is larger.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> prior = bl.priors.L0(lam=1)
    >>> bl.Model("stack_loss ~ .", plant, prior=prior).map().coef.round(2).to_list()
    [-50.36, 0.67, 1.3, 0.0]
    """

    lam: float | None = None

    name: ClassVar[str] = "l0"
    regression_name: ClassVar[str] = "Subset selection"
    main_only: ClassVar[bool] = True
    on_contrasts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check_number("lam", least=0, also=[None])

    @property
    def needs_slopes(self) -> bool:
        return self.lam is not None

    @property
    def penalty_text(self) -> str:
        return "lam·‖w‖₀" if self.lam is None else f"{self.lam:g}·‖w‖₀"

    def resolve(self, scales: Scales) -> Density:
        # The best of p useless columns lowers the loss by about log p.
        default = float(np.log(max(np.sqrt(scales.count), len(scales.weak), 1)))
        return SpikeDensity(default if self.lam is None else self.lam, scales.weak, scales.noise)


@dataclass(frozen=True, eq=False)
class SpikeDensity(Density):
    """A charge of `lam` for each non-zero value. `weak` and `noise` set the sampler's slab."""

    lam: float
    weak: Array
    noise: Callable[[], Noise] | None

    proper: ClassVar[bool] = True
    selects: ClassVar[bool] = True

    def penalty(self, values: Array) -> Array:
        return self.lam * (values != 0.0)

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        raise SpecError("The 'l0' prior offers no prior draws. Check its slab under 'gauss-gamma'.")

    def describe(self, position: int) -> str:
        return f"L0(lam {self.lam:.4g})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        raise SpecError(
            "The 'l0' prior has no PyMC form: it jumps at zero, where no gradient can follow. Use "
            "map() and sample() with their default engines, or the 'horseshoe' prior."
        )
