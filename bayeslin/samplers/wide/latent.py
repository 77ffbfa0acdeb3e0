"""A posterior as a latent Gaussian model: x = A w, with w normal given its variances.

w holds the coefficients and then the likelihood's extras, freed of their bounds. x holds the rows'
predictors, then each entry of w whose prior is no scale mixture of normals, then the sums of
coefficients that such priors lean on. Apart from the mixtures, the density is a function of x
alone, which is short however many columns there are.

With several predictors to a row, each has its own w and x, so both are (chains, predictors, ...).
"""

from dataclasses import replace

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.likelihoods.base import Extras
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.bounds import Bounds
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.target.normal import Normal


def mixtures(problem: Problem) -> list[Placement]:
    """Return the priors under which coefficients are independent normals, given some variances."""
    return [
        placed
        for placed in problem.penalty.proper
        if placed.index[0] < problem.parameters.coefs.stop
        and placed.density.normal_mixture
        and placed.leans_on is None
        and (placed.stretcher is None or placed.density.hyperprior)
    ]


class LatentModel:
    """The matrix A, and the log density of x.

    Attributes
    ----------
    matrix, shape
        A, and the shape of one chain's w.
    mixtures, spans
        The priors that the log density leaves out, and where each lies in a flattened w.
    place
        Where each coefficient and extra lies in a flattened w.
    others, others_in_x
        Where those that no mixture covers lie in a flattened w, and in a flattened x.
    start, unit, centre
        The w at the mode if there is one, a typical size of each entry, and the mixtures' centres.
    hyperpriors, first_scales
        The prior of each learnt scale, and a value to start it at.
    """

    def __init__(self, target: Target, left_out: list[Placement]) -> None:
        self.problem, fixed = target.problem, target.fixed
        self.rows, self.mixtures = fixed.rows.collect("Sampling"), left_out
        parameters, first = fixed.parameters, fixed.parameters.coefs.stop
        predictors, columns = np.atleast_2d(parameters.free).shape
        self.shape = predictors, columns + len(fixed) - first
        self.place = np.r_[parameters.positions, columns : self.shape[1]]
        self.spans = {placed: _as_span(self.place[placed.index]) for placed in self.mixtures}
        covered = np.concatenate([placed.index for placed in self.mixtures])
        entries = np.setdiff1d(np.arange(len(fixed)), covered)
        self.others = self.place[entries]

        self._penalty, weights, owners = self._other_priors(entries)
        distinct, row = np.unique(weights, axis=0, return_inverse=True)
        design = np.pad(self.rows.design.dense(), ((0, 0), (0, self.shape[1] - columns)))
        self.matrix = np.r_[design, distinct]
        self._read = owners * len(self.matrix) + len(design) + row.ravel()
        self._written = np.unique(self._read)
        self._sharing = 1.0 * (self._read[:, None] == self._written)  # Priors may share a sum.
        self.others_in_x = self._read[: len(entries)]

        self._extras = extras = fixed.restricted(np.arange(0))[0]
        self._extras_at = slice(len(entries) - len(extras), len(entries))
        theta = fixed.start if target.mode is None else target.mode.theta
        self.start, self.unit, self.centre = np.zeros((3, *self.shape))
        self.unit.flat[self.place] = np.r_[parameters.unit[:first], np.ones(len(extras))]
        self.start.flat[self.place[:first]] = theta[:first] * parameters.unit[:first]
        if len(extras):
            self._bounds = Bounds(extras, Normal(theta[first:], np.eye(len(extras))))
            self.start.flat[self.place[first:]] = self._bounds.guess.centre
        for placed, span in self.spans.items():
            self.centre.flat[span] = placed.density.centre

        learning = sorted(self.problem.penalty.hierarchical, key=lambda p: p.stretcher or 0)
        self.hyperpriors = [self.problem.penalty.covering(p.stretcher or 0) for p in learning]
        # At these scales each prior is about as wide as the normal that stood in for it.
        ratios = (fixed.penalty.covering(p.index[0]).width / p.density.width for p in learning)
        self.first_scales = np.array([np.median(ratio) for ratio in ratios])

    def _other_priors(self, entries: Array) -> tuple[Penalty, Array, Array]:
        """Return the penalty on those entries and on the sums that they lean on.

        Each of these is one row of weights times one predictor's w, and both follow the penalty.
        """
        width, placements = self.shape[1], []
        weights = list(1.0 * (self.others[:, None] % width == np.arange(width)))
        owners, order = list(self.others // width), np.full(len(self.problem), -1)
        order[entries] = np.arange(len(entries))
        for placed in self.problem.penalty.proper:
            if placed in self.mixtures or placed.index[0] >= len(self.place):
                continue
            moved = placed.moved(order)
            if placed.leans_on is not None and (lost := order[placed.leans_on] < 0).any():
                assert placed.leaning is not None
                sums = len(weights) + np.arange(len(placed.index))
                for at, leaning in zip(placed.leans_on, placed.leaning * lost, strict=True):
                    weights.append(np.bincount(self.place[at] % width, leaning, width))
                owners += list(self.place[placed.index] // width)
                leaning = np.c_[moved.leaning, np.ones(len(sums))]
                moved = replace(moved, leans_on=np.c_[moved.leans_on, sums], leaning=leaning)
            placements.append(moved)
        penalty = Penalty(tuple(placements), len(weights))
        return penalty, np.reshape(weights, (-1, width)), np.array(owners, int)

    def covered(self, placed: Placement, w: Array) -> Array:
        """Return the coefficients that a mixture covers, as (chains, coefficients)."""
        return w.reshape(len(w), -1)[:, self.spans[placed]]

    def report(self, w: Array, scales: Array) -> Array:
        """Return the reported vectors."""
        values = w.reshape(*w.shape[:-2], -1)[..., _as_span(self.place)]
        values = np.concatenate([values, scales], axis=-1)
        if len(self._extras):
            extras = values[..., len(self.place) - len(self._extras) : len(self.place)]
            extras[:] = self._extras.parameters.values(self._bounds.theta(extras))
        return self.problem.parameters.report(values)

    def log_density(self, x: Array) -> Array:
        """Return the log of the likelihood times the other priors, up to a constant."""
        values, extras, points, theta = self._unpack(x)
        total = -self.problem.likelihood.loss(self._eta(x), self.rows.y, extras)
        total -= self._penalty.value(values)
        if len(self._extras):
            total += self._extras.log_jacobian(theta) + self._bounds.log_jacobian(points)
        return np.where(np.isfinite(total), total, -np.inf)

    def gradient(self, x: Array) -> Array:
        """Return the gradient of `log_density`."""
        likelihood, y = self.problem.likelihood, self.rows.y
        if not self._read.size:
            return -likelihood.first_order(self._eta(x), y, likelihood.fixed)["eta"].reshape(
                x.shape
            )
        values, extras, points, theta = self._unpack(x)
        first_order, gradient = likelihood.first_order(self._eta(x), y, extras), np.zeros(x.shape)
        np.negative(first_order["eta"].reshape(*x.shape[:2], -1), out=gradient[..., : len(y)])
        by_values = -self._penalty.gradient(values)
        if points.size:
            parameters, at = self._extras.parameters, self._extras_at
            by_theta = by_values[:, at] - parameters.pack(np.empty((len(x), 0)), first_order)
            by_theta = by_theta * parameters.stretch(values[:, at]) + self._extras.jacobian_terms[1]
            by_values[:, at] = self._bounds.pull_back(points, theta, by_theta)
        gradient.reshape(len(x), -1)[:, self._written] = by_values @ self._sharing
        return gradient

    def _eta(self, x: Array) -> Array:
        """Return the predictors in double precision, whose range the likelihoods rely on."""
        rows, shape = self.rows, self.problem.likelihood.predictor_shape
        eta = x[..., : len(rows.y)].astype(float).reshape(len(x), *shape, -1)
        return eta if rows.offset is None else eta + rows.offset

    def _unpack(self, x: Array) -> tuple[Array, Extras, Array, Array]:
        """Return what the other priors are on, and the extras by name, as points and as theta."""
        values, extras = (
            x.reshape(len(x), -1)[:, self._read].astype(float),
            self.problem.likelihood.fixed,
        )
        theta = points = values[:, self._extras_at].copy()
        if points.size:
            theta = self._bounds.theta(points)
            values[:, self._extras_at] = self._extras.parameters.values(theta)
            extras = self._extras.parameters.unpack(values[:, self._extras_at])[1]
        return values, extras, points, theta


def _as_span(index: Array) -> slice | Array:
    """Return rising positions as a slice if they have no gap, which is far quicker to index by."""
    return slice(index[0], index[-1] + 1) if np.all(np.diff(index) == 1) else index
