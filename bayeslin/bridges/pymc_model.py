"""Compiles a problem into an ordinary PyMC model. Importing this loads PyMC."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from pymc.pytensorf import floatX
from scipy.special import logit

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Extra, Likelihood
from bayeslin.likelihoods.information import trials
from bayeslin.limits import require_memory
from bayeslin.objective.basis import MixedColumns
from bayeslin.objective.firth import FirthProblem, term_designs
from bayeslin.objective.layout import Layout
from bayeslin.objective.penalty import Placement
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton.jeffreys import require_information

_RESERVED = ("chain", "draw", "sample", "values", "")


class Scaled(Transform):
    """Lets PyMC move a variable in its typical units, so that its jitter of ±1 cannot overflow."""

    name = "scaled"
    ndim_supp = 0

    def __init__(self, unit: Array) -> None:
        self.unit = floatX(np.asarray(unit))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value / self.unit

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value * self.unit

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(value) + np.log(self.unit)


class Compiled:
    """A problem as a PyMC model, and the maps between their parameters.

    Attributes
    ----------
    model
        The model. Its joint density is the problem's prior × likelihood, with every constant.
    values
        The problem's vector of values, as a function of the model's variables.
    """

    def __init__(self, problem: Problem, response: str = "y") -> None:
        if problem.groupings:
            raise SpecError("The PyMC model takes no group terms or smooths. Use sample().")
        rows = problem.rows.collect("A PyMC model")
        parameters, columns = problem.parameters, problem.parameters.columns
        require_memory(
            16 * len(rows) * len(columns.terms), "PyMC's dense design", "Use the other engines."
        )
        self._problem, layout = problem, Layout.of(parameters)
        self._unconstrain: dict[str, Callable[[Array], Array]] = {}
        self._declared: dict[str, Tensor] = {}
        coords = {**layout.coords, "row": np.arange(len(rows)), "column": columns.terms}

        with pm.Model(coords=coords, model=None) as self.model:
            # Extras come first, since a prior on the coefficients can scale with one.
            placements = problem.penalty.placements
            on_coefs = [placed for placed in placements if placed.index[0] < parameters.coefs.stop]
            for placed in sorted(placements, key=lambda placed: placed in on_coefs):
                self._declared[placed.name] = self._declare(placed)
            self._declared |= self._recovered()
            self.values, coef = self._assemble(placements), self._assemble(on_coefs)
            if not parameters.free.all():
                coef = pt.set_subtensor(pt.zeros(parameters.free.size)[parameters.positions], coef)
            coef = coef.reshape(parameters.free.shape) if parameters.free.ndim > 1 else coef
            extras = {extra.name: self._extra(extra) for extra in problem.likelihood.extras}
            self._report(coef, extras, layout)

            design = (
                "X_centred" if columns.shift.any() or isinstance(columns, MixedColumns) else "X"
            )
            X = pm.Data(design, rows.design.dense(), dims=("row", "column"))
            eta = pt.dot(X, coef.T).T
            if rows.offset is not None:
                eta = eta + pm.Data("offset", rows.offset, dims="row")
            extras |= {name: np.float64(at) for name, at in problem.likelihood.fixed.items()}
            _observe(problem.likelihood, self._fresh(response, "_observed"), eta, rows.y, extras)
            if isinstance(problem, FirthProblem):
                pm.Potential(self._fresh("jeffreys"), _log_jeffreys(problem, rows, eta))

    def point(self, values: Array) -> dict[str, Array]:
        """Return PyMC's own unbounded coordinates at the given values."""
        return {
            name: np.asarray(unconstrain(values)) for name, unconstrain in self._unconstrain.items()
        }

    def _fresh(self, name: str, suffix: str = "_") -> str:
        """Return a name that PyMC and ArviZ allow and that the model has not used."""
        name = name.replace("/", "_").replace(":", "_")
        taken = {*self.model.named_vars, *self.model.coords, *_RESERVED}
        while name in taken:
            name += suffix
        return name

    def _assemble(self, placements: Sequence[Placement]) -> Tensor:
        """Join the placements' variables into one vector, in the order of theta."""
        if not placements:
            return pt.zeros(0)
        joined = pt.concatenate([pt.atleast_1d(self._declared[p.name]) for p in placements])
        order = np.argsort(np.concatenate([placed.index for placed in placements]))
        return joined if (np.diff(order) > 0).all() else joined[order]

    def _recovered(self) -> dict[str, Tensor]:
        """Return the entries of each placement that leans, from the declared combinations."""
        penalty, found = self._problem.penalty, {}
        recovery = penalty.recovery()
        for placed in penalty.leaning:
            weights = np.array([recovery[at] for at in placed.index])
            needed = [other for other in penalty.placements if weights[:, other.index].any()]
            entries = np.sort(np.concatenate([other.index for other in needed]))
            found[placed.name] = pt.dot(weights[:, entries], self._assemble(needed))
        return found

    def _extra(self, extra: Extra) -> Tensor:
        """Return an extra, whose parts may have been declared apart."""
        if extra.name in self._declared:
            return self._declared[extra.name]
        span, placements = (
            self._problem.parameters.spans[extra.name],
            self._problem.penalty.placements,
        )
        return self._assemble([p for p in placements if span.start <= p.index[0] < span.stop])

    def _declare(self, placed: Placement) -> Tensor:
        parameters, index, name = self._problem.parameters, placed.index, self._fresh(placed.name)
        extra = next((extra for extra in parameters.extras if extra.name == placed.name), None)
        if extra and extra.support == "ordered":
            return self._declare_ordered(placed)
        if extra and extra.support == "share":
            share = pm.Uniform(name, extra.lowest, extra.lowest + 1)
            self._track(lambda values: logit(values[placed.index[0]] - extra.lowest))
            return share

        density, options = placed.density, dict[str, Any]()
        own: int | slice = slice(None)
        if len(index) == 1 and (index[0] >= parameters.coefs.stop or name == INTERCEPT):
            density, own = density.single(), 0
        elif index[0] >= parameters.coefs.stop:
            options["shape"] = len(index)
        else:
            options["dims"] = f"{name}_term"
            self.model.add_coord(options["dims"], _labels(self._problem, index))
        if name == INTERCEPT and (parameters.columns.shift.any() or placed.leans_on is not None):
            name += "_centred"
        stretch = self._declared[density.scaled_by] if density.scaled_by else 1
        if density.hyperprior:  # Non-centred: NUTS cannot enter the funnel of a shrinking scale.
            stretch = density.pymc_stretch(name, stretch, **options)
            raw = density.pymc(
                f"{name}_raw", placed.positive, 1, **options, **_in(density.width, placed)
            )
            stretched = density.centre + (raw - density.centre) * stretch
            return pm.Deterministic(name, stretched, **options)
        unit = parameters.unit[index[own]]
        variable = density.pymc(name, placed.positive, stretch, **options, **_in(unit, placed))
        if placed.positive:
            self._track(lambda values: density.power * np.log(placed.covered(values)[own]))
        else:
            self._track(lambda values: placed.covered(values)[own] / unit)
        return variable

    def _declare_ordered(self, placed: Placement) -> Tensor:
        """Declare the lowest threshold and the gaps above it, a map with unit Jacobian."""
        index = placed.index
        thresholds = pt.atleast_1d(pm.Flat(f"{placed.name}_lowest"))
        self._track(lambda values: values[index[0]])
        if len(index) > 1:
            gaps = pm.HalfFlat(f"{placed.name}_gaps", shape=len(index) - 1)
            self._track(lambda values: np.log(np.diff(values[index])))
            thresholds = pt.cumsum(pt.concatenate([thresholds, gaps]))
        if placed.density.proper:
            with pm.Model(model=None):
                prior = placed.density.pymc(placed.name, False, 1, shape=len(index))
            pm.Potential(f"{placed.name}_prior", pm.logp(prior, thresholds).sum())
        return thresholds

    def _track(self, unconstrain: Callable[[Array], Array]) -> None:
        """Record how the variable that was just declared follows from the values."""
        self._unconstrain[self.model.value_vars[-1].name] = unconstrain

    def _report(self, coef: Tensor, extras: dict[str, Tensor], layout: Layout) -> None:
        """Add `coef`, and any thresholds, for the columns as the user gave them."""
        likelihood, columns = self._problem.likelihood, self._problem.parameters.columns
        if isinstance(columns, MixedColumns):
            coef = pt.dot(coef, columns.basis.toarray().T)
        if columns.intercept:
            coef = pt.inc_subtensor(coef[..., 0], -pt.dot(coef, columns.shift))
        level = coef[..., 0] if columns.intercept else 0
        if columns.intercept and not likelihood.has_intercept:
            coef = coef[..., 1:]
        if likelihood.predictor_shape:
            reference = likelihood.reference_class
            others = np.delete(np.arange(len(likelihood.fitted_classes)), reference)
            coef = (coef - coef[reference])[others].T
        pm.Deterministic("coef", coef, dims=layout.dims["coef"])
        for extra in likelihood.extras:
            if extra.support == "ordered":
                pm.Deterministic(
                    extra.name, extras[extra.name] - level, dims=layout.dims[extra.name]
                )


def _in(unit: Array, placed: Placement) -> dict[str, Any]:
    """Return the option that moves a variable in this unit. A positive one moves in logs anyway."""
    return {} if placed.positive else {"default_transform": Scaled(unit)}


def _labels(problem: Problem, index: Array) -> list[str]:
    parameters, classes = problem.parameters, problem.likelihood.fitted_classes
    if not problem.likelihood.predictor_shape:
        return [parameters.names[at] for at in index]
    predictor = parameters.positions // parameters.free.shape[-1]
    return [f"{parameters.names[at]}, {classes[predictor[at]]}" for at in index]


def _log_jeffreys(problem: FirthProblem, rows: Rows, eta: Tensor) -> Tensor:
    """Return half the log determinant of the information, which is formed in theta's units."""
    require_information(problem)
    parameters, information = problem.parameters, problem.likelihood.information()
    D = term_designs(parameters, information.contrasts, rows.design.dense()) * parameters.unit
    weights = (information.pymc_weights(pt.atleast_2d(eta)) * trials(rows.y)).ravel()
    level = weights.sum()  # Taken out of every row, so that the determinant cannot overflow.
    log_det = pt.log(pt.abs(pt.linalg.det(pt.dot(D.T * (weights / level), D))))
    return (log_det + len(problem) * pt.log(level)) / 2 - np.log(parameters.unit).sum()


def _observe(
    likelihood: Likelihood, name: str, eta: Tensor, y: Observed, extras: dict[str, Any]
) -> None:
    """Add the likelihood: PyMC's own distribution if one will do, else a custom one in logs."""
    if not (likelihood.independent_rows and likelihood.is_density):
        pm.Potential(name, -likelihood.pymc_loss(eta, y, extras))
        return
    observed = y["y"].astype(int) if likelihood.discrete else y["y"]
    native = likelihood.pymc_distribution(eta, y, extras) if y.weights is None else None
    if native:
        native[0](name, **native[1], observed=observed, dims="row")
        return
    # All rows are one draw, so that the parameters reach the functions below unbroadcast.
    arguments = [pt.as_tensor(argument) for argument in (eta, *extras.values())]
    shapes = [
        "(k,n)" if eta.ndim == 2 else "(n)",
        *("(c)" if a.ndim else "()" for a in arguments[1:]),
    ]
    pm.CustomDist(
        name,
        *arguments,
        logp=partial(_log_density, likelihood, y, tuple(extras)),
        random=partial(_simulate, likelihood, y, tuple(extras)),
        signature=f"{','.join(shapes)}->(n)",
        dtype="int64" if likelihood.discrete else "float64",
        observed=observed,
        dims="row",
    )


def _log_density(
    likelihood: Likelihood,
    y: Observed,
    names: tuple[str, ...],
    value: Tensor,
    eta: Tensor,
    *extras: Tensor,
) -> Tensor:
    return y.weigh(
        likelihood.pymc_log_density(value, eta, y, dict(zip(names, extras, strict=True)))
    )


def _simulate(
    likelihood: Likelihood,
    y: Observed,
    names: tuple[str, ...],
    eta: Array,
    *extras: Array,
    rng: Any,
    size: Any,
) -> Array:
    return likelihood.simulate(rng, eta, y, dict(zip(names, extras, strict=True)))
