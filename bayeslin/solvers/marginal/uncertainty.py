"""The covariance of a multilevel point estimate, its effects included.

An effect's error has two parts (Booth and Hobert, 1998): its spread given the parameters, and its
movement as they vary.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin._utils.threads import computing
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.marginal.descent import free_entries, hessian_rows
from bayeslin.solvers.marginal.laplace import Mode, level_blocks
from bayeslin.solvers.marginal.objective import Evaluation

_STEP = 1e-4  # Of finite differences, in standard errors.
_ROOT_ELEMENTS = 1 << 22  # The size beyond which the largest factor's levels share rows of a root.


@dataclass(frozen=True)
class MarginalWald(Wald):
    """`shared` is the parameters' part, and `apart` the effects' sds given the parameters.

    Attributes
    ----------
    conditional
        Computes a root of the effects' covariance given the parameters.
    covariance_changes
        Under Gaussian noise, how the coefficients' covariance moves when the variances move by one
        standard error along each of their principal axes, as (axes, coefficients, coefficients).
    """

    conditional: Callable[[], Array] = field(kw_only=True)
    covariance_changes: Array | None = field(kw_only=True)

    def df_of(self, contrasts: Array) -> Array:
        """Return Satterthwaite's (1946) degrees of freedom for each row of coefficients' weights.

        The estimated variance v of a contrast is taken to be a scaled χ², so df = 2 v² / var(v).
        """
        if self.shared is None or self.covariance_changes is None:
            return np.full(len(contrasts), np.inf)
        variances = ((contrasts @ self.shared[:, : contrasts.shape[1]].T) ** 2).sum(axis=1)
        changes = np.vecdot(contrasts @ self.covariance_changes, contrasts)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * variances**2 / (changes**2).sum(axis=0)

    @property
    def conditional_root(self) -> sparse.csr_array:
        """The rows of `root` that `conditional` gives."""
        assert self.root is not None
        assert self.shared is not None
        return sparse.csr_array(self.root[len(self.shared) :])

    @cached_property
    def root(self) -> Array | None:
        assert self.shared is not None
        with computing():
            return np.vstack([self.shared, self.conditional()])


def marginal_wald(found: Evaluation, estimate: Array) -> Wald:
    """Return the covariance of the reported vector.

    Under Gaussian noise or REML, the coefficients' part is that of generalised least squares, which
    holds the covariances at their estimates. Otherwise all comes from the observed information.
    """
    problem = found.objective.problem
    if problem.l1.any():
        return Wald(
            None,
            note="A penalty that selects coefficients leaves no valid Wald standard errors: "
            "use sample().",
        )
    with computing():
        at, entries = _with_coefficients(found), free_entries(found)
        coefs, quadratic = problem.parameters.coefs, problem.likelihood.quadratic
        changes = None
        if quadratic or found.objective.reml:
            others = _variances_root(found, entries[entries >= coefs.stop])
            root = np.vstack([_least_squares_root(at), others])
            if quadratic:
                changes = np.array([_covariance_change(at, row) for row in others])
        else:
            root = _root(hessian_rows(found, entries)[:, entries], entries, len(at.point))
        shared = _reported_change(at, root) * (estimate != 0)
        conditional = partial(_conditional_root, at.mode, estimate)
        apart = _conditional_sds(at.mode, estimate)
    return MarginalWald(shared, apart=apart, covariance_changes=changes, conditional=conditional)


def _with_coefficients(found: Evaluation) -> Evaluation:
    """Return the same point with the coefficients as parameters, if REML integrated them out."""
    if not found.objective.reml:
        return found
    problem, point = found.objective.problem, found.point.copy()
    point[: len(problem)] = problem.parameters.theta(found.estimated_values)
    at = replace(found.objective, reml=False).at(point, found.mode.effects)
    assert at is not None
    return at


def _root(hessian: Array, entries: Array, size: int) -> Array:
    root = np.zeros((len(entries), size))
    root[:, entries] = positive_definite((hessian + hessian.T) / 2).root
    return root


def _least_squares_root(at: Evaluation) -> Array:
    coefs = at.objective.problem.parameters.coefs
    return _root(at.curvature.hessian[coefs, coefs], np.arange(coefs.stop), len(at.point))


def _variances_root(found: Evaluation, entries: Array) -> Array:
    """Return the root for all but the coefficients, with those at their best throughout."""
    rows = hessian_rows(found, entries)
    through = rows @ _least_squares_root(found).T if not found.objective.reml else rows[:, :0]
    return _root(rows[:, entries] - through @ through.T, entries, len(found.point))


def _covariance_change(at: Evaluation, direction: Array) -> Array:
    """Return the derivative of the reported coefficients' covariance, for Satterthwaite's rule."""
    parameters, ends = at.objective.problem.parameters, []
    for end in (at, at.moved_to(at.point + _STEP * direction)):
        assert end is not None
        root = parameters.report(_least_squares_root(end)[:, : len(parameters)] * parameters.unit)
        ends.append(root[:, parameters.coefs].T @ root[:, parameters.coefs])
    return (ends[1] - ends[0]) / _STEP


def _reported_change(at: Evaluation, directions: Array) -> Array:
    """Return the derivative of the reported vector along each direction."""
    objective, moves = at.objective, directions @ at.curvature.moves.T
    up, down = (
        objective.problem.report(
            *objective.split(at.point + step * directions), at.mode.effects + step * moves
        )
        for step in (_STEP, -_STEP)
    )
    return (up - down) / (2 * _STEP)


def _conditional_sds(mode: Mode, estimate: Array) -> Array:
    problem, sds = mode.problem, np.zeros(len(estimate))
    factors = zip(
        problem.priors, mode.roots.each, problem.spans, problem.reported_effects, strict=True
    )
    for prior, root, span, place in factors:
        given, blocks = prior.basis @ root, level_blocks(mode.factor.inverse, span.start, prior)
        sds[place] = np.sqrt(np.einsum("ij,jkl,ik->il", given, blocks, given)).ravel()
    return sds * (estimate != 0)


def _conditional_root(mode: Mode, estimate: Array) -> Array:
    """Return a root of the effects' covariance, or for very many levels a sketch of one.

    The sketch lets several levels share a row, with random signs. It is exact for any one row's
    predictor, and unbiased for an average over many.
    """
    problem, first = mode.problem, mode.problem.priors[0]
    count, split = problem.effect_count, mode.factor.inverse.split
    buckets = min(first.levels, max(16, _ROOT_ELEMENTS // (first.width * count))) * bool(split)
    standard = np.zeros((count, first.width * buckets + count - split))
    column, level = np.divmod(np.arange(split), first.levels)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], split)
    standard[np.arange(split), column * buckets + level % max(buckets, 1)] = signs
    np.fill_diagonal(standard[split:, first.width * buckets :], 1)
    given = [
        prior.basis @ root for prior, root in zip(problem.priors, mode.roots.each, strict=True)
    ]
    effects, root = (
        mode.roots.times(mode.factor.sample(standard), given),
        np.zeros((standard.shape[1], len(estimate))),
    )
    for span, place in zip(problem.spans, problem.reported_effects, strict=True):
        root[:, place] = effects[span].T
    return root * (estimate != 0)
