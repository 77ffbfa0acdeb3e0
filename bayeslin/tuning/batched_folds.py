"""Fits all the folds of a smooth, convex model at once.

Training sets overlap so much that one Hessian serves them all, and one pass over the rows gives
every fold's gradient. A fold is done when it passes Newton's own test. One whose steps do not
shrink quickly is left to the ordinary solvers, which also say why an estimate does not exist.
This is two to three times as fast as solving each fold alone.
"""

from functools import partial

import numpy as np

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.hessian import cholesky
from bayeslin._utils.threads import parallel_reduce
from bayeslin.data.design.rows import Rows, add
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton import full_hessian, subproblem
from bayeslin.tuning.folds import Folds

_MOST_PARAMETERS = 300  # Beyond this, a dense Hessian costs more than the passes that it saves.
_MOST_WEIGHTS = 1 << 24  # Folds times rows, which is 128 MiB of weights.
_BLOCK_ELEMENTS = 1 << 16  # A block's predictors for all the folds fit the cache.
_SLOWEST = 0.5  # A fold drops out if a step leaves more than this share of its Newton decrement.
# Past this variance inflation factor, one fold's Hessian can differ too much from the shared one.
_LARGEST_INFLATION = 1e8


class BatchedFolds:
    """The training sets of some folds, as weights on the same rows."""

    @staticmethod
    def takes(problem: Problem, folds: Folds) -> bool:
        """Whether the loss is a smooth, convex sum in a few coefficients and nothing else."""
        likelihood, parameters = problem.likelihood, problem.parameters
        smooth = not (likelihood.piecewise_linear or likelihood.quadratic)
        plain = likelihood.independent_rows and not (parameters.spans or problem.box.bounded.any())
        # A fold may lack the rows that determine a flat column, which only its own Hessian shows.
        determined = (parameters.column[problem.flat_coefs] < parameters.columns.intercept).all()
        # Under L1 each fold factorises the Hessian on its own support, at each step.
        most = min(_MOST_PARAMETERS, np.sqrt(10 * len(folds.rows)) if problem.l1.any() else np.inf)
        few = len(problem) <= most and len(folds) * len(folds.rows) <= _MOST_WEIGHTS
        return bool(smooth and plain and determined and few and problem.unimodal)

    def __init__(self, folds: Folds) -> None:
        rows, weights = folds.rows, np.array([folds.training_weights(k) for k in range(len(folds))])
        self._average = rows.reweighted(weights.mean(axis=0))
        step = max(256, _BLOCK_ELEMENTS // len(weights))
        self._blocks = [(rows.take(span), weights[:, span]) for span in slices(len(rows), step)]

    def descend(self, problem: Problem, folds: Array, thetas: Array) -> Array:
        """Move these folds' points to their minima, in place. Mark those that got there."""
        hessian = problem.on(self._average).expand(thetas.mean(axis=0)).hessian
        done, going = np.zeros(len(folds), bool), np.arange(len(folds))
        if not np.isfinite(hessian).all():
            return done
        factor = cholesky(hessian)
        pivots = factor.upper.diagonal() ** 2
        if not factor.definite or (hessian.diagonal() > _LARGEST_INFLATION * pivots).any():
            return done
        tolerance = full_hessian.scaled_tolerance(problem, full_hessian.TOLERANCE)
        minimum = partial(subproblem.minimum, factor, l1=problem.l1, box=problem.box)
        previous = np.full(len(folds), np.inf)
        while len(going):
            gradients = self._gradients(problem, folds[going], thetas[going])
            models = zip(gradients, thetas[going], strict=True)
            targets = np.array([minimum(gradient, theta) for gradient, theta in models])
            decrements = factor.quadratic_form((targets - thetas[going]).T)
            done[going] = decrements <= tolerance
            on = ~done[going] & (decrements < _SLOWEST * previous)
            going, previous = going[on], decrements[on]
            thetas[going] = targets[on]
        return done

    def _gradients(self, problem: Problem, folds: Array, thetas: Array) -> Array:
        """Return each fold's gradient, without the L1 penalty's part."""
        parameters, values = problem.parameters, thetas * problem.parameters.unit
        coef, extras = parameters.unpack(values)

        def on_block(pair: tuple[Rows, Array]) -> Array:
            block, weights = pair[0], pair[1][folds]
            score = problem.likelihood.score(block.predictor(coef), block.y, extras)["eta"]
            return block.design.rmatvec(score * (weights if score.ndim == 2 else weights[:, None]))

        loss = -parameters.pack(parallel_reduce(on_block, add, self._blocks), {})
        gradients = (loss + problem.penalty.gradient(values)) * parameters.unit
        return full_hessian.smooth_gradient(problem, thetas, gradients)
