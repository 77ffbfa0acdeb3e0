"""Gaussian noise, under which the effects and the coefficients are integrated out exactly.

Given sigma and the covariances, minus twice the log posterior is [x, 1]' H [x, 1], where x holds
each factor's standardised effects and then the coefficients. The largest factor is eliminated level
by level, and a Cholesky factor of the small matrix that is left gives both the integral and a draw.
Arrays hold a batch of points on their last axis, or just before the largest factor's levels.
"""

from typing import Any

import numpy as np
from scipy import sparse

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import dense
from bayeslin.objective.multilevel.joint_loss import CrossProductLoss
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.penalty import Penalty
from bayeslin.samplers.multilevel.collapsed import Collapsed
from bayeslin.samplers.multilevel.target import JointTarget
from bayeslin.samplers.target.normal import Normal

_MOST_DENSE = 120  # A larger matrix takes longer to factorise than HMC takes for a draw.
_BATCH_NUMBERS, _SMALLEST_BATCH = 1 << 19, 4  # Threads on smaller arrays wait for each other.
_DENSE_SHARE = 0.1  # With more non-zeros, a dense product is the quicker.
_STEP_COST = 4  # One vector operation takes as long as so many multiplications in a product.


def unsupported_reason(problem: MultilevelProblem) -> str | None:
    """Say why the integral has no quick closed form, or return None."""
    if not isinstance(problem.joint_loss, CrossProductLoss):
        return "the noise is not Gaussian with one sigma"
    if problem.penalty.hierarchical or problem.penalty.bounded:
        return "a prior has bounds, or a scale that is learnt"
    largest = problem.spans[0].stop * (not problem.priors[0].grouping.is_basis)
    if problem.effect_count - largest + len(problem) > _MOST_DENSE:
        return f"it has over {_MOST_DENSE} coefficients and effects beside the largest factor's"
    return None


class GaussianCollapsed(Collapsed):
    """The posterior of sigma and the covariances. A state adds all of w but the largest factor.

    Normal priors on the coefficients are part of the integral. Any other weighs the draw.
    """

    method = "integrated out exactly"

    def __init__(self, joint: JointTarget, head: Normal, rng: np.random.Generator) -> None:
        super().__init__(joint, rng)
        problem, coefs = joint.multilevel, joint.multilevel.parameters.coefs
        assert isinstance(problem.joint_loss, CrossProductLoss)
        self._squares, origin = problem.joint_loss.sum_of_squares()
        self._origin = origin[self._squares.split :, None]
        self._pairs = _outer_products(self._squares.border, len(self._squares.blocks))
        normal = [
            placed
            for placed in problem.penalty.proper
            if placed.density.quadratic
            and placed.stretcher is None
            and placed.index.max() < coefs.stop
        ]
        others = tuple(placed for placed in problem.penalty.proper if placed not in normal)
        self._other_priors = Penalty(others, len(problem))
        values = np.r_[origin[problem.effect_count :], np.ones(len(problem) - coefs.stop)]
        self._prior = _prior_matrix(
            Penalty(tuple(normal), len(problem)), values, coefs.stop, len(self._squares.corner)
        )
        covariance = (head.root.T @ head.root)[coefs.stop :, coefs.stop :]
        self.first_guess = Normal(head.centre[coefs.stop :], np.linalg.cholesky(covariance).T)
        self.skewed = np.arange(len(self))
        numbers = self._squares.blocks.size + self._prior.size
        self.work = _STEP_COST * (10 * numbers + len(self._prior) ** 3 / 6) + self._pairs.size
        self.batch = max(_BATCH_NUMBERS // numbers, _SMALLEST_BATCH)

    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        joint, problem, split = self.joint, self.joint.multilevel, self._squares.split
        padded, head = self._heads(points)
        theta, parameters = head[:, : len(problem)], problem.parameters
        values = parameters.values(theta)
        precision = self._precision(values)
        roots = [
            scales.root(head[:, own]).transpose(1, 2, 0).copy() for scales, own in joint.scales
        ]
        matrix, log_density = self._squares.corner[..., None] * precision, np.zeros(len(points))
        if split:
            q, log_density = self._largest(roots[0], precision)
            covariances = small.product(small.transposed(q), q).swapaxes(2, 3)
            explained = self._pairs @ covariances.reshape(-1, len(points))
            matrix -= explained.reshape(matrix.shape) * precision
        spans = [slice(span.start - split, span.stop - split) for span in problem.spans]
        smaller = list(zip(roots, spans, strict=True))[bool(split) :]
        for root, span in smaller:
            for side in (matrix, small.transposed(matrix)):
                side[span] = _times(small.transposed(root), side[span])
        lower = small.cholesky(matrix + self._prior[..., None])
        pivots = small.diagonal(lower)
        log_density -= np.log(pivots[:-1]).sum(axis=0) + pivots[-1] ** 2 / 2
        x = small.solve_transposed(
            lower[:-1, :-1], rng.standard_normal(pivots[1:].shape) - lower[-1, :-1]
        )
        for root, span in smaller:
            x[span] = _times(root, x[span])
        effects, coef = np.split(x + self._origin, [problem.effect_count - split])
        values[:, parameters.coefs] = coef.T
        log_density += problem.rows.count * np.log(precision) / 2 + problem.log_jacobian(theta)
        log_density += joint.scales_log_prior(padded, head) - self._other_priors.value(values)
        return log_density, np.hstack([effects.T, values])

    def reported(self, points: Array, drawn: Array, rng: np.random.Generator) -> Array:
        head, (scales, own) = self._heads(points)[1], self.joint.scales[0]
        if not self._squares.split:
            return self.joint.reported(head, drawn)
        precision = self._precision(drawn[:, -len(self.joint.multilevel) :])
        q, _ = self._largest(scales.root(head[:, own]).transpose(1, 2, 0), precision)
        later = np.vstack([drawn.T[: len(self._origin)] - self._origin, np.ones(len(points))])
        pull = -later.T @ self._squares.border.T
        standard = small.apply(q, pull.reshape(len(points), len(q), -1).swapaxes(0, 1))
        standard += rng.standard_normal(standard.shape) * precision[:, None] ** -0.5
        effects = small.apply(small.transposed(q), standard)
        return self.joint.reported(head, np.hstack([*effects, drawn]))

    def _precision(self, values: Array) -> Array:
        """Return 1 / sigma²."""
        sigma = self.joint.multilevel.parameters.unpack(values)[1]["sigma"]
        return np.broadcast_to(sigma, (len(values), 1))[:, 0] ** -2.0

    def _heads(self, points: Array) -> tuple[Array, Array]:
        """Return the points with zeros for the coefficients, and those with log sds."""
        padded = np.hstack([np.zeros((len(points), self.joint.head_size - len(self))), points])
        return padded, self.joint.scale_map.applied(padded)

    def _largest(self, root: Array, precision: Array) -> tuple[Array, Array]:
        """Eliminate the largest factor. A level with the cross products h has Q'Q = (h + σ²Σ⁻¹)⁻¹.

        Return Q as (width, width, points, levels), and minus half the log determinant of their H.
        """
        root, blocks = root * np.sqrt(precision), self._squares.blocks
        undo = small.solve_transposed(root[:, :, None], np.eye(len(root))[..., None] + 0 * root)
        q = small.inverse_cholesky(
            blocks[:, :, None] + small.product(undo, small.transposed(undo))[..., None]
        )
        log_roots = np.log(small.diagonal(root)).sum(axis=0) * blocks.shape[-1]
        return q, np.log(small.diagonal(q).prod(axis=0)).sum(axis=-1) - log_roots


def _times(root: Array, rows: Array) -> Array:
    """Apply each point's matrix to every level's entries, which lie along the first axis."""
    by_column = rows.reshape(len(root), -1, rows.shape[-1])
    return small.apply(root[:, :, None], by_column).reshape(rows.shape)


def _outer_products(border: Any, width: int) -> Any:
    """Return the matrix that takes a block diagonal M, as (width, width, levels), to B'M B."""
    border, (count, size) = sparse.csr_array(border), border.shape
    rows = np.arange(count).reshape(width, 1, count // width).repeat(width, axis=1)
    left, right = border[rows.ravel()], border[rows.swapaxes(0, 1).ravel()]
    ones = np.ones((1, size))
    pairs = sparse.kron(left, ones, "csr").multiply(sparse.kron(ones, right, "csr")).T.tocsr()
    return dense(pairs) if pairs.nnz > _DENSE_SHARE * np.prod(pairs.shape) else pairs


def _prior_matrix(normal: Penalty, origin: Array, coefs: int, size: int) -> Array:
    """Return the priors' part of H: 1 for a standardised effect, and then the coefficients'."""
    curvature, matrix = np.zeros((len(origin), len(origin))), np.eye(size)
    normal.add_curvature(origin, curvature)
    own = slice(size - coefs - 1, size - 1)
    matrix[own, own] = curvature[:coefs, :coefs]
    matrix[own, -1] = matrix[-1, own] = normal.gradient(origin)[:coefs]
    matrix[-1, -1] += 2 * normal.value(origin)
    return matrix
