"""The forecast of a nonlinear mean for rows whose group is new."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.postfit.predict import satterthwaite
from bayeslin.postfit.predict.forecasts import Forecast
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import tails
from bayeslin.postfit.predict.responses import Linear

_STEP = 1e-5  # Of finite differences: in standard errors, or in the predictor.


@dataclass(frozen=True, eq=False)
class PopulationMean(Linear):
    """The expected response, averaged over the population of groups.

    Attributes
    ----------
    known
        The model's own forecast, which serves the rows whose levels are all known.
    """

    known: Forecast

    @classmethod
    def around(cls, known: Linear) -> "PopulationMean":
        """Extend a forecast to the rows that have an unseen level."""
        given = known.distribution, known.level, known.meaning, known.predictor
        return cls(*given, known, has_mean=known.has_mean)

    @property
    def columns(self) -> list[str]:
        return self.known.columns

    def __call__(self, block: Block) -> Any:
        new, values = self.predictor.unseen(block.roles), np.empty((len(self.columns), len(block)))
        if not new.all():
            values[:, ~new] = self.known(block.take(~new))
        if new.any():
            some = block.take(new)
            values[:, new] = super().__call__(some)
        return values

    def extra_values(self, block: Block) -> list[Array]:
        return self.known.extra_values(block)

    def quantity(self, vectors: Array, block: Block) -> Array:
        at = self.predictor
        eta, y, extras = at.arguments(vectors, block)
        new = at.new_effects(vectors, block.roles)
        return new.mean(lambda moved: at.likelihood.mean(moved, y, extras), eta)

    def linked(self, vectors: Array, block: Block) -> Array:
        """Return the mean's log odds between its bounds, or its log, or the mean itself."""
        mean = self.quantity(vectors, block)
        if self.predictor.likelihood.support[0] < 0:
            return mean
        return np.log(mean) - np.log1p(-mean / self._top(block))

    def unlinked(self, values: Array, block: Block) -> Array:
        if self.predictor.likelihood.support[0] < 0:
            return values
        return 1 / (np.exp(-values) + 1 / self._top(block))

    def se(self, block: Block) -> Array:
        """Use the delta method. The root's many rows that move only effects share a derivative."""
        distribution = self.distribution
        assert distribution.ellipse is not None
        centre, shared = distribution.centre[None], distribution.shared_root
        at_centre = self.linked(centre, block)
        by_parameters = self.linked(centre + _STEP * shared, block) - at_centre
        offset = pd.Series(block.offset + _STEP)
        by_eta = self.linked(centre, replace(block, roles={**block.roles, "offset": offset}))
        own = distribution.ellipse.root[len(shared) :]
        spread = np.linalg.norm(self.predictor.linear(own, block.features, block.roles), axis=0)
        return np.linalg.norm(np.r_[by_parameters, (by_eta - at_centre) * spread], axis=0) / _STEP

    def reach(self, block: Block, level: float) -> Any:
        """Use Student's t, since the population's mean is learned from the levels, not the rows."""
        df = satterthwaite.of_levels(self.predictor, self.distribution, block)
        # A variance at the mode divides by all the levels, not by the spare ones.
        return special.stdtrit(df, (1 + level) / 2) * np.sqrt(1 + 1 / df)

    def _top(self, block: Block) -> Any:
        """Return the bound above each row's mean, which may be infinite."""
        likelihood = self.predictor.likelihood
        if likelihood.predicts in (Predicts.EVENT, Predicts.SHARE):
            return 1.0
        return self.predictor.conditions(block).columns.get("trials", np.inf)

    def predictive(self, mean: Array, bounds: Array, block: Block, level: float) -> Array:
        """Simulate a new group and then a response, in each scenario."""
        at, scenarios = self.predictor, self.distribution.scenarios
        if at.likelihood.predicts is Predicts.EVENT:
            return np.stack([mean > (1 + level) / 2, mean > (1 - level) / 2])
        interval = np.empty((2, len(block)))
        for row in range(len(block)):
            one = block.take(slice(row, row + 1))
            eta, y, extras = at.arguments(scenarios, one)
            eta += self.new_group(one)
            drawn = at.likelihood.simulate(np.random.default_rng(0), eta, y, extras)
            interval[:, row] = tails(drawn, level)[:, 0]
        return np.round(interval) if at.likelihood.discrete else interval
