"""The regularisation path: the MAP at falling strengths of the penalty."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import solvers
from bayeslin._utils.arguments import check_count
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.objective.labels import Labels
from bayeslin.objective.layout import Layout
from bayeslin.plots import canvas
from bayeslin.priors import GaussGamma, Uniform
from bayeslin.solvers.gaussian.reduction import reduced
from bayeslin.spec import Spec
from bayeslin.tuning.choose import as_ridge
from bayeslin.tuning.lambda_grid import LambdaGrid, next_start

_ROWS_SHOWN = 12
_TERMS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Certified MAPs along a grid of lam, strongest first.

    Attributes
    ----------
    coef, extras
        One row a lam: the coefficients in the data's units, and the other estimated parameters.
    held
        The free scale, by name, at the value where the path holds it.
    notes
        What the user should know about the path.

    Examples
    --------
    >>> crime = bl.datasets.load("statecrime")
    >>> prior = {"name": "laplace", "lam": 1}
    >>> model = bl.Model("murder ~ poverty + single", crime, prior=prior)
    >>> path = model.path(n=3)
    >>> (path.coef["single"] != 0).tolist()
    [False, True, True]
    """

    coef: pd.DataFrame
    extras: pd.DataFrame
    held: Mapping[str, float]
    notes: tuple[str, ...] = ()
    _label: Callable[[object], str] = str

    @property
    def lams(self) -> Array:
        """The strengths of the penalty."""
        return self.coef.index.to_numpy()

    @property
    def _slopes(self) -> pd.DataFrame:
        """The coefficients but the intercepts, in the order in which they leave zero."""
        terms = self.coef.columns.str.partition("[").get_level_values(0)
        slopes = self.coef.loc[:, terms != INTERCEPT]
        return slopes.iloc[:, np.argsort((slopes == 0).sum().to_numpy(), kind="stable")]

    def __repr__(self) -> str:
        slopes = self._slopes
        shown = np.unique(np.linspace(0, len(slopes) - 1, _ROWS_SHOWN).round().astype(int))
        table = slopes.iloc[shown, :_TERMS_SHOWN].rename(index="{:.4g}".format, columns=self._label)
        table.insert(0, "(non-zero)", (slopes.iloc[shown] != 0).sum(axis=1).to_numpy())
        heading = f"Path of {slopes.shape[1]:,} coefficients over {len(slopes):,} values of lam"
        held = (f"{name} is held at {value:.4g}." for name, value in self.held.items())
        text = table.to_string(float_format="{:.4g}".format)
        return "\n\n".join(filter(None, [heading, text, "\n".join([*held, *self.notes])]))

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient against lam, naming the first to leave zero.

        Parameters
        ----------
        ax
            The axes to draw on: by default new ones.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> crime = bl.datasets.load("statecrime")
        >>> prior = {"name": "laplace", "lam": 1}
        >>> model = bl.Model("murder ~ poverty + single", crime, prior=prior)
        >>> model.path().plot().get_ylabel()
        'coefficient'
        """
        ax = canvas.prepare(ax, "The coefficients as the penalty grows", "lam", "coefficient")
        ax.set_xscale("log")
        slopes, handles = self._slopes.rename(columns=self._label), {}
        named, others = slopes.iloc[:, :_TERMS_SHOWN], slopes.iloc[:, _TERMS_SHOWN:]
        ax.plot(self.lams, others.loc[:, others.any()].to_numpy(), color="0.8", linewidth=0.8)
        for place, (name, coef) in enumerate(named.items()):
            (handles[name],) = ax.plot(
                self.lams, coef.to_numpy(), **canvas.line(canvas.other(place))
            )
        canvas.legend(ax, handles)
        return ax


def trace(
    prepared: Prepared, spec: Spec, lams: Any, n: int, encoder: Encoder | None = None
) -> Path:
    """Solve the model at each lam of its main prior, each from the solution before."""
    with computing():
        lam_grid, held, lam_unit = _grid_for_path(prepared, spec)
        if lams is None:
            grid = np.geomspace(*lam_grid.span, check_count("n", n)) * lam_unit
        else:
            grid = _checked(lams)
        thetas, notes = _walk(lam_grid, grid / lam_unit)
        parameters = lam_grid.base.parameters
        reported = parameters.report(parameters.values(thetas))
    layout = Layout.of(parameters)
    table = pd.DataFrame(reported, pd.Index(grid[: len(thetas)], name="lam"), layout.labels)
    width = layout.split(reported[0])["coef"].size
    return Path(table.iloc[:, :width], table.iloc[:, width:], held, notes, Labels(encoder, layout))


def _grid_for_path(prepared: Prepared, spec: Spec) -> tuple[LambdaGrid, dict[str, float], float]:
    """Return the grid, the scale to report as held, and the unit of the grid's lam."""
    conjugate = isinstance(spec.prior, GaussGamma)
    lam_grid = LambdaGrid.of(prepared, partial(as_ridge if conjugate else _main_at, spec))
    if lam_grid.scale_name is None:
        return lam_grid, {}, 1.0
    if lam_grid.power:  # The textbook path, at a scale of 1, is solved at one that suits the data.
        return (
            lam_grid,
            {} if conjugate else {lam_grid.scale_name: 1.0},
            lam_grid.scale**lam_grid.power,
        )
    if conjugate:
        raise SpecError("A gauss-gamma path takes no other proper prior on a coefficient.")
    if len(prepared.rows) > 2 * len(lam_grid.base):
        with suppress(NoEstimateError):
            problem = assemble(prepared, Uniform(), {})
            values = problem.parameters.values(solvers.solve(problem).theta)
            lam_grid = lam_grid.holding(
                float(values[problem.parameters.scale_position]) or lam_grid.scale
            )
    return lam_grid, {str(lam_grid.scale_name): lam_grid.scale}, 1.0


def _main_at(spec: Spec, lam: float) -> Spec:
    return replace(spec, prior=spec.prior.with_lam(lam))


def _checked(lams: Any) -> Array:
    try:
        grid = np.unique(np.asarray(lams, float))[::-1]
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not (len(grid) and np.isfinite(grid).all() and grid[-1] > 0):
        raise SpecError(f"'lams' must be finite numbers above 0, not {lams!r}. mle() is lam = 0.")
    return grid


def _walk(lam_grid: LambdaGrid, lams: Array) -> tuple[Array, tuple[str, ...]]:
    """Return the solutions up to the first lam that has none, and why it has none."""
    rows, thetas = reduced(lam_grid.base).rows, list[Array]()
    for lam in lams:
        try:
            start = next_start(thetas, list(lams))
            thetas.append(solvers.solve(lam_grid.at(lam).on(rows), start=start).theta)
        except (NoEstimateError, ConvergenceError) as error:
            if not thetas:
                raise
            return np.array(thetas), (f"The path ends early. At the next lam: {error}",)
    return np.array(thetas), ()
