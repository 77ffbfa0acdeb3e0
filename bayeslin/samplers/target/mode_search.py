"""Searches for the separate modes of a posterior that is not log-concave.

Chains that all start in one mode agree with each other, so no check of theirs can tell that there
is another. Three things make one, and each has its own starting points:

- a cluster of outliers, which the whole fit can follow or ignore;
- a few rows that disagree, where some coefficients are informed by no others;
- a narrow prior with heavy tails, which either holds a coefficient or lets it go.
"""

from dataclasses import replace
from itertools import chain, combinations, islice

import numpy as np
from scipy.special import softmax

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.errors import ConvergenceError
from bayeslin.objective.penalty import Penalty
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.modes import Jump, Modes
from bayeslin.samplers.target.normal import Normal, normal_at
from bayeslin.solvers.existence import estimates
from bayeslin.solvers.newton import capture, starts
from bayeslin.solvers.newton.descent import descend

_NEGLIGIBLE = -np.log(1e-4)  # A mode with a log mass this far below the largest is left out.
_HIGHEST_START = 25.0  # A start may lie this far above the best mode: one lost row and a margin.
_MOST_MODES = 300  # Each costs a pass over the rows in every step, so more than this are refused.
_SEARCHED_ROWS = 2000  # Starts for the whole fit are screened on this many rows.
_MOST_PARAMETERS = 100  # Beyond this, hardly any random choice of rows avoids a cluster.
_MOST_DESCENTS = 6  # The starts for the whole fit that are followed downhill.
_ROUGH = 1e-3  # A squared distance from a mode, in sds, that is near enough to recognise it.
_SMALL_GROUP = 12  # The modes of so few rows are searched from in turn, as a slope makes many.
_NEAREST = 3  # A point is tested for lying in the basins of this many of the known modes.
_MOST_SUBSETS, _BEST_SUBSETS = 512, 16  # The sets of coefficients that are scored, and followed.
_FAINT_PRECISION = 1e-2  # In theta. It keeps the fits of collinear columns finite.
_CLEAR_OF_PEAK = 2.5  # Within this many sds of its prior's peak, a coefficient slides back to it.
_SEGMENT = np.linspace(0, 1, 8)[:, None]


def find_modes(problem: Problem, known: Array) -> Modes | None:
    """Return the modes that hold some mass, or None if that is only the `known` one."""
    search = _Search(problem, known)
    if len(problem) <= _MOST_PARAMETERS and not problem.likelihood.piecewise_linear:
        _follow_clusters(search, known)
    home = search.best
    for start in _subset_fits(problem, search.points[home]):
        search.descend_from(start, home)
    for start in estimates.at_prior_peaks(problem, search.points[home]):
        search.descend_from(start, home)
    if capture.applies(problem):
        _follow_rows(search)
    return search.modes()


class _Search:
    """The modes found so far: each one's point, normal, log mass, and the one that led to it."""

    def __init__(self, problem: Problem, known: Array) -> None:
        self.problem = problem
        self.points: list[Array] = []
        self.normals: list[Normal] = []
        self.log_masses: list[float] = []
        self.parents: list[int] = []
        self._add(known, 0)
        self._whitener = np.linalg.inv(self.normals[0].root)

    @property
    def best(self) -> int:
        """The position of the mode with the most mass."""
        return int(np.argmax(self.log_masses))

    def is_new(self, theta: Array) -> bool:
        """Whether a ridge parts theta from each of the nearest modes that are known."""
        points = np.array(self.points)
        nearest = np.argsort(np.linalg.norm((points - theta) @ self._whitener, axis=1))[:_NEAREST]
        return bool((_ridges(self.problem, points[nearest], theta) > capture.RIDGE).all())

    def descend_from(self, start: Array, parent: int) -> None:
        """Record the mode below a start, if it is a new one."""
        if not self.is_new(start):
            return
        if self.problem.likelihood.piecewise_linear:
            # An exact solve needs every row in memory, and a point near the mode serves as well.
            self._add(start, parent)
        elif (run := descend(self.problem, start, _ROUGH)).converged and self.is_new(run.theta):
            self._add(run.theta, parent, run.hessian)

    def modes(self) -> Modes | None:
        """Return what was found, with a jump to each mode from the one that led to it."""
        kept, best = self._notable(), self.best
        if kept == [0]:
            return None
        # The chains start at the first mode, so it is linked to the others however slight it is.
        parents = [at if at in kept[1:] else best for at in self.parents]
        parents[0] = best
        pairs = [(best if parents[at] == at else parents[at], at) for at in {0, *kept} - {best}]
        jumps = [
            Jump.between(self.normals[a], self.points[b], self.log_masses[b] - self.log_masses[a])
            for a, b in pairs
        ]
        shares = softmax([self.log_masses[at] for at in kept])
        complete = not (self.problem.box.bounded.any() or self._combine(kept, jumps))
        return Modes([self.normals[at] for at in kept], shares, jumps, complete)

    def _notable(self) -> list[int]:
        least = max(self.log_masses) - _NEGLIGIBLE
        return [at for at, log_mass in enumerate(self.log_masses) if log_mass > least]

    def _add(self, theta: Array, parent: int, hessian: Array | None = None) -> None:
        normal, problem = normal_at(self.problem, theta, hessian), self.problem
        height = problem.log_jacobian(theta) - problem.objective(theta)
        self.points.append(theta)
        self.normals.append(normal)
        self.log_masses.append(float(height + normal.log_volume))
        self.parents.append(parent)
        if len(self._notable()) > _MOST_MODES:
            raise ConvergenceError(
                f"The posterior has more than {_MOST_MODES} separate modes, which is too many to "
                "sample. Pool the smallest groups, or use a likelihood and a prior with lighter "
                "tails, such as 'huber' and 'gaussian'."
            )

    def _combine(self, kept: list[int], jumps: list[Jump]) -> bool:
        """Whether a jump from some mode lands on a notable one that is not in the list.

        Separate groups choose their rows independently, so G of them make 2^G modes.
        """
        steps = np.array([jump.step for jump in jumps])
        for at in kept:
            ends = self.points[at] + steps
            rises = self.problem.objective(ends) - self.problem.objective(self.points[at])
            notable = self.log_masses[at] - rises > max(self.log_masses) - _NEGLIGIBLE
            if any(self.is_new(end) for end in ends[notable]):
                return True
        return False


def _follow_clusters(search: _Search, known: Array) -> None:
    """Descend from the solver's starts, and from exact fits through random rows."""
    trial = search.problem.subsampled(_SEARCHED_ROWS)
    hopeful = np.array(starts.starting_points(trial, every_exact_fit=True))
    hopeful = hopeful[np.argsort(trial.objective(hopeful))]
    # From a point with a downhill path to the mode that is known, there is nothing to find.
    hopeful = hopeful[_ridges(trial, hopeful, known) > 0]
    for start in hopeful[:: max(1, len(hopeful) // _MOST_DESCENTS)]:
        run = descend(trial, start, _ROUGH)
        if run.converged and _ridges(trial, known[None], run.theta)[0] > capture.RIDGE:
            search.descend_from(run.theta, 0)


def _follow_rows(search: _Search) -> None:
    """Fit each row that the best mode gives up, and go on from there within a small group."""
    rows, home, first = capture.Capture(search.problem), search.best, len(search.points)
    for step in rows.moves(search.points[home], _HIGHEST_START)[0]:
        search.descend_from(search.points[home] + step, home)
    for at in range(first, len(search.points)):
        group = rows.moved_rows(search.points[at] - search.points[home])
        if group.sum() <= _SMALL_GROUP:
            for step in rows.moves(search.points[at], _HIGHEST_START, group)[0]:
                search.descend_from(search.points[at] + step, at)


def _subset_fits(problem: Problem, known: Array) -> list[Array]:
    """Return the likeliest fits with some coefficients held at their priors' peaks and others free.

    Among correlated columns any one may be let go, so sets are tried as well as single changes.
    Each is fitted to the quadratic about `known` of the likelihood and the other priors.
    """
    penalty, parameters, coefs = problem.penalty, problem.parameters, problem.parameters.coefs
    light = tuple(
        placed
        for placed in penalty.proper
        if placed.density.tail_power == np.inf or placed.density.irregular
    )
    peak = penalty.gather(lambda p: 0 if p in light else p.density.curvature(p.density.centre))
    peak, centre = (peak * parameters.unit**2)[coefs], (penalty.centre / parameters.unit)[coefs]
    if not peak.any():
        return []
    rest = replace(problem, penalty=Penalty(light, len(problem))).expand(known)
    hessian = positive_definite(rest.hessian[coefs, coefs]).matrix
    hessian += _FAINT_PRECISION * np.eye(coefs.stop)
    # A Student prior's most negative curvature is an eighth of that at its peak.
    contested = np.flatnonzero(peak / 8 * positive_definite(hessian).variances > 1)
    offset = known[coefs] - centre
    held = peak * offset**2 < 2
    covariance = positive_definite(hessian + np.diag(peak * held)).inverse
    fitted = offset - covariance @ (rest.gradient[coefs] + peak * held * offset)

    # The sets that differ least from `known`'s come first, and every single change is among them.
    every = chain.from_iterable(combinations(contested, k + 1) for k in range(len(contested)))
    fits, log_volumes, single = [], [], []
    for changed in map(list, islice(every, max(_MOST_SUBSETS, len(contested)))):
        # Adding or removing a few priors' precisions is an update of low rank (Woodbury).
        added, cross = np.where(held, -peak, peak)[changed], covariance[changed]
        core = np.diag(1 / added) + cross[:, changed]
        gain = np.linalg.solve(core, cross)
        moved = fitted - fitted[changed] @ gain
        free = ~held
        free[changed] = held[changed]
        variance = covariance.diagonal() - np.sum(cross * gain, axis=0)
        if not (free & (moved**2 < _CLEAR_OF_PEAK**2 * variance))[contested].any():
            fits.append(np.r_[centre + moved, known[coefs.stop :]])
            log_volumes.append(-np.linalg.slogdet(added * core)[1] / 2)
            single.append(len(changed) == 1)
    if not fits:
        return []
    log_mass = np.array(log_volumes) - problem.objective(np.array(fits))
    least = max(log_mass.max(), -float(problem.objective(known))) - _NEGLIGIBLE
    ranked = enumerate(np.argsort(-log_mass))
    return [
        fits[at]
        for rank, at in ranked
        if log_mass[at] > least and (single[at] or rank < _BEST_SUBSETS)
    ]


def _ridges(problem: Problem, points: Array, end: Array) -> Array:
    """Return the height of the ridge that the straight path from each point to `end` crosses."""
    # Along a path the residuals change linearly, so a scale must too, and not in logs.
    first, last = problem.parameters.values(points[:, None]), problem.parameters.values(end)
    paths = problem.parameters.theta(first + _SEGMENT * (last - first))
    levels = problem.objective(paths.reshape(-1, len(end))).reshape(len(points), -1)
    before = np.minimum.accumulate(levels, axis=1)
    after = np.minimum.accumulate(levels[:, ::-1], axis=1)[:, ::-1]
    return (levels - np.maximum(before, after)).max(axis=1)
