"""The log-normal density: the weak prior on a positive extra whose very size is unknown."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.priors.base import Density


@dataclass(frozen=True, eq=False)
class LogNormalDensity(Density):
    """log v ~ Normal(log median, log_sd)."""

    median: Array
    log_sd: float

    proper: ClassVar[bool] = True
    convex: ClassVar[bool] = True  # In log v, which is what the solvers move.

    def _pull(self, values: Array) -> Array:
        """Return the penalty's derivative in log v."""
        return 1 + np.log(values / self.median) / self.log_sd**2

    def penalty(self, values: Array) -> Array:
        log_ratio = np.log(values / self.median)
        return log_ratio * (1 + log_ratio / (2 * self.log_sd**2))

    def gradient(self, values: Array) -> Array:
        return self._pull(values) / values

    def curvature(self, values: Array) -> Array:
        return (self.log_sd**-2 - self._pull(values)) / values**2

    def log_constant(self, positive: bool) -> Array:
        return -np.log(np.sqrt(2 * np.pi) * self.log_sd * self.median)

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        return self.median * rng.lognormal(0, self.log_sd, (count, len(self.median)))

    def describe(self, position: int) -> str:
        return f"LogNormal(median {self.median[position]:.4g}, sd of log {self.log_sd:g})"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        import pymc as pm

        return pm.LogNormal(name, np.log(self.median), np.float64(self.log_sd), **shape)
