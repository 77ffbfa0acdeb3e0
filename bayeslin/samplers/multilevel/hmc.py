"""HMC on the joint posterior, with a warm-up that refits the coordinates as well as the metric."""

from typing import Any

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array, slices
from bayeslin.errors import ConvergenceError
from bayeslin.samplers import hmc, running
from bayeslin.samplers.base import Draws, Request
from bayeslin.samplers.multilevel.fitting import fitted_target
from bayeslin.samplers.multilevel.metric import ArrowNormal
from bayeslin.samplers.multilevel.target import JointTarget
from bayeslin.samplers.target.normal import Normal

_MOST_DENSE = 150  # A smaller factor's effects join the dense part of the metric up to this size.
_CHAINS, _GRADIENT_ROWS = (16, 64), 4e5  # As many chains as score this many rows at each step.
_THREADED_ROWS = 1e6  # With less to a step, two threads mostly wait for each other.
_CURVATURES = 12  # Draws at which the loss's curvature is averaged.


class JointChains(hmc.Chains):
    """Chains on a `JointTarget`."""

    target: Any
    normal: Any

    def __init__(self, target: JointTarget, head: Normal, request: Request) -> None:
        problem = target.multilevel
        # The largest factor's levels are independent given the rest, but a smooth's are not.
        dependent = target.effect_spans[not problem.priors[0].grouping.is_basis :]
        ends = [target.head_size, *(span.stop for span in dependent)]
        extra = max(end for end in ends if end <= max(_MOST_DENSE, ends[0])) - ends[0]
        head = Normal(
            np.r_[head.centre, np.zeros(extra)], linalg.block_diag(head.root, np.eye(extra))
        )
        tail = len(target) - len(head.centre)
        normal = ArrowNormal(
            head, np.zeros(tail), np.zeros((len(head.centre), tail)), np.ones(tail)
        )
        # An effect's coordinates take about as long as five rows, and Gaussian noise reads no row.
        rows = len(problem.rows) * (not problem.likelihood.quadratic)
        work = rows + 5 * problem.effect_count
        count = running.chain_count(request, np.clip(_GRADIENT_ROWS / work, *_CHAINS))
        self.target, self.normal = target, normal
        self.start(self.target, self.normal, count, request.rng, count * work > _THREADED_ROWS)

    def advance(self, count: int, thin: int) -> running.Record:
        kept = running.record(self.move, count, thin, "HMC")
        reported = np.stack([self.target.report(chain) for chain in kept.pop("points")])
        return {"reported": reported, **kept}

    def refit(self, window: int, points: Array, gradients: Array) -> Array:
        old: JointTarget = self.target
        parts = slices(len(points), len(self.points))
        if window < hmc.REFITS:
            heads, ws = (
                np.vstack(each)
                for each in zip(*(old.joint(points[at]) for at in parts), strict=True)
            )
            population: Any = old.population
            size = len(population)
            if population.problem.penalty.hierarchical:
                population, heads[:, :size] = population.refitted(heads[:, :size])
            few = self.rng.choice(len(ws), _CURVATURES, replace=False)
            self.target = fitted_target(old.multilevel, population, old.scale_map, heads, ws[few])
            points = np.vstack([self.target.points(heads[at], ws[at]) for at in parts])
            gradients = np.vstack([self.target.gradient(points[at]) for at in parts])
        self.normal = self.normal.matching_gradients(points, gradients)
        return points


def run(target: JointTarget, head: Normal, request: Request) -> Draws:
    """Warm up and sample."""
    try:
        return JointChains(target, head, request).sample(request, "HMC on partly centred effects")
    except np.linalg.LinAlgError:
        raise ConvergenceError(
            "HMC's warm-up found no metric for this posterior. Simplify the group terms, give "
            "their sds tighter priors, or use engine='pymc'."
        ) from None
