"""The objective, the loss and the penalty on a grid over two parameters."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import SpecError
from bayeslin.fitting.stages import Stage
from bayeslin.objective.labels import Labels
from bayeslin.objective.problem import Problem
from bayeslin.objective.reported import values_at
from bayeslin.plots import objectives
from bayeslin.plots.objectives import Layer
from bayeslin.results.trace import Trace
from bayeslin.solvers.profiles import Profile, Surface

_SIDE, _PENALTY_SIDE = 41, 201  # Points along an axis. A penalty is cheap, and may have corners.
_COARSE_SIDE, _MANY_ROWS = 21, 200  # So many rows make each point dear, and the contours round.
_MOST_PARAMETERS, _MOST_ROWS = 30, 20_000  # Each point of the grid is two minimisations.
_MOST_KINKED_ROWS = 2_000  # A piecewise-linear loss takes some ten times the passes.
_REACH = 2.5  # Standard errors that are shown about the estimates.
_LONGEST_STEP = 4.0  # Times the first. A path that diverges is drawn until its steps are longer.
_MARGIN = 0.2  # Of the range that the marked points span.
_REACH_IN_UNITS = 3.0  # The most of the standard errors, in typical sizes, where there is no MAP.


def penalty(problem: Problem, theta: Array) -> Array:
    """Return the penalty at a batch of points, with inf beyond the bounds that a prior states."""
    if problem.penalty.joint:
        return problem.objective(theta) - problem.loss(theta)
    value = problem.penalty.value(problem.parameters.values(theta))
    return np.where(problem.box.excludes(theta).any(axis=-1), np.inf, value)


def choose(labels: Labels, x: str | None, y: str | None) -> list[int]:
    """Return the entries that are named, with the first slopes for any that are not."""
    layout, names = labels.layout, labels.layout.labels
    if len(names) < 2:
        raise SpecError("The plot needs two parameters. For one, call the objective on a grid.")
    named = [
        None if at is None else names.index(check_choice("term", labels.key(at), names))
        for at in (x, y)
    ]
    if x is not None and named[0] == named[1]:
        raise SpecError(f"'x' and 'y' must be two parameters, and both are '{x}'.")
    spare = [at for at in range(len(names)) if at not in named]
    spare.sort(key=lambda at: (not layout.coefficients[at], names[at].startswith(INTERCEPT)))
    chosen = iter(sorted(spare[: named.count(None)]))
    return [next(chosen) if at is None else at for at in named]


def draw(
    stage: Stage,
    entries: list[int],
    names: list[str],
    estimates: Mapping[str, Array],
    trace: Trace | None,
    ax: Any,
) -> Any:
    """Draw the contours over two entries, with the estimates that exist and any path."""
    problem = stage.problem
    marks = {name: point[entries] for name, point in estimates.items()}
    path = None
    if trace is not None:
        path = trace.weights.to_numpy()[:, entries]
        if trace.diverged:
            lengths = np.linalg.norm(np.diff(path, axis=0), axis=1)
            path = path[: 1 + np.count_nonzero(lengths <= _LONGEST_STEP * lengths[:1])]
    with computing():
        centre = _theta(problem, estimates.get("MAP"))
        whole = Profile(Surface.of(problem, centre), entries)
        shown = [*marks.values(), *_penalty_centre(stage, entries)]
        shown += [] if path is None else list(path)
        ends = _window(whole, np.array(shown).reshape(-1, 2), marks)
        mode = marks.get("MAP")
        side = _COARSE_SIDE if _rows_a_pass(problem) > _MANY_ROWS else _SIDE
        layers = {"objective": _layer(whole.minima, ends, side, mode)}
        if problem.penalty.proper:
            loss = Profile(Surface.of(problem.unpenalised, centre), entries)
            layers["loss"] = _layer(loss.minima, ends, side, mode)
            side = side if problem.penalty.joint else _PENALTY_SIDE
            layers["penalty"] = _layer(
                lambda at: penalty(problem, whole.section(at)), ends, side, mode
            )
    paths = (
        {} if path is None else {"trace, diverging" if trace and trace.diverged else "trace": path}
    )
    return objectives.contours(layers, marks, paths, names, stage.info.heading, ax)


def require_drawable(problem: Problem) -> None:
    """Refuse a problem that has no contours, or whose grid would take minutes."""
    if problem.penalty.selected.any():
        raise SpecError("The 'l0' penalty is level except on the axes, so it has no contours.")
    most = _MOST_KINKED_ROWS if problem.likelihood.piecewise_linear else _MOST_ROWS
    if len(problem) > _MOST_PARAMETERS or _rows_a_pass(problem) > most:
        raise SpecError(
            f"The plot takes up to {_MOST_PARAMETERS} parameters and, unless the noise is "
            f"Gaussian, {most:,} rows of this loss. Draw a smaller model, or a sample of the rows."
        )


def _rows_a_pass(problem: Problem) -> int:
    """Return the rows that each value costs. Gaussian noise needs only their cross products."""
    return 0 if problem.likelihood.quadratic else len(problem.rows)


def _theta(problem: Problem, reported: Array | None) -> Array:
    """Return theta at an estimate, or the model with no features if there is no finite one."""
    if reported is None:
        return problem.start
    theta = problem.box.clip(problem.parameters.theta(values_at(problem, reported[None])[0]))
    return theta if np.isfinite(theta).all() else problem.start


def _penalty_centre(stage: Stage, entries: list[int]) -> list[Array]:
    """Return the point that a prior with a number pulls both entries to, if there is one."""
    problem, parameters = stage.problem, stage.problem.parameters
    involved = parameters.report(np.eye(len(problem)))[:, entries].any(axis=1)
    if (
        stage.info.spec.prior.weak
        or (problem.penalty.flat | ~parameters.coefficients)[involved].any()
    ):
        return []
    return [parameters.report(problem.penalty.centre)[entries]]


def _window(profile: Profile, shown: Array, marks: Mapping[str, Array]) -> Array:
    """Return the lower and the upper corner of a view that holds some points."""
    parameters, entries = profile.surface.parameters, profile.entries
    middle = parameters.report(parameters.values(profile.surface.centre))[entries]
    reach = _REACH * profile.spread
    if "MAP" not in marks:
        typical = np.abs(parameters.report(np.diag(parameters.unit))[:, entries]).max(axis=0)
        reach = np.minimum(reach, _REACH_IN_UNITS * typical)
    shown = np.vstack([shown, middle])
    centres = np.array([middle, *marks.values()])
    margin = _MARGIN * np.ptp(shown, axis=0)
    low = np.minimum(shown.min(axis=0) - margin, centres.min(axis=0) - reach)
    high = np.maximum(shown.max(axis=0) + margin, centres.max(axis=0) + reach)
    return np.array([low, high])


def _layer(function: Callable[[Array], Array], ends: Array, side: int, mode: Array | None) -> Layer:
    """Evaluate a function of (points, 2) targets on a grid, and at the MAP."""
    x, y = np.linspace(ends[0], ends[1], side).T
    for axis, at in zip((x, y), () if mode is None else mode, strict=False):
        axis[np.abs(axis - at).argmin()] = at  # The MAP may lie on a kink or on a bound.
    targets = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    values = function(targets if mode is None else np.vstack([targets, mode]))
    heights = np.ma.masked_invalid(values[: len(targets)].reshape(side, side))
    return Layer(x, y, heights, np.nan if mode is None else float(values[-1]))
