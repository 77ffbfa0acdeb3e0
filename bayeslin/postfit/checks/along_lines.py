"""A row's leave-one-out density, with the direction that the row informs integrated out.

Importance weights 1 / p(y_i | θ) fail when leaving the row out lets its own predictor move far. So
each draw θ is extended to the line θ + t v, and its weight is replaced by the weight's conditional
mean given the line, which the trapezium rule finds. That is unbiased for any v that is constant on
the line. With v = H⁻¹ x_i, for the posterior's Hessian H, a normal posterior leaves no variance at
all. A few hundred draws then do what a new run of the sampler would.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.objective.reported import values_at
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.new_effects import covariance

_EVEN_STEPS = 10  # Nodes are one sd apart for about so many, and then spread out as sinh does.
_MOST_STEPS = 70  # To each side, or 5,000 sds. A longer line suggests an improper posterior.
_NEGLIGIBLE = 7.0  # A line ends where the log of a term is this far below that of the sum.
_BATCH, _MOST_BATCHES = 128, 6  # Of draws.
_TOLERANCE = 0.05  # The standard error of a log density, which is about that of a refit.
_CAUTION = 4  # Few draws understate a skewed variance, so this many times as many are taken.
_MOST_ROWS, _MOST_ENTRIES = 1500, 400  # Beyond these, the samplers' economies make a refit quicker.
_RIDGE = 1e-4  # Of each entry's marginal precision. It keeps H invertible.


@dataclass(frozen=True, eq=False)
class Lines:
    """A posterior's problem and its rows, with its draws as (draws, entries)."""

    problem: Problem
    rows: Rows
    layout: Layout
    vectors: Array

    def held_out(self, wanted: Array, shares: Array) -> Array:
        """Return some rows' log predictive densities, or NaN where one is not found accurately.

        `shares` are the weights that the rows lose.
        """
        result, found = (
            np.full(len(wanted), np.nan),
            {at: np.empty((2, 0)) for at in range(len(wanted))},
        )
        order = np.random.default_rng(0).permutation(len(self.vectors))
        batches = order[: len(order) // _BATCH * _BATCH].reshape(-1, _BATCH)[:_MOST_BATCHES]
        for batch in batches if self._usable else ():
            if not found:
                break
            origins = self.vectors[batch]
            precisions = [
                np.linalg.pinv(covariance(self.layout, each.name, origins), hermitian=True)
                for each in self.problem.groupings
            ]
            steps = self._steps(precisions, wanted)
            for at in list(found):
                more = self._log_weights(origins, steps[at], precisions, wanted[at], shares[at])
                found[at] = np.hstack([found[at], more])
                estimate, needed = _log_ratio(found[at])
                count = found[at].shape[1]
                result[at] = estimate if needed <= count else np.nan
                if _CAUTION * needed <= count or not needed <= batches.size:
                    del found[at]
        return result

    @property
    def _usable(self) -> bool:
        """Whether the draws fix the prior's density, and every line stays within its support."""
        problem, penalty, coefs = self.problem, self.problem.penalty, self.problem.parameters.coefs
        on_coefs = [placed.density for placed in penalty.proper if placed.index[0] < coefs.stop]
        contrasts = problem.likelihood.predictor_shape
        hidden = any(each.locally_scaled or (contrasts and not each.quadratic) for each in on_coefs)
        unknown = hidden or penalty.joint or penalty.selected.any()
        limited = penalty.bounded or problem.box.bounded[coefs].any()
        small = len(self.rows) <= _MOST_ROWS and self.layout.size <= _MOST_ENTRIES
        return small and not (unknown or limited)

    @cached_property
    def _moving(self) -> Array:
        """The entries that the predictor is linear in: the coefficients, and then the effects."""
        names = "coef", *(f"effects_{each.name}" for each in self.problem.groupings)
        return np.r_[tuple(self.layout.spans[name] for name in names)]

    def _arguments(self, vectors: Array) -> tuple[Any, ...]:
        return training_rows.arguments(self.problem, self.layout, vectors, self.rows)

    @cached_property
    def _local_shape(self) -> tuple[Array, Array]:
        """H without the effects' prior, and the (moving entries, rows) vectors x_i.

        A row's curvature is its mean over draws, from a second difference as wide as its posterior.
        With several classes, x_i is the gradient of the log odds of the row's own class.
        """
        centre, problem = self.vectors.mean(axis=0), self.problem
        moved = (
            centre + np.eye(self.layout.size + 1, self.layout.size, -1)[np.r_[0, self._moving + 1]]
        )
        ends, values = self._arguments(moved)[0], values_at(problem, moved)
        design, basis = ends[1:] - ends[0], values[1:] - values[0]
        eta, y, extras = self._arguments(self.vectors[:: len(self.vectors) // _BATCH])
        if problem.likelihood.predictor_shape:
            chances = special.softmax(eta, axis=1)
            crossed = np.einsum("scn,skn->nck", chances, chances) / len(eta)
            curvature = crossed.sum(axis=2)[..., None] * np.eye(eta.shape[1]) - crossed
            weighted = np.einsum("nck,jkn->jcn", curvature, design)
            pull = problem.likelihood.score(eta, y, extras)["eta"].mean(axis=0)
            own = np.einsum("jcn,cn->jn", design, pull / (abs(pull).max(axis=0) + 1e-300))
        else:
            width = eta.std(axis=0)
            low, middle, high = (
                problem.likelihood.log_density(eta + side * width / 2, y, extras)
                for side in (-1, 0, 1)
            )
            curvature = 4 * (2 * middle - low - high).mean(axis=0) / width**2
            weighted, own = design * np.nan_to_num(curvature, posinf=0).clip(0), design
        hessian = (weighted * y.frequencies).reshape(len(design), -1) @ design.reshape(
            len(design), -1
        ).T
        prior = problem.penalty.curvature(values[0]).clip(0) + problem.penalty.l1**2 / 2
        ridge = _RIDGE / self.vectors[:, self._moving].var(axis=0)
        return hessian + (basis * prior) @ basis.T + np.diag(np.nan_to_num(ridge)), own

    def _steps(self, precisions: list[Array], wanted: Array) -> Array:
        """Return v, one sd long, as (rows, draws, entries), given the effects' precisions."""
        shared, own = self._local_shape
        hessians = np.tile(shared, (_BATCH if precisions else 1, 1, 1))
        first = self.layout.spans["coef"].stop
        for each, precision in zip(self.problem.groupings, precisions, strict=True):
            places = first + np.arange(precision.shape[1] * len(each.levels)).reshape(
                -1, len(each.levels)
            )
            hessians[:, places[:, None], places] += precision[..., None]
            first += places.size
        directions = np.linalg.solve(hessians, own[:, wanted])
        sds = np.sqrt(np.einsum("sjr,jr->sr", directions, own[:, wanted]))
        steps = np.zeros((len(wanted), _BATCH, self.layout.size))
        steps[..., self._moving] = np.moveaxis(directions / sds[:, None], 2, 0)
        return steps

    def _log_weights(
        self, origins: Array, steps: Array, precisions: list[Array], row: int, share: float
    ) -> Array:
        """Return the logs of the conditional means of p^(1 - share) and p^-share, as (2, draws)."""
        powers, everyone = np.array([[0], [1 - share], [-share]]), np.arange(len(origins))

        def log_terms(count: int, which: Array) -> Array:
            vectors = origins[which] + _EVEN_STEPS * np.sinh(count / _EVEN_STEPS) * steps[which]
            each = self.problem.likelihood.log_density(*self._arguments(vectors))
            prior = self._log_prior(vectors, [at[which] for at in precisions])
            width = np.log(np.cosh(count / _EVEN_STEPS))
            return each @ self.rows.y.frequencies + prior + width + powers * each[:, row]

        sums = log_terms(0, everyone)
        for side in (-1, 1):
            going = everyone
            for count in range(1, _MOST_STEPS):
                terms = log_terms(side * count, going)
                sums[:, going] = np.logaddexp(sums[:, going], terms)
                going = going[(terms > sums[:, going] - _NEGLIGIBLE).any(axis=0)]
                if not len(going):
                    break
            sums[:, going] = np.nan
        return sums[1:] - sums[0]

    def _log_prior(self, vectors: Array, precisions: list[Array]) -> Array:
        """Return the log prior density, but for what is constant along a line."""
        total = -self.problem.penalty.value(values_at(self.problem, vectors))
        for each, precision in zip(self.problem.groupings, precisions, strict=True):
            effects = vectors[:, self.layout.spans[f"effects_{each.name}"]]
            effects = effects.reshape(len(vectors), precision.shape[1], -1)
            total -= np.einsum("sjl,sjl->s", precision @ effects, effects) / 2
        return total


def _log_ratio(logs: Array) -> tuple[float, float]:
    """Return the log ratio of the means of (2, draws) weights, and the draws that it needs."""
    log_means = special.logsumexp(logs, axis=1, keepdims=True) - np.log(logs.shape[1])
    variance = np.diff(np.exp(logs - log_means), axis=0).var()
    return -np.diff(log_means, axis=0).item(), variance / _TOLERANCE**2
