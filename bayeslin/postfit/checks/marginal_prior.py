"""One reported parameter's prior density, with the other parameters integrated out.

The parameter is a sum of independent quantities, each with a density of its own: the intercept, for
one, is the level at the columns' means less each slope times its mean. Given the other terms and
any scale that stretches the widest one, its density is known. Averaging that over prior draws is
smooth however wide the prior is, and exact when there is nothing to average over.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # It loads its slow `stats` on first use.
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.objective.penalty import Placement
from bayeslin.objective.problem import Problem
from bayeslin.postfit.checks.prior_draws import draw_values

_DRAWS, _FEWEST_DRAWS, _MOST_NUMBERS = 4000, 200, 20_000_000  # A wide model gets fewer draws.
_ROUNDING = 1e-12  # A term that is this much smaller than the largest is no term.
_LOG_LOCALS = np.linspace(-15, 15, 3001)  # Where a horseshoe's local factor may lie.
_TINY = np.finfo(float).tiny
_IQR_PER_SD = 1.349  # Of a normal.


@dataclass(frozen=True, eq=False)
class MarginalPrior:
    """The prior of one entry of a problem's reported vector."""

    problem: Problem
    entry: int

    @cached_property
    def _normal(self) -> Array:
        """The entry's derivative in each value."""
        return self.problem.parameters.report(np.eye(len(self.problem)))[:, self.entry]

    @cached_property
    def _loadings(self) -> Array:
        """Its derivative in each of the quantities that the densities are on."""
        loadings = self._normal.copy()
        for at, row in self.problem.penalty.recovery().items():
            loadings += self._normal[at] * (row - (np.arange(len(row)) == at))
        sizes = np.abs(loadings) * self.problem.parameters.unit
        return np.where(sizes > _ROUNDING * sizes.max(), loadings, 0)

    @cached_property
    def _placements(self) -> list[Placement]:
        return [each for each in self.problem.penalty.proper if self._loadings[each.index].any()]

    @property
    def flat(self) -> bool:
        """Whether it is level within its `ends`, as any sum with a flat term is."""
        return bool(self.problem.penalty.flat[self._loadings != 0].any())

    @property
    def proper(self) -> bool:
        """Whether it has a finite area."""
        scales = [each.stretcher for each in self._placements if each.stretcher is not None]
        return not self.problem.improper[[*np.flatnonzero(self._loadings), *scales]].any()

    @property
    def ends(self) -> Array:
        """The least and the greatest value that the prior and the parameter's own range allow."""
        parameters, box, involved = self.problem.parameters, self.problem.box, self._normal != 0
        upper = np.where(parameters.shares, np.minimum(box.upper, 1), box.upper)
        terms = (
            parameters.values(np.array([box.lower, upper]))[:, involved] * self._normal[involved]
        )
        return np.sort(terms, axis=0).sum(axis=1)

    @cached_property
    def _values(self) -> Array:
        problem, count = (
            self.problem,
            np.clip(_MOST_NUMBERS // len(self.problem), _FEWEST_DRAWS, _DRAWS),
        )
        held = problem.parameters.values(problem.start)
        return draw_values(problem, held, int(count), np.random.default_rng(0))

    @property
    def draws(self) -> Array:
        """Independent draws, if it is `proper`."""
        involved = self._normal != 0
        return self._values[:, involved] @ self._normal[involved]

    def density(self, x: Array) -> Array:
        """Return the density at some points, if it is `proper` and not `flat`."""
        ordered = self.problem.parameters.blocks.having("ordered")
        if any(
            ordered[each.index].sum() > 1 and each.leans_on is None for each in self._placements
        ):
            return smoothed(self.draws, self.ends)(x)  # Sorting makes the cutpoints dependent.
        covered = np.zeros(self._values.shape)
        for each in self._placements:
            covered[:, each.index] = each.covered(self._values)
        terms = np.where(self._loadings != 0, covered * self._loadings, 0)
        widest = int(
            np.nan_to_num(np.median(np.abs(terms - np.median(terms, 0)), 0), nan=1).argmax()
        )
        placed = next(each for each in self._placements if widest in each.index)
        rest = np.delete(terms, widest, axis=1).sum(axis=1, keepdims=True)
        logs = self._log_density(placed, widest, (x - rest) / self._loadings[widest])
        mean = special.logsumexp(logs, axis=0) - np.log(len(logs))
        return np.exp(mean) / abs(self._loadings[widest])

    def _log_density(self, placed: Placement, position: int, u: Array) -> Array:
        """Return one covered quantity's log density at (draws, points), given each draw's scale."""
        place = np.where(np.arange(len(self.problem)) == position, 0, -1)
        density, stretch = placed.moved(place).density, placed.stretch(self._values)
        if density.locally_scaled:
            shares = np.cumsum(special.softmax(density.local_log_density(_LOG_LOCALS)))
            local = np.exp(np.interp((np.arange(len(u)) + 0.5) / len(u), shares, _LOG_LOCALS))
            stretch = density.stretch(stretch * local[:, None])[0]
        standard = (density.centre + (u - density.centre) / stretch)[..., None]
        logs = (density.log_constant(placed.positive) - density.penalty(standard))[..., 0]
        if (power := density.power) != 1:  # The density is declared on u to this power.
            logs += np.log(abs(power)) + (power - 1) * np.log(u)
        lower, upper = density.ends(placed.positive)
        return np.where(
            (u >= lower) & (u <= upper) & ~np.isnan(logs), logs - np.log(stretch), -np.inf
        )


def smoothed(draws: Array, ends: Array, *, logs: bool = False) -> Callable[[Array], Array]:
    """Return a kernel density estimate, of the draws' `logs` if asked, mirrored at finite ends."""
    if logs:
        with np.errstate(divide="ignore"):
            of_logs = smoothed(np.log(draws), np.log(ends))
        return lambda x: of_logs(np.log(np.maximum(x, _TINY))) / np.maximum(x, _TINY)
    # This is Scott's rule, with a spread that heavy tails do not inflate.
    spread = min(draws.std(), scipy.stats.iqr(draws) / _IQR_PER_SD or np.inf)
    kernels = scipy.stats.gaussian_kde(draws, spread / draws.std() * len(draws) ** -0.2)

    def density(x: Array) -> Array:
        mirrored = sum(kernels(2 * end - x) for end in ends if np.isfinite(end))
        return np.where((x >= ends[0]) & (x <= ends[1]), kernels(x) + mirrored, 0)

    return density
