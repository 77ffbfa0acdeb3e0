"""Survival curves with pointwise intervals.

A Wald interval is taken on the log of the cumulative hazard, so that it stays between 0 and 1.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods import Cox
from bayeslin.likelihoods.baseline import Baseline
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import Ellipse, ParameterDistribution, tails
from bayeslin.postfit.predict.survival import Hazards

_STEP = 1e-5  # Of finite differences: in a log hazard, its variance, or standard errors.


@dataclass(frozen=True, eq=False)
class SurvivalIntervals:
    """The curves of a model whose parameters are all that is uncertain."""

    hazards: Hazards
    distribution: ParameterDistribution
    times: Array
    level: float

    @property
    def depth(self) -> int:
        """How many numbers a call works on for each row."""
        ellipse = self.distribution.ellipse
        return len(self.times) * (1 + len(ellipse.root if ellipse else self.distribution.points))

    def __call__(self, block: Block) -> Array:
        """Return the curves, their lower ends and their upper ends, as (3 × times, rows)."""
        log_hazard = self.hazards.log_cumulative(self.distribution.points, self.times, block)
        curves = np.exp(-np.exp(log_hazard))
        if self.distribution.ellipse:
            se = np.where(np.isfinite(log_hazard[0]), self._se(log_hazard, block), 0)
            reach = self.distribution.ellipse.reach(self.level) * se
            ends = np.exp(-np.exp(log_hazard + np.stack([reach, -reach])))
        elif self.distribution.draws is not None:
            ends = tails(curves.reshape(len(curves), -1), self.level).reshape(2, len(block), -1)
        else:
            ends = np.full((2, *curves.shape[1:]), np.nan)
        return np.hstack([curves.mean(axis=0), *ends]).T

    def _se(self, log_hazard: Array, block: Block) -> Array:
        function = partial(self.hazards.log_cumulative, times=self.times, block=block)
        return self.distribution.delta_se(function, log_hazard)


@dataclass(frozen=True, eq=False)
class CoxIntervals(SurvivalIntervals):
    """The curves of Cox's model, whose baseline H is uncertain too (Tsiatis, 1981).

    With S a risk set's total risk and V the coefficients' covariance, log H(t | x) has the variance
    Σ 1/S² / H² + (x - m)' V (x - m), where m averages the risk sets' mean features up to t.

    Attributes
    ----------
    errors
        Step functions on the baseline's times: the first term, and then -m along each root of V.
    """

    errors: Baseline

    @classmethod
    def learn(cls, band: SurvivalIntervals, problem: Problem) -> Self | SurvivalIntervals:
        """Measure the training rows' risk sets. A posterior is taken as normal."""
        at, baseline, distribution = (
            band.hazards.predictor,
            band.hazards.baseline,
            band.distribution,
        )
        assert isinstance(at.likelihood, Cox)
        assert baseline is not None
        if distribution.draws is not None:
            root = (
                np.linalg.qr(distribution.draws - distribution.centre, "r")
                / len(distribution.draws) ** 0.5
            )
            distribution = replace(distribution, draws=None, ellipse=Ellipse(root))
        if distribution.ellipse is None:
            return band

        rows = problem.rows.collect("A baseline")
        block = Block.recovered(rows, problem.parameters.columns, ())
        sets, (eta,) = rows.y.derived(at.likelihood.risk_sets), at.eta(distribution.points, block)
        risk = rows.y.weigh(np.exp(eta - (eta.max() + eta.min()) / 2))
        totals = sets.at_terms(risk)
        moves = at.linear(distribution.ellipse.root, block.features, block.roles)
        means = sets.at_terms(risk * moves) / totals
        terms = np.vstack([np.ones_like(totals), 1 / totals, -means]) * sets.multiplicity / totals
        sums = sets.accumulate(sets.per_step(terms), backwards=True)
        sums[1:] /= sums[0]
        sums[1] /= sums[0]
        strata = np.split(sums[1:], np.cumsum([*map(len, baseline.times)])[:-1], axis=1)
        errors = replace(baseline, log_hazards=tuple(steps[:, ::-1] for steps in strata))
        return cls(band.hazards, distribution, band.times, band.level, errors)

    def _se(self, log_hazard: Array, block: Block) -> Array:
        assert self.distribution.ellipse is not None
        at, root = self.hazards.predictor, self.distribution.ellipse.root
        own = np.pad(at.linear(root, block.features, block.roles), [(1, 0), (0, 0)])
        parts = self.errors.log_hazard(own, self.times, at.conditions(block).columns.get("label"))
        centre = self.distribution.centre[None]
        new = at.new_effects(centre, block.roles)
        if new.covariance is not None:
            # The population's curve moves with a group's own, and with the variance between groups.
            (eta, y, extras), averaged = at.arguments(centre, block), self.hazards.over_groups
            rate = (averaged(new, self.times, eta + _STEP, y, extras) - log_hazard)[0] / _STEP
            wider = replace(new, covariance=new.covariance + _STEP)
            by_variance = (averaged(wider, self.times, eta, y, extras) - log_hazard) / _STEP
            moved = at.new_effects(centre + _STEP * root, block.roles).variance - new.variance
            parts[0] *= rate**2
            parts[1:] = rate * parts[1:] + by_variance * moved[..., None] / _STEP
        return np.sqrt(parts[0] + np.square(parts[1:]).sum(axis=0))
