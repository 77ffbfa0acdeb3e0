"""The least loss on each subset of the selectable columns: by algebra, or else by fitting it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.data.design.r_factor import r_factor
from bayeslin.errors import ConvergenceError, NoEstimateError
from bayeslin.objective.problem import Problem
from bayeslin.priors.base import Density
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.solvers.base import Solution
from bayeslin.solvers.best_subset.subset_algebra import Candidates, Subset, SubsetFit
from bayeslin.solvers.existence import estimates

Solve = Callable[[Problem], Solution]

_FAINT_RIDGE = 1e10  # A prior sd, in residual sds, that only keeps collinear columns finite.
_FAINT_PRIOR = 1e4  # The same in theta's units, where the loss has fewer digits to spare.
_LARGEST_HESSIAN = 300  # With more parameters, Wald's statistics cost more than the fits they save.
# A proof by fitting is always finished up to the first number of columns, and tried up to the next.
_ALWAYS_PROVEN, _MOST_PROVEN = 12, 25
_MOST_FITS, _MOST_ROWS_FITTED = 1500, 1e7  # Such an attempt ends at either of these totals.
# A proof by algebra gets this many factorisations, up to each number of columns: a few seconds.
_FACTORISATIONS = {30: 300_000, 60: 10_000}


class Losses:
    """Fits each subset with an ordinary solver. A subset holds positions in `columns`.

    Attributes
    ----------
    charge
        The penalty for one column, with all its coefficients.
    spent
        The work done.
    """

    def __init__(self, problem: Problem, solve: Solve) -> None:
        (self._placed,) = (placed for placed in problem.penalty.proper if placed.density.selects)
        index, self._problem, self._solve = self._placed.index, problem, solve
        self._owner = problem.parameters.column[index]
        self.columns = np.unique(self._owner)
        self._kept = np.setdiff1d(np.arange(problem.parameters.free.shape[-1]), self.columns)
        self.charge = self._placed.density.penalty(np.ones(len(index))).sum() / len(self.columns)
        self.flat = self._under(Density())
        self._point, self.spent = cache(self._infimum), 0
        self._ranks_by_drops = (
            problem.likelihood.piecewise_linear or len(problem) > _LARGEST_HESSIAN
        )

    @property
    def allowance(self) -> float:
        """How much work a proof of optimality is worth."""
        if len(self.columns) <= _ALWAYS_PROVEN:
            return np.inf
        return min(_MOST_FITS, _MOST_ROWS_FITTED / len(self._problem.rows)) * (
            len(self.columns) <= _MOST_PROVEN
        )

    def fit(self, subset: Subset, problem: Problem | None = None) -> Solution:
        """Return the solution on a subset, in the whole problem's theta."""
        columns = np.union1d(self._kept, self.columns[list(subset)])
        part, kept = (problem or self.flat).restricted(columns)
        theta = np.zeros(len(self.flat))
        if not len(part):
            return Solution(self.flat, theta, float(self.flat.loss(theta)), "", 0.0, "gradient")
        found = self._solve(part)
        theta[kept] = found.theta
        return replace(found, problem=self.flat, theta=theta, hessian=None, root=None, trace=None)

    def loss(self, subset: Subset) -> float:
        """Return the least objective on a subset, less its charges."""
        return self._point(tuple(sorted(subset)))[0]

    def drops(self, subset: Subset) -> Array:
        """Return the loss without each member."""
        return np.array([self.loss(subset[:at] + subset[at + 1 :]) for at in range(len(subset))])

    def branches(self, subset: Subset, first: int) -> tuple[Array, Array]:
        """Return each member's usefulness, from the `first` on, and a floor on the loss without it.

        Wald's statistics rank them with no further fit, and most branches then never need one.
        """
        if self._ranks_by_drops:
            drops = self.drops(subset)[first:]
            return drops, drops
        loss, theta = self._point(tuple(sorted(subset)))
        used = np.flatnonzero(theta)
        hessian = np.nan_to_num(self.flat.expand(theta).hessian[used][:, used], posinf=0, neginf=0)
        wald = np.zeros(len(theta))
        wald[used] = theta[used] ** 2 / positive_definite(hessian).variances
        usefulness = np.bincount(self._owner, wald[self._placed.index])[self.columns]
        return usefulness[list(subset[first:])], np.full(len(subset) - first, loss)

    def given_bound(self, subset: Subset, bound: float) -> float:
        """Return the loss of a subset for which `branches` gave this floor."""
        return bound if self._ranks_by_drops else self.loss(subset)

    def additions(self, subset: Subset) -> Array:
        """Return the loss with each column added; inf for a member or a column not tried.

        When fits are many or costly, the columns with the steepest gradients are tried.
        """
        tried = int(np.clip(5e4 / len(self.flat.rows), 3, 50))
        outside = np.setdiff1d(np.arange(len(self.columns)), subset)
        if len(outside) > tried:
            gradient = self.flat.gradient(self._point(tuple(sorted(subset)))[1])
            pull = np.where(self.flat.parameters.bounded, np.minimum(gradient, 0), gradient)
            steepness = np.bincount(self._owner, pull[self._placed.index] ** 2)[self.columns]
            outside = outside[np.argsort(-steepness[outside])[:tried]]
        losses = np.full(len(self.columns), np.inf)
        losses[outside] = [self.loss((*subset, int(column))) for column in outside]
        return losses

    def _under(self, density: Density) -> Problem:
        """Return the problem with another density on the selectable coefficients."""
        penalty, own = self._problem.penalty, self._placed
        placements = (replace(p, density=density) if p is own else p for p in penalty.placements)
        return replace(self._problem, penalty=replace(penalty, placements=tuple(placements)))

    def _infimum(self, subset: Subset) -> tuple[float, Array]:
        """A subset with no estimate still competes, at the loss that it can approach."""
        self.spent += 1
        try:
            found = self.fit(subset)
        except (NoEstimateError, ConvergenceError):
            sd = _FAINT_PRIOR * self.flat.parameters.unit[self._placed.index]
            faint = _with_tethered_extras(self._under(NormalDensity(sd, np.zeros_like(sd))))
            theta = self.fit(subset, faint).theta
            return float(self.flat.objective(theta)), theta
        return found.value, found.theta


def _with_tethered_extras(problem: Problem) -> Problem:
    """Put a faint prior on each flat dispersion, which can run away when columns are left out."""
    parameters, placements = problem.parameters, []
    for placed in problem.penalty.placements:
        at = placed.index
        loose = not placed.density.proper and (parameters.bounded & ~parameters.shares)[at].all()
        if loose and at.min(initial=len(parameters)) >= parameters.coefs.stop:
            density = NormalDensity(_FAINT_PRIOR * parameters.unit[at], np.zeros(len(at)))
            placements.append(replace(placed, density=density))
        else:
            placements.append(placed)
    return replace(problem, penalty=replace(problem.penalty, placements=tuple(placements)))


class SquaredLosses(Losses):
    """Under a quadratic loss and flat priors, one factorisation scores a subset's neighbours."""

    def __init__(self, problem: Problem, solve: Solve) -> None:
        super().__init__(problem, solve)
        estimates.require_full_rank(problem)
        self._ranks_by_drops = True
        self._count, self._sigma = problem.rows.count, [*problem.likelihood.fixed.values()]
        factor = r_factor(problem.rows, problem.parameters.columns)
        lengths = np.linalg.norm(factor.matrix, axis=0)[self.columns]
        # A column that is constant up to rounding is given no length at all.
        real = lengths > 1e-13 * np.sqrt(self._count) * factor.columns.size[self.columns]
        self._candidates = Candidates(problem, np.where(real, _FAINT_RIDGE / lengths, 0))
        rounding = 1e-28 * self._count * problem.response_size**2
        self._floor = rounding + self._candidates.lengths[-1] * 1e-18  # Exact fits all tie here.

    @property
    def allowance(self) -> float:
        return next(
            (work for most, work in _FACTORISATIONS.items() if len(self.columns) <= most), 0
        )

    def loss(self, subset: Subset) -> float:
        return float(self._of(np.float64(SubsetFit(self._candidates, subset).minimum)))

    def drops(self, subset: Subset) -> Array:
        self.spent += 1
        return self._of(SubsetFit(self._candidates, subset).drops()[0])

    def additions(self, subset: Subset) -> Array:
        losses = self._of(SubsetFit(self._candidates, subset).additions()[0])
        losses[list(subset)] = np.inf
        return losses

    def _of(self, rss: Array | np.float64) -> Array:
        """Return the loss up to a constant, at the best sigma unless that is fixed."""
        if self._sigma:
            return np.asarray(rss / (2 * self._sigma[0] ** 2))
        return self._count / 2 * np.log(rss + self._floor)


def losses_of(problem: Problem, solve: Solve) -> Losses:
    """Return the quickest way to score a problem's subsets."""
    plain = (problem.penalty.flat | problem.penalty.selected).all()
    return (SquaredLosses if plain and problem.likelihood.quadratic else Losses)(problem, solve)
