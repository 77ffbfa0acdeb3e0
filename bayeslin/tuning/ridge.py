"""Ridge regression's leave-one-out error and evidence, exact at every penalty from one SVD.

Throughout, t is the effective penalty lam · sigma².
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # It loads its slow `optimize` on first use.

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import NoEstimateError
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.gaussian.ridge import Ridge
from bayeslin.tuning.lambda_grid import LambdaGrid

_POINTS = 100  # On the grid of penalties.
_NEGLIGIBLE = 1e-13  # A singular value below this share of the largest is rounding error.
_LEAST_SLACK = 1e-10  # A leverage nearer to 1 than this is 1.


class RidgeCurves:
    """The closed forms for a lambda grid that `is_ridge`.

    With `whole_rows`, the grid suits leaving out each row with all its weight.

    Attributes
    ----------
    penalties
        Falling values of t, from one that removes the coefficients to one that frees them.
    """

    def __init__(self, lam_grid: LambdaGrid, *, whole_rows: bool = False) -> None:
        problem = self._problem = lam_grid.base
        estimates.require_full_rank(problem)
        algebra = self._algebra = Ridge(problem)
        kept = algebra.singular > _NEGLIGIBLE * algebra.singular.max(initial=0)
        squares = algebra.singular[kept] ** 2
        signal = np.sum(algebra.projection[kept] ** 2 / squares)
        if not (signal > 0 and algebra.spare > 1):
            raise NoEstimateError(
                "The data cannot choose lam: the rows are too few, or the response or every column "
                "is constant. Give 'lam' a number."
            )
        spare = min(algebra.spare, len(problem.rows) - len(algebra.flat) if whole_rows else np.inf)
        if len(squares) + 1 > spare:  # Stop where about one row is left to measure the noise.
            bottom = 1 / np.sum(1 / squares)
        else:  # Stop well below the best penalty, which is near the ratio of noise to signal.
            noise_to_signal = algebra.unexplained / algebra.spare / signal
            bottom = np.clip(noise_to_signal / 100, squares[-1] * 1e-14, squares[-1] * 1e-3)
        self.penalties = np.geomspace(1e3 * squares[0], bottom, _POINTS)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Return the mean squared error of predicting each row from the others, and its se."""
        rows = self._problem.rows
        count, squares, fourths = rows.fold(self._hat().errors)
        if not count:
            raise NoEstimateError("No row can be predicted from the others. Give 'lam' a number.")
        mean = squares / count
        return mean, np.sqrt(np.maximum(fourths / count - mean**2, 0) / (len(rows) - 1))

    def _hat(self) -> "_Hat":
        """Return the hat matrix's factors, as maps from a row of the design."""
        algebra, t = self._algebra, self.penalties[:, None]
        width = len(algebra.flat) + len(algebra.shrunk)
        flat, rotated = np.zeros((len(algebra.flat), width)), np.zeros((len(algebra.right), width))
        flat[:, algebra.flat] = algebra.flat_inverse.T
        rotated[:, algebra.shrunk] = algebra.right * algebra.scale
        rotated -= algebra.right @ algebra.flat_overlap.T @ flat
        coef = algebra.coef(algebra.rotated_mean(np.sqrt(t)) @ algebra.right)
        return _Hat(coef, flat, rotated, 1 / (t + algebra.singular**2))

    def residual_sigma(self, t: float) -> float:
        """Return sqrt(RSS / (n - the effective number of coefficients))."""
        algebra, root = self._algebra, np.sqrt(t)
        return float(np.sqrt(algebra.rss(root) / (algebra.spare - np.sum(1 - algebra.kept(root)))))

    def likeliest_sigma(self, t: Array) -> Array:
        """Return the sigma that maximises the evidence at each t."""
        return np.sqrt(self._algebra.minimum(np.sqrt(t)[:, None]) / self._algebra.spare)

    def log_evidence(self, t: Array, sigma: Array | float) -> Array:
        """Return log p(y | sigma), with the coefficients integrated out."""
        algebra, root = self._algebra, np.sqrt(t)[:, None]
        return algebra.log_likelihood(algebra.log_det(root), algebra.minimum(root), sigma)

    def conjugate_log_evidence(self, t: Array, shape: float, rate: float) -> Array:
        """Return log p(y), with 1 / sigma² ~ Gamma(shape, rate) integrated out too."""
        algebra, root = self._algebra, np.sqrt(t)[:, None]
        return algebra.log_evidence(algebra.log_det(root), algebra.minimum(root), shape, rate)

    def maximise(self, curve: Callable[[Array], Array]) -> float:
        """Return the t that maximises a curve: the grid's best, refined between its neighbours."""
        logs, best = np.log(self.penalties), int(np.argmax(curve(self.penalties)))
        if best in (0, len(logs) - 1):
            return float(self.penalties[best])
        found = scipy.optimize.minimize_scalar(
            lambda log: -curve(np.exp([log]))[0],
            bounds=(logs[best + 1], logs[best - 1]),
            options={"xatol": 1e-8},
        )
        return float(np.exp(found.x))


@dataclass(frozen=True)
class _Hat:
    """A row x has the leverage |flat x|² + gains · (rotated x)² at each penalty's `coef`."""

    coef: Array
    flat: Array
    rotated: Array
    gains: Array

    def errors(self, block: Rows) -> tuple[float, Array, Array]:
        """Return the weight, and the sums of the squared leave-one-out errors and of their squares.

        A row's error when it is left out is its residual over 1 - its leverage.
        """
        design, precision = block.design, block.y.precision
        removed = block.y.weigh(precision)
        left = 1 - removed * np.sum(design.matvec(self.flat) ** 2, axis=0)
        # A row that alone determines a flat coefficient cannot be predicted.
        scored = left > _LEAST_SLACK
        errors = block.target - design.matvec(self.coef)
        errors /= left - self.gains @ (design.matvec(self.rotated) ** 2 * removed)
        errors[:, ~scored] = 0
        errors *= errors
        weights = block.y.weigh(scored * 1.0)
        return weights.sum(), errors @ (weights * precision), errors**2 @ (weights * precision**2)
