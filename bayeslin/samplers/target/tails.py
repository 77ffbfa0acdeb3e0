"""Recognises long tails that involve many parameters at once.

Independent proposals seldom reach one, and what they never propose no check of theirs can miss.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.problem import Problem
from bayeslin.samplers.target.normal import Normal
from bayeslin.solvers.existence.cones import heavy_cones, widest_cone

_MOST_STRETCHED = 40  # With more parameters, only a tiny stretch is ever accepted.


def scale_may_vanish(problem: Problem, near: Normal) -> bool:
    """Whether the data allow a learnt scale near 0, where its log has an exponential tail.

    `near` approximates the posterior under wide priors. If p coefficients lie at a squared distance
    Q from their prior's centre, the scale's likelihood at 0 is about (Q / p)^(p/2) e^((p - Q) / 2)
    of its peak, and below e^-14 of it once Q > 3 p + 30.
    """
    for placed in problem.penalty.hierarchical:
        index = placed.index
        offset = near.centre[index] - placed.density.centre / problem.parameters.unit[index]
        z = np.linalg.lstsq(near.root[:, index].T, offset)[0]
        if z @ z < 3 * len(index) + 30:
            return True
    return False


def cone_spans(problem: Problem, mode: Array | None) -> list[Array]:
    """Return the subspaces of theta, as orthonormal rows, in which the posterior fills a cone.

    They are those of the cone with the heaviest tail and of the widest. If that one separates all
    the rows, every other coefficient can grow with it, so the whole space takes its place.
    """
    cones = heavy_cones(problem, mode)
    if not cones:
        return []
    widest = max(cones, key=lambda cone: len(cone.basis))
    spans = [cones[0].basis, np.eye(len(problem)) if widest.complete else widest.basis]
    return spans[:1] if len(spans[0]) == len(spans[1]) else spans


def loose_spans(problem: Problem, fixed: Problem) -> list[Array]:
    """Return the span of the widest separation, if the prior lets the posterior fan out along it.

    A learnt scale grows with the coefficients, and Jeffreys' prior reaches far along the cone's
    edges. `fixed` is the problem with a normal in the place of any learnt scale.
    """
    learnt = [
        placed for placed in problem.penalty.hierarchical if not placed.density.locally_scaled
    ]
    if not (learnt or problem.penalty.joint) or len(fixed) > _MOST_STRETCHED:
        return []
    cone = widest_cone(fixed)
    return [] if cone is None else [np.eye(len(fixed)) if cone.complete else cone.basis]
