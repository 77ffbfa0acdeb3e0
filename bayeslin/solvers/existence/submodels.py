"""Names the estimates of a modelled extra that do not exist, and its improper posteriors."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import NoEstimateError, listing
from bayeslin.likelihoods.submodel import Submodel
from bayeslin.objective.problem import Problem
from bayeslin.solvers.existence.boundaries import DIVERGING_LOG

_ROUNDING_LOG = 22.0  # A spread that has shrunk by e to this power is held up only by rounding.
_LEVEL = 1e-6  # A row whose loss has a smaller second derivative on the link is far out in a tail.
_UNDETERMINED = 1e-10  # Rows with this share of a direction's sum of squares say nothing of it.
_INVOLVED = 1e-4  # A smaller part of a direction, relative to the largest, is only rounding.
_FAR = 20.0, 25.0  # Between these moves of a log or a logit, a confining loss rises by 5 a row.
_NO_RISE = 0.1


class SpreadCollapseError(NoEstimateError):
    """A spread runs to 0 against a proper prior. The posterior is then a funnel beyond sampling."""


def refuse_diverging(problem: Problem, theta: Array, converged: bool) -> None:
    """Refuse a point at which a modelled extra is running to an end of its range in some rows.

    A steep but finite slope also takes a few rows far out. Then the other rows determine it.
    """
    parameters = problem.parameters
    for submodel in problem.likelihood.submodels:
        span = parameters.spans[submodel.name]
        flat, moved = problem.penalty.flat[span], (theta - problem.start)[span]
        sums = partial(_sums, submodel, parameters.unit[span], moved)
        gram, near_gram, (falling, rising, vanished) = problem.rows.fold(sums)
        _require_full_rank(problem, submodel, gram, flat)
        if not (falling or rising):
            continue
        shares, axes = linalg.eigh(near_gram, gram + _UNDETERMINED * np.diag(~flat))
        loose = axes[:, shares < _UNDETERMINED]
        stuck = not submodel.is_share and (not converged or (vanished and loose.size))
        if stuck or (loose.size and (not converged or _is_level(problem, theta, span, loose))):
            course = loose @ (loose.T @ gram @ moved) if loose.size else moved
            raise _diverging(problem, submodel, course, falling, rising)


def _sums(submodel: Submodel, unit: Array, moved: Array, block: Rows) -> tuple[Array, Array, Array]:
    """Return Z'Z in theta, the same over the rows that stayed near, and the others' counts."""
    Z = submodel.design(block.y).dense() * unit
    change = Z @ moved
    near = Z[np.abs(change) < DIVERGING_LOG]
    far = change <= -DIVERGING_LOG, change >= DIVERGING_LOG, np.abs(change) > _ROUNDING_LOG
    return Z.T @ Z, near.T @ near, np.sum(far, axis=1)


def _is_level(problem: Problem, theta: Array, span: slice, axes: Array) -> bool:
    """Whether the objective has no curvature in some direction that these axes span."""
    hessian = problem.expand(theta).hessian[span, span]
    return not np.abs(np.linalg.eigvalsh(axes.T @ hessian @ axes)).min() > _LEVEL


def _require_full_rank(problem: Problem, submodel: Submodel, gram: Array, flat: Array) -> None:
    squares, axes = np.linalg.eigh(gram[np.ix_(flat, flat)])
    if flat.any() and squares[0] < _UNDETERMINED * len(problem.rows):
        direction = np.zeros(len(flat))
        direction[flat] = axes[:, 0]
        raise NoEstimateError(
            f"The estimate is not unique: the columns {_involved(problem, submodel, direction)} "
            "are constant or collinear. Drop one, or use the default prior for map() and sample()."
        )


def _involved(problem: Problem, submodel: Submodel, direction: Array) -> str:
    """List the terms that take part in a direction of theta. The intercept counts only alone."""
    span = problem.parameters.spans[submodel.name]
    names, size = problem.parameters.names[span], np.abs(direction)
    involved = np.flatnonzero(size > _INVOLVED * size.max())
    slopes = involved[involved >= submodel.has_intercept]
    return listing(names[at] for at in (slopes if len(slopes) else involved))


def _diverging(
    problem: Problem, submodel: Submodel, course: Array, falling: int, rising: int
) -> NoEstimateError:
    name, lowest = submodel.modelled.name, submodel.modelled.lowest
    top = f"nears {lowest + 1:g}" if submodel.is_share else "grows"
    moves = {f"falls to {lowest:g}": falling, top: rising}
    what = " and ".join(f"{move} in {count:,} row(s)" for move, count in moves.items() if count)
    cause = "the columns fit those rows exactly"
    if name == "zero_share":
        cause = "those rows are all zeros, or have no more zeros than the rest of the model expects"
    elif not submodel.modelled.is_scale:
        cause += ", or they vary no more than the family's limiting case allows"
    flat = problem.penalty.flat[problem.parameters.spans[submodel.name]].any()
    # Rows that are fitted exactly gain without limit, which no weak prior can outweigh.
    shrinks = bool(falling) and (submodel.modelled.is_scale or name == "sigma")
    by_prior = ", or use the default prior for map() and sample()" if flat and not shrinks else ""
    return (NoEstimateError if flat else SpreadCollapseError)(
        f"No finite estimate exists for {_involved(problem, submodel, course)}: the fit keeps "
        f"improving as '{name}' {what}, as when {cause}. Merge levels or simplify the formula for "
        f"'{name}'{by_prior}."
    )


def require_confined(problem: Problem) -> None:
    """Refuse a flat prior on a coefficient along which the likelihood levels off.

    That happens as an inflated share or a dispersion falls to 0, and as nu grows.
    """
    parameters = problem.parameters
    for submodel in problem.likelihood.submodels:
        span = parameters.spans[submodel.name]
        if not len(flat := np.flatnonzero(problem.penalty.flat[span])):
            continue
        # Each axis moves one column as it was given, and no row by more than 1.
        axes = submodel.from_given(np.eye(submodel.size)[flat])
        larger: Callable[[Array, Array], Array] = np.maximum
        axes /= problem.rows.fold(partial(_largest_moves, submodel, axes), larger)[:, None]
        points = np.tile(problem.start, (2, 2, len(flat), 1))
        distances = np.outer(_FAR, [-1, 1])[..., None, None]
        points[..., span] += distances * axes / parameters.unit[span]
        near, far = problem.loss(points.reshape(-1, len(problem))).reshape(2, 2, -1)
        if len(level := flat[(np.isfinite(near) & (far < near + _NO_RISE)).any(axis=0)]):
            names = [parameters.names[span][at] for at in level]
            raise NoEstimateError(
                f"The posterior is improper: the likelihood levels off far out along "
                f"{listing(names)}, where the prior is flat. Use the default prior, or add "
                f"prior_on={{'{names[0]}': 'gaussian'}}."
            )


def _largest_moves(submodel: Submodel, axes: Array, block: Rows) -> Array:
    return np.abs(submodel.design(block.y).matvec(axes)).max(axis=-1, initial=1e-300)
