"""Laplace's approximation to the marginal loss, which is exact for Gaussian noise.

With u = Λ b, the effects are integrated out about their joint mode:

    marginal loss = min over b of [loss(Λ b, values) + b'b / 2] + ½ log det H,   H = I + Λ' G Λ,

where G is the loss's Hessian in u. REML puts the coefficients into the minimum and into H too.

The gradient in each covariance Σ = Λ Λ' is ½ Λ'⁻¹ Σ_levels (I - H⁻¹ - b b') Λ⁻¹. Outside Gaussian
noise, G also moves with the mode, which adds the terms that are marked as implicit.

Where G jumps as a row crosses a threshold, as Huber's does, log det H would jump too and leave no
minimum to find. H then takes the expected G, which is also nearer its mean over the integral.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import Blocked, FactoredHessian, by_level, dense
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.joint_loss import JointLoss, LocalModel
from bayeslin.objective.multilevel.problem import MultilevelProblem

# Σ gains this share of a level's sampling variance, so that Λ always has an inverse. The loss then
# moves by about as much for each level, and I - H⁻¹ keeps six digits.
_JITTER = 1e-10
_MODE_TOLERANCE = 1e-13  # The squared distance from the effects' mode, in their own sds.
_ROUNDING_LEVEL = 1e-7  # Below this, a distance that stops falling has met the gradient's rounding.
_MOST_STEPS, _MOST_HALVINGS = 100, 30


class Roots:
    """The block diagonal T that takes b to the effects, and leaves any coefficients as they are."""

    def __init__(self, problem: MultilevelProblem, roots: Sequence[Array], size: int) -> None:
        self.problem, self.each, self.size = problem, roots, size

    def times(self, vectors: Array, roots: Sequence[Array] | None = None) -> Array:
        """Return T x, or the same with other matrices in the roots' place."""
        result = vectors.copy("K")
        for root, span in zip(
            self.each if roots is None else roots, self.problem.spans, strict=True
        ):
            result[span] = by_level(_for_each_level(root, span), vectors[span])
        return result

    def transposed_times(self, vectors: Array) -> Array:
        """Return T' x."""
        return self.times(vectors, [root.T for root in self.each])

    @cached_property
    def inverses(self) -> list[Array]:
        """Each Λ⁻¹."""
        return [np.linalg.inv(root) for root in self.each]

    def sandwich(self, matrix: Blocked, transpose: bool) -> Blocked:
        """Return T' M T if `transpose`, or else T M T'."""
        roots, split = [root.T if transpose else root for root in self.each], matrix.split
        spans = [slice(span.start - split, span.stop - split) for span in self.problem.spans]
        later = list(zip(roots, spans, strict=True))[bool(split) :]
        # A root of one column is a number, and all of those are applied in one pass.
        scale = np.ones(len(matrix.corner))
        for root, span in later:
            scale[span] = root[0, 0] if len(root) == 1 else 1
        corner, border = matrix.corner * scale, matrix.border * scale
        corner *= scale[:, None]
        for root, span in (each for each in later if len(each[0]) > 1):
            blocks, border = _for_each_level(root, span), dense(border)
            for part in (corner, corner.T, border.T):
                part[span] = by_level(blocks, part[span])
        if not split:
            return Blocked.dense(corner)
        first = _for_each_level(roots[0], spans[0])
        blocks = small.product(small.product(first, matrix.blocks), small.transposed(first))
        return Blocked(blocks, by_level(first, border), corner)


def _for_each_level(root: Array, span: slice) -> Array:
    return np.broadcast_to(root[..., None], (*root.shape, (span.stop - span.start) // len(root)))


@dataclass(frozen=True, eq=False)
class Mode:
    """The joint mode of the entries of w that are integrated out, and the marginal loss about it.

    Attributes
    ----------
    roots, standard
        T, and the mode as b followed by any coefficients.
    local, newton
        The loss near the mode, and the factorised H that says how the mode moves.
    averaged, factor
        The same two with the expected G if the true one jumps. They give the spread about the mode.
    integrals
        What quadrature about the mode has given, by its order.
    """

    problem: MultilevelProblem
    roots: Roots
    standard: Array
    local: LocalModel
    newton: FactoredHessian
    averaged: LocalModel
    factor: FactoredHessian
    integrals: dict[int, tuple[float, Array, list[Array]]] = field(default_factory=dict)

    @property
    def effects(self) -> Array:
        """The effects at the mode."""
        return self.local.w[: self.problem.effect_count]

    @property
    def value(self) -> float:
        """The marginal loss, with every constant."""
        b = self.standard[: self.problem.effect_count]
        flat = (len(self.standard) - len(b)) * np.log(2 * np.pi)
        return float(self.local.value + (b @ b + self.factor.log_determinant - flat) / 2)

    @cached_property
    def sampling_variances(self) -> list[float]:
        """For each factor, the variance with which a typical level's own rows fix its effect."""
        return _sampling_variances(self.problem, self.averaged)

    def covariance_times(self, vectors: Array) -> Array:
        """Return K x, where K = T H⁻¹ T' is the covariance of what is integrated out."""
        return self.roots.times(self.newton.solve(self.roots.transposed_times(vectors)))

    @cached_property
    def gradients(self) -> tuple[Array, list[Array]]:
        """The marginal loss's gradient in the values, and in each factor's Σ."""
        problem, local, size = self.problem, self.local, len(self.standard)
        count = problem.effect_count
        by_values, implicit = local.gradient[count:].copy(), np.zeros(len(local.w))
        if self.averaged.trace_gradient:
            implicit = self.averaged.trace_gradient(
                self.roots.sandwich(self.factor.inverse, transpose=False)
            )
            shift = np.zeros(len(implicit))
            shift[:size] = self.covariance_times(implicit[:size])
            implicit -= local.times(shift)
            by_values += implicit[count:]
        elif (at := problem.parameters.scale_position) is not None:
            # G is proportional to 1 / sigma², and tr(K G) is what the data takes from the prior.
            by_values[at] -= (size - sum(map(np.trace, self._summed_inverses))) / local.w[
                count + at
            ]
        by_covariances = []
        factors = zip(
            self.roots.inverses, problem.spans, self.pulls, self._summed_inverses, strict=True
        )
        for undo, span, pull, inverse in factors:
            left = pull.shape[1] * np.eye(len(undo)) - inverse
            half = (
                undo.T @ left @ undo / 4
                + (implicit[span].reshape(pull.shape) - pull / 2) @ pull.T / 2
            )
            by_covariances.append(half + half.T)
        return by_values, by_covariances

    @cached_property
    def _summed_inverses(self) -> list[Array]:
        """For each factor, the sum of its levels' own blocks of H⁻¹."""
        corner, split = (
            self.factor.inverse_corner,
            len(self.standard) - len(self.factor.inverse_corner),
        )
        return [
            _corner_blocks(corner, span.start - split, prior).sum(axis=-1)
            if span.start >= split
            else self.factor.summed_inverse_blocks()
            for prior, span in zip(self.problem.priors, self.problem.spans, strict=True)
        ]

    @cached_property
    def pulls(self) -> list[Array]:
        """Σ⁻¹ u for each factor, as (width, levels). At the mode it is the likelihood's score."""
        parts = zip(self.roots.inverses, self.problem.spans, strict=True)
        return [undo.T @ self.standard[span].reshape(len(undo), -1) for undo, span in parts]

    def information(self, changes: Sequence[Array]) -> tuple[Array, Callable[[], Array]]:
        """Return a stand-in for the marginal Hessian, and a function for how the mode moves.

        The parameters are the values and then those of the covariances, for which `changes` holds
        each factor's derivatives of Σ. The stand-in is the average information (Gilmour, Thompson
        and Cullis, 1995), which needs no trace: a change dΣ acts on the data as would moving the
        effects by dΣ Σ⁻¹ u, and a variance carries half the information that a mean does.
        """
        problem, local, size = self.problem, self.local, len(self.standard)
        count, parameters = problem.effect_count, problem.parameters
        moves = np.zeros((len(local.w), len(parameters) + sum(map(len, changes))), order="F")
        np.fill_diagonal(moves[count:], 1)
        at = len(parameters)
        for change, span, pull in zip(changes, problem.spans, self.pulls, strict=True):
            moves[span, at : at + len(change)] = (change @ pull).reshape(len(change), -1).T
            at += len(change)
        pushes = local.times(moves)
        absorbed = self.newton.whiten(self.roots.transposed_times(pushes[:size]))
        direct = moves.T @ pushes
        weights = np.where(np.arange(at) < len(parameters), 1, np.sqrt(0.5))
        if (scale := parameters.scale_position) is not None:
            # On the log scale this has no term in the gradient. It counts twice, as a variance's.
            direct[scale, scale] += local.gradient[count + scale] / local.w[count + scale]
            direct[scale, scale] *= 2
            weights[scale] = np.sqrt(0.5)
        hessian = (direct - absorbed.T @ absorbed) * np.outer(weights, weights)
        return hessian, partial(self._moves, moves[:size], absorbed)

    def _moves(self, direct: Array, absorbed: Array) -> Array:
        return direct - self.roots.times(self.newton.sample(absorbed))


def level_blocks(matrix: Blocked, start: int, prior: GroupPrior) -> Array:
    """Return the own block of each level of the factor at `start`, as (width, width, levels)."""
    if start < matrix.split:
        return matrix.blocks
    return _corner_blocks(matrix.corner, start - matrix.split, prior)


def _corner_blocks(corner: Array, start: int, prior: GroupPrior) -> Array:
    index = start + np.arange(prior.width * prior.levels).reshape(prior.width, -1)
    return corner[index[:, None], index[None]]


def find_mode(
    problem: MultilevelProblem,
    w: Array,
    covariances: Sequence[Array],
    reml: bool,
    averaged_loss: JointLoss | None,
) -> Mode | None:
    """Run Newton's method on b from the point w. Return None if it reaches no peak."""
    count, loss = problem.effect_count, problem.joint_loss
    size = count + reml * problem.parameters.coefs.stop
    quadratic = problem.likelihood.quadratic
    local = loss.expand(np.r_[np.zeros(count), w[count:]] if quadratic else w)
    if not np.isfinite(local.value + sum(map(np.sum, covariances))):
        return None
    each = list(map(_jittered_root, covariances, _sampling_variances(problem, local)))
    roots = Roots(problem, each, size)
    standard, random = roots.times(local.w[:size], roots.inverses), np.arange(size) < count

    def height(local: LocalModel, standard: Array) -> float:
        return local.value + standard[:count] @ standard[:count] / 2

    previous = np.inf
    for _ in range(_MOST_STEPS):
        factor, exact = _factorise(roots, local.hessian(size), random)
        if factor is None:
            return None
        gradient = roots.transposed_times(local.gradient[:size]) + standard * random
        step = factor.solve(gradient)
        distance = step @ gradient
        if distance < _MODE_TOLERANCE or previous / 2 < distance < _ROUNDING_LEVEL:
            averaged = local
            spread: FactoredHessian | None = factor
            if exact and averaged_loss:
                averaged = averaged_loss.expand(local.w)
                spread, exact = _factorise(roots, averaged.hessian(size), random)
            if spread is None or not exact:
                return None
            return Mode(problem, roots, standard, local, factor, averaged, spread)
        for _ in range(_MOST_HALVINGS):
            trial = loss.expand(np.r_[roots.times(standard - step), local.w[size:]])
            if quadratic:  # One step reaches the mode, and H is the same there.
                return Mode(problem, roots, standard - step, trial, factor, trial, factor)
            if height(trial, standard - step) <= height(local, standard) + 1e-6:
                break
            step /= 2
        else:
            return None
        local, standard, previous = trial, standard - step, distance
    return None


def _sampling_variances(problem: MultilevelProblem, local: LocalModel) -> list[float]:
    information = np.abs(local.effects_hessian.diagonal())
    return [1 / (1e-3 + information[span].mean()) for span in problem.spans]


def _jittered_root(covariance: Array, noise: float) -> Array:
    return np.linalg.cholesky(covariance + np.diag(_JITTER * noise + 1e-14 * covariance.diagonal()))


def _factorise(
    roots: Roots, hessian: Blocked, random: Array
) -> tuple[FactoredHessian | None, bool]:
    """Factorise H, or where the loss is not convex, H with a heavier diagonal. Say which."""
    matrix = roots.sandwich(hessian, transpose=True)
    small.diagonal(matrix.blocks)[...] += 1
    small.diagonal(matrix.corner)[...] += random[matrix.split :]
    for attempt in range(12):
        if (factor := FactoredHessian(matrix)).definite:
            return factor, not attempt
        # Only a level whose own block is not positive needs damping.
        broken = np.isnan(small.inverse_cholesky(matrix.blocks)).any(axis=(0, 1))
        for part, share in ((matrix.blocks, broken), (matrix.corner, not broken.any())):
            diagonal = small.diagonal(part)
            diagonal += share * (2 * np.abs(diagonal) + 1)
    return None, False
