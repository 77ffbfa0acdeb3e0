"""The forecasts that a formula for an extra calls for: the extra itself, and unequal noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.base import Likelihood
from bayeslin.likelihoods.modelled import Modelled
from bayeslin.likelihoods.submodel import Submodel
from bayeslin.postfit.predict.forecasts import Forecast
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.predictor import Predictor
from bayeslin.postfit.predict.responses import Location


@dataclass(frozen=True, eq=False)
class ModelledExtra(Forecast):
    """Each row's value of an extra that has a formula."""

    predictor: Predictor
    submodel: Submodel

    @property
    def columns(self) -> list[str]:
        return super().columns[:3]

    @property
    def conditional(self) -> bool:
        return False

    def __call__(self, block: Block) -> Any:
        return super().__call__(block)[:3]

    def linked(self, vectors: Array, block: Block) -> Array:
        columns = self.submodel.vectors(block.roles)
        return self.submodel.predictor(columns, self.predictor.extras(vectors))

    def unlinked(self, values: Array, block: Block) -> Array:
        return self.submodel.inverse_link(values)


@dataclass(frozen=True, eq=False)
class UnequalNoise(Location):
    """y = eta + noise, where the noise's scale or shape differs between rows."""

    @property
    def _spare_rows(self) -> float:
        likelihood, fitted = self.predictor.likelihood, self.distribution.fitted
        if not (self.distribution.ellipse and fitted) or self._scale in likelihood.fixed:
            return np.inf
        return max(self.count - fitted + sum(extra.size for extra in likelihood.extras), 1)

    @property
    def _family(self) -> Likelihood:
        assert isinstance(self.predictor.likelihood, Modelled)
        return self.predictor.likelihood.family

    @property
    def _scale(self) -> str:
        return self._family.parameters[0].name

    @cached_property
    def _standard_noise(self) -> Array:
        """The pooled `noise` of the same family at a scale of 1."""
        family = replace(self._family, **{self._scale: 1})
        at = replace(self.predictor, likelihood=family)
        return Location(self.distribution, self.level, self.meaning, at, self.count).noise

    def noise_of(self, block: Block) -> Array:
        at, scenarios = self.predictor, self.distribution.scenarios
        y, extras = at.conditions(block), at.extras(scenarios)
        first, *others = at.likelihood.submodels
        if first.modelled.name == self._scale and not others:
            scale = first.inverse_link(first.predictor(y, extras))
            return self._standard_noise * scale / np.sqrt(y.precision)
        # The noise's shape differs too. Each row is simulated from the same random numbers.
        zeros = np.zeros((len(scenarios), 1))
        rows = (y.take(slice(row, row + 1)) for row in range(len(block)))
        simulate = at.likelihood.simulate
        return np.hstack([simulate(np.random.default_rng(0), zeros, row, extras) for row in rows])
