"""One factor's intercepts, each integrated out by a few nodes that are shifted at random.

The levels are independent given the other parameters. Each has the nodes
centre + spread · logit((k + U) / K), for k below K and a uniform U of its own. The mean of their
importance weights is an unbiased estimate of the level's integral. It is the trapezoid rule on a
smooth periodic function, so its error falls far faster than 1 / K. One node, chosen by weight, is
the level's effect.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.rows import Rows
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.samplers.base import DeclinedError
from bayeslin.samplers.multilevel.collapsed import Collapsed
from bayeslin.samplers.multilevel.target import JointTarget
from bayeslin.samplers.target.normal import Normal
from bayeslin.solvers.marginal import quadrature

_MANY_PARAMETERS, _MOST_PARAMETERS = 15, 30  # A proposal is slow to fit, and then poor.
# The numbers of nodes that are tried in turn, each with the spread, in sds, at which a normal's
# estimate varies least.
_RULES = ((3, 1.16), (4, 1.1), (5, 1.0), (6, 1.15), (8, 1.3), (11, 1.6), (16, 2.0), (24, 2.5))
_FINE_RULE = (16, 2.0)  # This gives each level's mean and variance.
_NOISE = 0.15  # A log estimate with this variance wastes about as large a share of the proposals.
_TRIALS = 12  # The points at which that variance is measured.
# Up to so many rows times nodes, and so many nodes, the rest of a proposal costs more than they do.
_FREE_ROWS, _MOST_FREE = 700, 8
_NUDGE = 0.3  # The step, in sds, of the differences that say how the levels' means move.
# The most rows in a block, and the most levels in a block and in all, times a batch's points.
_BLOCK_ROWS, _BLOCK_LEVELS, _ALL_LEVELS = 1 << 19, 1 << 15, 1 << 22
_BATCHES = (16, 256)
_ROW_COST = 30  # One row's log density takes as long as so many multiplications in a product.


def unsupported_reason(problem: MultilevelProblem) -> str | None:
    """Say why the integral is not one of a single dimension for each level, or return None."""
    if not quadrature.suits(problem) or problem.priors[0].terms != ("Intercept",):
        return "the group terms are not the intercepts of one factor, on independent rows"
    if len(problem) >= _MOST_PARAMETERS or problem.penalty.hierarchical:
        return f"it has {_MOST_PARAMETERS} parameters or more, or a prior whose scale is learnt"
    return None


class _Block(NamedTuple):
    """Some levels that have equally many rows, and those rows with the level running fastest."""

    levels: Array
    rows: Rows


class _Batch(NamedTuple):
    """Some points as heads and as values, with their log prior and the effects' 1 / sd²."""

    head: Array
    values: Array
    regressors: Array
    log_prior: Array
    precision: Array


@dataclass(frozen=True)
class _Nodes:
    """Where each level's nodes lie: about the posterior under the log likelihood g u - h u² / 2.

    Attributes
    ----------
    count, spread
        K, and the spread in that posterior's sds.
    origin
        Central values of the regressors: the coefficients, the extras or their logs, and the sd.
    information, linear, cross, dilution, fading
        With d the regressors' distance from there, each level has h = c · information and
        g = c · (linear - cross · d), where c = exp(dilution · d) · (sd / its origin)^fading. Rows
        that are all of one class make a wall, whose `fading` is -2: it only halves the prior.
    """

    count: int
    spread: float
    origin: Array
    information: Array
    linear: Array
    cross: Array
    dilution: Array
    fading: Array

    def placed(self, levels: Array, at: _Batch) -> tuple[Array, Array]:
        """Return the centres and the spreads, as (levels, points)."""
        distance = (at.regressors - self.origin).T
        log_ratio = np.log(at.regressors[:, -1] / self.origin[-1])
        weight = np.exp(self.dilution @ distance + self.fading[levels, None] * log_ratio)
        variance = 1 / (self.information[levels, None] * weight + at.precision)
        centre = (self.linear[levels, None] - self.cross[levels] @ distance) * weight * variance
        return centre, np.sqrt(variance) * self.spread


class InterceptsCollapsed(Collapsed):
    """The posterior of the population's parameters and the sd. A state adds the effects."""

    def __init__(self, joint: JointTarget, head: Normal, rng: np.random.Generator) -> None:
        super().__init__(joint, rng)
        problem, (quadratic,) = joint.multilevel, joint.quadratics
        factor = problem.whole_loss.design.factors[0]
        self.first_guess, self.skewed = head, np.r_[joint.population.skewed, len(problem)]
        self._unit = float(factor.columns[0, 0])  # The intercept's column, as it is standardised.
        sizes = np.bincount(factor.codes, minlength=factor.levels)
        most = min(_ALL_LEVELS // factor.levels, _BLOCK_ROWS // int(sizes.max()))
        self.batch = int(np.clip(most, *_BATCHES))
        self._blocks = _blocks(problem.whole_loss.rows, factor.codes, sizes, self.batch)
        origin, information = self._opened(head.centre[None]), quadratic.information.ravel()
        linear = quadratic.linear - quadratic.cross @ origin.values[0]
        cross = np.zeros((factor.levels, len(self)))  # At first, only the coefficients move them.
        cross[:, problem.parameters.coefs] = quadratic.cross[:, problem.parameters.coefs]
        level = np.zeros(len(self)), np.zeros(factor.levels)
        self._nodes = _Nodes(*_FINE_RULE, origin.regressors[0], information, linear, cross, *level)
        self.settle(head)

    def settle(self, normal: Normal) -> None:
        self._nodes = replace(self._nodes, count=_FINE_RULE[0], spread=_FINE_RULE[1])
        self._nodes = self._matching_moments(normal)
        self._choose_count(normal)
        problem = self.joint.multilevel
        self.work = float(
            _ROW_COST * self._nodes.count * (len(problem.rows) + problem.effect_count)
        )
        # The fewest nodes suffice only if the effects are nearly normal.
        self.suits_hmc = len(self) > _MANY_PARAMETERS and self._nodes.count == _RULES[0][0]
        self.method = f"integrated out by unbiased estimates from {self._nodes.count} nodes a level"

    def weigh(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        at, count = self._opened(points), self._nodes.count
        log_density, effects = at.log_prior, np.empty((len(self._nodes.linear), len(points)))
        for block in self._blocks:
            shift, choice = rng.random((2, len(block.levels), len(points)))
            nodes, mass, log_scale = self._masses(block, at, shift)
            for k in range(1, count):
                mass[k] += mass[k - 1]
            log_density += (np.log(mass[-1]) + log_scale).sum(axis=0)
            chosen = np.arange(shift.size).reshape(shift.shape)
            chosen += (mass[:-1] < choice * mass[-1]).sum(axis=0) * shift.size
            effects[block.levels] = nodes.take(chosen)
        return log_density, effects.T

    def reported(self, points: Array, drawn: Array, rng: np.random.Generator) -> Array:
        at = self._opened(points)
        return self.joint.reported(at.head, np.hstack([drawn, at.values]))

    def _opened(self, points: Array) -> _Batch:
        joint, parameters = self.joint, self.joint.multilevel.parameters
        head = joint.head(points)
        values, log_prior = joint.population.log_prior(head[:, :-1])
        log_prior += joint.scales_log_prior(points, head) + joint.stretch.log_jacobian(head)
        # A scale, or a large dispersion, acts through its log.
        regressors = np.log(
            values + parameters.bounded,
            out=values.copy(),
            where=parameters.logged | parameters.bounded,
        )
        sd = np.exp(head[:, -1])
        return _Batch(head, values, np.column_stack([regressors, sd]), log_prior, sd**-2)

    def _masses(self, block: _Block, at: _Batch, shift: Array) -> tuple[Array, Array, Array]:
        """Return the nodes and their weights as (nodes, levels, points), and a log factor."""
        problem, count = self.joint.multilevel, self._nodes.count
        centre, spread = self._nodes.placed(block.levels, at)
        below = np.arange(count)[:, None, None] + shift
        above = count - below
        nodes = np.log(below / above)
        nodes *= spread
        nodes += centre
        coef, extras = problem.parameters.unpack(at.values)
        # With the points running fastest in memory, every step is one long vector operation.
        eta = block.rows.design.matrix @ coef.T
        if block.rows.offset is not None:
            eta += block.rows.offset[:, None]
        shifts = (nodes if self._unit == 1 else nodes * self._unit).swapaxes(1, 2)
        heights = problem.likelihood.shifted_totals(eta.T, shifts, block.rows.y, extras).swapaxes(
            1, 2
        )
        heights -= nodes * nodes * (at.precision / 2)
        top = heights.max(axis=0)
        heights -= top
        mass = np.exp(heights, out=heights)
        mass /= np.multiply(below, above, out=below)
        return nodes, mass, top + np.log(spread) - at.head[:, -1]

    def _matching_moments(self, normal: Normal) -> _Nodes:
        """Return the nodes that have each level's true mean and variance near the centre."""
        size, levels = len(self), self.joint.multilevel.effect_count
        steps = np.r_[np.zeros((1, size)), _NUDGE * np.eye(size)]
        at = self._opened(normal.at(steps))
        mean, variance = np.empty((2, levels, len(steps)))
        for block in self._blocks:
            shift = np.full((len(block.levels), len(steps)), 0.5)
            nodes, mass, _ = self._masses(block, at, shift)
            mass /= mass.sum(axis=0)
            mean[block.levels] = centre = (nodes * mass).sum(axis=0)
            variance[block.levels] = ((nodes - centre) ** 2 * mass).sum(axis=0)
        information = (1 / variance - at.precision).clip(0) + np.finfo(float).tiny
        moves = np.linalg.inv(at.regressors[1:] - at.regressors[0])
        origin, logs = at.regressors[0], np.log(np.vstack([information, information.sum(axis=0)]))
        slopes = (logs[:, 1:] - logs[:, :1]) @ moves.T
        dilution, fading = slopes[-1], (slopes[:-1, -1] * origin[-1]).clip(-2, 0)
        dilution[self.joint.multilevel.parameters.coefs] = dilution[-1] = 0
        weight = np.exp((at.regressors - origin) @ dilution)
        weight = weight * (at.regressors[:, -1] / origin[-1]) ** fading[:, None]
        linear = mean * (information[:, :1] + at.precision / weight)
        cross = (linear[:, :1] - linear[:, 1:]) @ moves.T
        return _Nodes(*_FINE_RULE, origin, information[:, 0], linear[:, 0], cross, dilution, fading)

    def _choose_count(self, normal: Normal) -> None:
        """Take the fewest nodes whose estimates differ little between two shifts."""
        points = normal.at(self.rng.standard_normal((_TRIALS, len(self))))
        at = self._opened(np.r_[points, points])
        free = min(_FREE_ROWS / len(self.joint.multilevel.rows), _MOST_FREE)
        for count, spread in (rule for rule in _RULES if rule[0] >= free):
            self._nodes, noise = replace(self._nodes, count=count, spread=spread), np.zeros(_TRIALS)
            for block in self._blocks:
                shift = self.rng.random((len(block.levels), 2 * _TRIALS))
                _, mass, log_scale = self._masses(block, at, shift)
                first, second = np.hsplit(np.log(mass.sum(axis=0)) + log_scale, 2)
                noise += ((first - second) ** 2).sum(axis=0) / 2
            if np.median(noise) < _NOISE:
                return
        raise DeclinedError(f"{_RULES[-1][0]} nodes a level do not settle its integrals")


def _blocks(rows: Rows, codes: Array, sizes: Array, batch: int) -> list[_Block]:
    """Cut the levels into blocks of one size, whose arrays for a batch stay near the cache."""
    order, starts, blocks = np.argsort(codes, kind="stable"), sizes.cumsum() - sizes, []
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        for span in slices(len(alike), max(min(_BLOCK_ROWS // size, _BLOCK_LEVELS) // batch, 1)):
            at = starts[alike[span]] + np.arange(size)[:, None]
            blocks.append(_Block(alike[span], rows.take(order[at.ravel()])))
    return blocks
