"""What the families with y = eta + scale * noise share, given the standardised noise's density."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import jets
from bayeslin.likelihoods.base import Extras, Hessian, Roles, Score
from bayeslin.likelihoods.distribution import Tails
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import numbers

SD_PER_MAD = 1.4826  # A normal's standard deviation over its median absolute deviation.


@dataclass(frozen=True, repr=False)
class LocationScale(Tails):
    """log p(y) = g(z) - log s, with z = (y - eta) / s. The first extra is the scale s."""

    location: ClassVar[bool] = True
    levels_off_beyond: ClassVar[tuple[bool, bool]] = (True, True)
    predicts: ClassVar[Predicts] = Predicts.LOCATION

    def noise_log_density(self, z: Array, y: Observed, extras: Extras) -> Array:
        """Return g(z), in a new array."""
        raise NotImplementedError

    def noise_gradient(self, z: Array, y: Observed, extras: Extras) -> Array:
        """Return g'(z)."""
        raise NotImplementedError

    def noise_curvature(self, z: Array, y: Observed, extras: Extras) -> Array:
        """Return g''(z)."""
        raise NotImplementedError

    def noise(
        self, rng: np.random.Generator, shape: tuple[int, ...], y: Observed, extras: Extras
    ) -> Array:
        """Draw z."""
        raise NotImplementedError

    def noise_log_cdf(self, z: Array, extras: Extras, upper: bool) -> Array:
        """Return log P(noise <= z), or log P(noise > z) if `upper`, at a precision of 1."""
        raise NotImplementedError

    def pymc_noise_log_cdf(self, z: Tensor, extras: Extras) -> Tensor:
        """Return log P(noise <= z) of a symmetric noise as a PyTensor graph."""
        raise NotImplementedError

    def noise_log_moment(self, z: Array, extras: Extras) -> Array:
        """Return log E[noise; noise > z] of a symmetric noise, which is the same at -z."""
        raise NotImplementedError

    def noise_log_cdf_jet(self, z: Jet, others: list[Jet], extras: Extras, upper: bool) -> Jet:
        """Return `noise_log_cdf` of jets: z, and the extras after the scale."""
        if any(other.first for other in others):
            names = [extra.name for extra in self.parameters[1:]]

            def tail(z: Array, *values: Array) -> Array:
                return self.noise_log_cdf(z, dict(zip(names, values, strict=True)), upper)

            units = [1 + np.abs(z.value) / 10, *(other.value for other in others)]
            return jets.differenced(tail, [z, *others], units)
        value, at = self.noise_log_cdf(z.value, extras, upper), (z.value, Observed({}), extras)

        def derivatives() -> tuple[Array, Array]:
            first = (-1 if upper else 1) * np.exp(self.noise_log_density(*at) - value)
            return first, first * (self.noise_gradient(*at) - first)

        return z.map(value, derivatives)

    def log_cdf_jet(
        self, value: Array, eta: Array, y: Observed, extras: Extras, upper: bool, order: int
    ) -> Jet:
        predictor, scale, *others = self.variables(eta, extras, order)
        z = (value - predictor) * (np.sqrt(y.precision) / scale)
        return self.noise_log_cdf_jet(z, others, extras, upper)

    def pymc_log_cdf(
        self, value: Array, eta: Tensor, y: Observed, extras: Extras, upper: bool
    ) -> Tensor:
        z = (value - eta) * np.sqrt(y.precision) / extras[self.parameters[0].name]
        return self.pymc_noise_log_cdf(-z if upper else z, extras)

    def partial_mean(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, log_total: Any = 0.0
    ) -> Array:
        scale = extras[self.parameters[0].name] / np.sqrt(y.precision)
        above_low, above_high = (
            np.exp(self.noise_log_moment(np.abs(end - eta) / scale, extras) - log_total)
            for end in (low, np.maximum(low, high))
        )
        chance = np.exp(self.log_between(low, high, eta, y, extras).value - log_total)
        return eta * chance + scale * (above_low - above_high)

    def standardise(self, eta: Array, y: Observed, extras: Extras) -> tuple[Array, Any]:
        """Return z and s."""
        scale = extras[self.parameters[0].name]
        z = y["y"] - eta
        z *= 1 / np.asarray(scale)
        return z, scale

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return {"y": numbers(response), **self.conditions(roles)}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        centre = np.median(y["y"])
        deviations = np.abs(y["y"] - centre)
        scale = SD_PER_MAD * np.median(deviations) or deviations.mean() or abs(centre) or 1.0
        return centre, {self.parameters[0].name: scale}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        z, scale = self.standardise(eta, y, extras)
        density = self.noise_log_density(z, y, extras)
        density -= np.log(scale)
        return density

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        z, scale = self.standardise(eta, y, extras)
        return self._score(z, scale, self.noise_gradient(z, y, extras))

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        z, scale = self.standardise(eta, y, extras)
        first, second = self.noise_gradient(z, y, extras), self.noise_curvature(z, y, extras)
        return self._hessian(z, scale, first, second)

    def _score(self, z: Array, scale: Any, first: Array) -> Score:
        by_eta = first / -scale
        return {"eta": by_eta, self.parameters[0].name: z * by_eta - 1 / scale}

    def _hessian(self, z: Array, scale: Any, first: Array, second: Array) -> Hessian:
        curvature, name = 1 / scale**2, self.parameters[0].name
        first, second = first * curvature, second * curvature
        cross = first + z * second
        return {
            ("eta", "eta"): second,
            ("eta", name): cross,
            (name, name): z * (first + cross) + curvature,
        }

    def spare_rows(self, y: Observed) -> Array:
        return np.ones(len(y))

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """Return the predictor: the centre of the response, or the quantile that is modelled."""
        return eta

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return eta + extras[self.parameters[0].name] * self.noise(rng, eta.shape, y, extras)
