"""What the families with y = eta + scale * noise share, given the standardised noise's density."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Hessian, Likelihood, Roles, Score
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import numbers


@dataclass(frozen=True, repr=False)
class LocationScale(Likelihood):
    """log p(y) = g(z) - log s, with z = (y - eta) / s. The first extra is the scale s."""

    location: ClassVar[bool] = True
    predicts: ClassVar[Predicts] = Predicts.LOCATION

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        """Return g(z), in a new array."""
        raise NotImplementedError

    def noise_slope(self, z: Array, y: Observed, extras: Extras) -> Array:
        """Return g'(z)."""
        raise NotImplementedError

    def noise_bend(self, z: Array, y: Observed, extras: Extras) -> Array:
        """Return g''(z)."""
        raise NotImplementedError

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        """Draw z."""
        raise NotImplementedError

    def standardise(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Any]:
        """Return z and s."""
        scale = extras[self.parameters[0].name]
        z = y["y"] - eta
        z *= 1 / np.asarray(scale)
        return z, scale

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return {"y": numbers(response), **self.conditions(roles)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        centre = _median(y["y"])
        deviations = np.abs(y["y"] - centre)
        scale = 1.4826 * _median(deviations) or deviations.mean() or abs(centre) or 1.0
        return centre, {self.parameters[0].name: scale}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        z, scale = self.standardise(eta, y, extras)
        density = self.noise_log_density(z, y, extras)
        density -= np.log(scale)
        return density

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        z, scale = self.standardise(eta, y, extras)
        return self._score(z, scale, self.noise_slope(z, y, extras))

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        z, scale = self.standardise(eta, y, extras)
        slope, bend = self.noise_slope(z, y, extras), self.noise_bend(z, y, extras)
        return self._hessian(z, scale, slope, bend)

    def _score(self, z: Array, scale: Any, slope: Array) -> Score:
        by_eta = slope / -scale
        return {"eta": by_eta, self.parameters[0].name: z * by_eta - 1 / scale}

    def _hessian(self, z: Array, scale: Any, slope: Array, bend: Array) -> Hessian:
        curvature, name = 1 / scale**2, self.parameters[0].name
        slope, bend = slope * curvature, bend * curvature
        cross = slope + z * bend
        return {
            ("eta", "eta"): bend,
            ("eta", name): cross,
            (name, name): z * (slope + cross) + curvature,
        }

    def spare_rows(self, y: Observed) -> Array:
        return np.ones(len(y))

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return the predictor: the centre of the response, or the quantile that is modelled."""
        return eta

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return eta + extras[self.parameters[0].name] * self.noise(rng, eta.shape, y, extras)


def _median(values: Array) -> float:
    """Return the median, at a fifth of the cost of NumPy's on a few thousand values."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)
