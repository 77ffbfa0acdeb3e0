"""Scores a lambda grid's fits on held-out rows, in two ways that give the same numbers.

A fold is fitted under the same lam as all the data. The penalty is a prior, which does not depend
on how many rows there are; the sum that it is added to is what shrinks.
"""

from functools import partial

import numpy as np

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError, NoEstimateError
from bayeslin.objective.problem import Problem
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.solvers.newton import subproblem
from bayeslin.tuning.batched_folds import BatchedFolds
from bayeslin.tuning.folds import Folds
from bayeslin.tuning.lambda_grid import LambdaGrid, at_scale, next_start

_MOST_CROSS_PRODUCTS = 1 << 22  # Folds times columns squared: 32 MiB for each block of rows.


class Refits:
    """Any model: each fold's path is solved on its training rows, each point from the one before.

    Attributes
    ----------
    counts
        The weight of each fold.
    """

    steps = 8  # Values of lam in each factor of ten.
    cheap = False  # Whether going on far past the best lam costs little.

    def __init__(self, lam_grid: LambdaGrid, size: int) -> None:
        problem = lam_grid.base
        rows = problem.rows.collect(
            "Cross-validation (lam='cv') refits this model hundreds of times, so it"
        )
        self._lam_grid = lam_grid
        self._folds = Folds.stratified(rows, size, problem.likelihood)
        self._batch = (
            BatchedFolds(self._folds) if BatchedFolds.takes(problem, self._folds) else None
        )
        self._lams: list[float] = []
        self._paths: list[list[Array]] = [[] for _ in range(len(self._folds))]
        self.counts = np.array([self._folds.held_out(k).count for k in range(len(self._folds))])

    def losses(self, lams: Array) -> Array:
        """Return the (folds, lams) summed losses, up to the first lam that some fold cannot fit."""
        self._lams.extend(lams)
        problems = [self._lam_grid.at(lam) for lam in lams]
        if self._batch:
            self._walk_together(self._batch, problems)
        parts = parallel_map(partial(self._finish, problems), range(len(self.counts)))
        return np.array([part[: min(map(len, parts))] for part in parts])

    def _walk_together(self, batch: BatchedFolds, problems: list[Problem]) -> None:
        """Extend each fold's path for as long as it keeps up with the others."""
        folds = np.arange(len(self._paths))
        for problem in problems:
            starts = (next_start(self._paths[fold], self._lams) for fold in folds)
            thetas = np.array([problem.start if start is None else start for start in starts])
            done = batch.descend(problem, folds, thetas)
            for fold, theta in zip(folds := folds[done], thetas[done], strict=True):
                self._paths[fold].append(theta)
            if not len(folds):
                return

    def _walk(self, problems: list[Problem], fold: int) -> None:
        """Extend one fold's path, up to the first problem that has no solution."""
        path, rows = self._paths[fold], reduced(problems[0].on(self._folds.training(fold))).rows
        for problem in problems:
            try:
                start = next_start(path, self._lams)
                path.append(solvers.solve(problem.on(rows), start=start).theta)
            except (NoEstimateError, ConvergenceError) as error:
                if path:
                    return
                raise type(error)(f"With one fold of the rows held out: {error}") from error

    def _finish(self, problems: list[Problem], fold: int) -> Array:
        """Solve those of the latest problems that a fold has left, and score them all."""
        path, first = self._paths[fold], len(self._lams) - len(problems)
        if left := problems[len(path) - first :]:
            self._walk(left, fold)
        if len(path) == first:
            return np.empty(0)
        base, thetas = self._lam_grid.base, np.array(path[first:])
        if not base.likelihood.independent_rows:  # What the fold adds to the partial likelihood.
            return base.loss(thetas) - base.on(self._folds.training(fold)).loss(thetas)
        held_out = self._folds.held_out(fold)
        if not base.likelihood.quadratic:
            return base.on(held_out).loss(thetas)
        coef = base.parameters.coef(base.parameters.values(thetas))
        residuals = held_out.residuals(coef)
        return held_out.y.total(held_out.y.precision * residuals**2)

    def losses_at_scale(self, scale: float, positions: slice) -> Array:
        """Return `losses` for lams that were fitted already, under another scale of the noise."""
        problem = at_scale(self._lam_grid.base, scale)
        return np.array(
            [
                problem.on(self._folds.held_out(fold)).loss(np.array(path[positions]))
                for fold, path in enumerate(self._paths)
            ]
        )


class CrossProducts:
    """A quadratic loss: one pass reduces each fold to its cross-products, and no row is read again.

    A training set's cross-products are the sum of the other folds'.
    """

    steps = 25
    cheap = True

    @staticmethod
    def takes(lam_grid: LambdaGrid, size: int) -> bool:
        """Whether the loss is quadratic, the penalty convex, and the columns few."""
        problem = lam_grid.base
        width = len(problem)
        few = size * width**2 <= _MOST_CROSS_PRODUCTS and 2 * width < len(problem.rows)
        return problem.likelihood.quadratic and problem.penalty.convex and few

    def __init__(self, lam_grid: LambdaGrid, size: int) -> None:
        problem, unit = lam_grid.base, np.r_[lam_grid.base.parameters.unit, 1.0]
        reduce = partial(_fold_products, problem.start * unit[:-1], size)
        products, counts = problem.rows.fold(reduce)
        self._lam_grid, self.counts = lam_grid, counts[counts > 0]
        self._held_out = products[counts > 0] * np.outer(unit, unit)
        self._training = (self._held_out.sum(axis=0) - self._held_out) / lam_grid.scale**2
        self._thetas = np.tile(problem.start, (len(self.counts), 1))

    def losses(self, lams: Array) -> Array:
        """Return the (folds, lams) sums of squared errors."""
        steps = np.array([self._walk(lams, fold) for fold in range(len(self.counts))])
        steps = np.dstack([steps - self._lam_grid.base.start, -np.ones(steps.shape[:2])])
        return np.maximum(np.sum(steps @ self._held_out * steps, axis=-1), 0)

    def _walk(self, lams: Array, fold: int) -> Array:
        """Return one training set's minimum at each lam, each found from the one before."""
        lam_grid, problem = self._lam_grid, self._lam_grid.base
        gram, cross = self._training[fold, :-1, :-1], self._training[fold, :-1, -1]
        centre = problem.penalty.centre / problem.parameters.unit
        hessian_varies = lam_grid.precision[lam_grid.tuned].any()
        path, theta = list[Array](), self._thetas[fold]
        for strength in np.where(lam_grid.tuned, lams[:, None], 1.0):
            if hessian_varies or not path:
                precision = strength * lam_grid.precision
                factor = positive_definite(gram + np.diag(precision))
                gradient_at_zero = -gram @ problem.start - cross - precision * centre
            gradient, l1 = gradient_at_zero + factor.matrix @ theta, strength * problem.l1
            theta = subproblem.minimum(factor, gradient, theta, l1, problem.box)
            path.append(theta)
        self._thetas[fold] = theta
        return np.array(path)


def _fold_products(coef: Array, size: int, block: Rows) -> tuple[Array, Array]:
    """Return each fold's [X r]'[X r], for the residuals r at `coef`, and its weight."""
    folds = Folds(block, size)
    products, counts = np.zeros((size, len(coef) + 1, len(coef) + 1)), np.zeros(size)
    for fold in range(len(folds)):
        rows = folds.held_out(fold)
        residuals, weights = rows.residuals(coef), rows.y.frequencies * rows.y.precision
        products[fold, :-1, :-1] = rows.design.gram(weights)
        products[fold, -1, :-1] = products[fold, :-1, -1] = rows.design.rmatvec(weights * residuals)
        products[fold, -1, -1], counts[fold] = weights @ residuals**2, rows.count
    return products, counts
