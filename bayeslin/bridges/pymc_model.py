"""Compiles a problem into an ordinary PyMC model. Importing this loads PyMC.

The model's free variables are exactly the arrays of `idata`, in the data's units. So our draws can
drive it, its draws can come back, and `pm.do` on any of them reaches the response.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import linalg

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.bridges.graphs import constant, interpreted, times
from bayeslin.bridges.joint_prior import JointPrior
from bayeslin.bridges.pymc_data import DataNames, fitted_rows
from bayeslin.bridges.pymc_groups import GroupVariables, group_predictor
from bayeslin.bridges.pymc_response import observe
from bayeslin.data.design.rows import Rows
from bayeslin.likelihoods.information import trials
from bayeslin.limits import require_memory
from bayeslin.objective.basis import unmixed
from bayeslin.objective.firth import FirthProblem, term_designs
from bayeslin.objective.layout import allowed
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.penalty import Placement
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton.jeffreys import require_information

_SQUARE_MATRICES = 6  # Of the parameters, that are held at once while the model is built.
_RIDGE = 1e-8  # In theta's units. It keeps the axes finite where the columns are collinear.


class Compiled:
    """A problem as a PyMC model, and the maps between their parameters.

    Parameters
    ----------
    problem, response
        The problem, and what the user calls its response.
    copies
        Whether the weights count copies of rows, of which a pointwise log likelihood is one's.
    plain
        Whether PyMC moves the coefficients in the data's units, as in a model written by hand.
    roots
        Each factor's Λ, to hold it there. The free variable is then b in u = Λ b.

    Attributes
    ----------
    model
        The model. Its joint density is the problem's prior × likelihood, with every constant.
    """

    def __init__(
        self,
        problem: Problem,
        response: str | None = "y",
        *,
        copies: bool = False,
        plain: bool = False,
        roots: Sequence[Array] | None = None,
    ) -> None:
        self._problem, self._plain, layout = problem, plain, problem.layout
        self._rows = problem.rows.collect("A PyMC model")
        require_memory(
            8 * _SQUARE_MATRICES * len(problem) ** 2,
            f"A PyMC model of {len(problem):,} parameters",
            "Use the other engines.",
        )
        names, rows = DataNames.of(problem, response, copies), fitted_rows(problem, copies)
        given, columns = unmixed(rows, problem.parameters.columns)
        features = given.design.shifted(columns.shift).matrix[:, int(columns.intercept) :]
        arrays = names.arrays(features, rows.offset, rows.y, fitted=True)
        coords = {**layout.coords, "row": np.arange(len(rows))}
        coords |= {f"column_{g.name}": g.terms for g in problem.groupings if not g.is_basis}
        self._variables: dict[str, Tensor] = {}
        self._joint: dict[str, JointPrior] = {}

        with pm.Model(coords=coords, model=None) as self.model:
            data = {
                key: pm.Data(names.name(key), values, dims=dims or None)
                for key, (values, dims) in arrays.items()
            }
            for name in self._owned:
                self._declare(name)
            eta = pt.dot(data["X"], self._variables["coef"])
            likelihood = problem.likelihood
            extras = {extra.name: self._variables[extra.name] for extra in likelihood.extras}
            linked = {
                name: pt.dot(data[f"X_{name}"], extras.pop(submodel.name))
                for submodel in likelihood.submodels
                for name in [submodel.modelled.name]
            }
            priors = problem.priors if isinstance(problem, MultilevelProblem) else ()
            for prior, root in zip_longest(priors, roots or ()):
                Z, level = data[f"Z_{prior.name}"], data.get(f"index_{prior.name}")
                part = group_predictor(prior, self._declare_group(prior, root), Z, level)
                if prior.grouping.extra:
                    linked[prior.grouping.extra] += part[:, 0]
                else:
                    eta += part if eta.ndim == 2 else part[:, 0]
            if likelihood.predictor_shape:  # The reference class's predictor is 0.
                at, zero = likelihood.reference_class, pt.zeros((1, eta.shape[0]))
                eta = pt.concatenate([eta.T[:at], zero, eta.T[at:]])
            if "offset" in data:
                eta += data["offset"]
            for submodel in likelihood.submodels:
                name = submodel.modelled.name
                extras[name] = submodel.pymc_inverse_link(linked[name])
            extras |= {name: np.float64(at) for name, at in likelihood.fixed.items()}
            observe(names, eta, extras, data, rows.y, copies)
            if isinstance(problem, FirthProblem):
                pm.Potential(names.name("jeffreys"), _log_jeffreys(problem, rows, eta))

    @property
    def reported(self) -> Tensor:
        """The reported vector, as a function of the model's variables."""
        arrays = (self._variables[name] for name in self._problem.layout.dims)
        return pt.concatenate([pt.atleast_1d(array.T).ravel() for array in arrays])

    @property
    def values(self) -> Tensor:
        """The problem's vector of values, as a function of the model's value variables."""
        parts = []
        for name in self._owned:
            variable = self._variables[name]
            if joint := self._joint.get(name):
                variable = joint.covered(self.model.rvs_to_values[variable], *variable.owner.inputs)
            parts.append(pt.atleast_1d(variable))
        return times(self._from_covered, pt.concatenate(parts))

    def point(self, values: Array) -> dict[str, Array]:
        """Return PyMC's own unbounded coordinates at the given values."""
        names = (self.model.rvs_to_values[self._variables[name]].name for name in self._owned)
        return dict(zip(names, self._coordinates(self._covered(values)), strict=True))

    @cached_property
    def _coordinates(self) -> Callable[[Array], list[Array]]:
        covered, outputs = pt.vector(), []
        reported, spans = times(self._to_reported, covered), self._problem.layout.spans
        for name, own in self._owned.items():
            variable = self._variables[name]
            if joint := self._joint.get(name):
                parents = [reported[spans[parent]] for parent in joint.parents]
                outputs.append(joint.coordinates(covered[own], parents))
                continue
            value, transform = covered[own.start], self.model.rvs_to_transforms[variable]
            outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
        return interpreted([covered], outputs)

    @cached_property
    def _owned(self) -> dict[str, slice]:
        """The part of theta behind each reported array."""
        parameters = self._problem.parameters
        return {"coef": parameters.coefs, **parameters.spans}

    def _covered(self, values: Array) -> Array:
        """Return the quantities that the priors are on."""
        covered = values.copy()
        for placed in self._problem.penalty.leaning:
            covered[placed.index] = placed.covered(values)
        return covered

    @cached_property
    def _from_covered(self) -> Array:
        """The matrix that undoes `_covered`."""
        matrix = np.eye(len(self._problem))
        for at, weights in self._problem.penalty.recovery().items():
            matrix[at] = weights
        return matrix

    @cached_property
    def _to_reported(self) -> Array:
        """The matrix from the covered quantities to the reported vector."""
        return self._problem.parameters.report(self._from_covered.T).T

    def _declare(self, name: str) -> Tensor:
        """Declare a reported array, after any that its prior depends on."""
        if name in self._variables:
            return self._variables[name]
        problem, own, layout = self._problem, self._owned[name], self._problem.layout
        placements = [p for p in problem.penalty.placements if own.start <= p.index[0] < own.stop]
        dims, label = layout.dims[name], allowed(name)
        if not placements:
            variable = pm.Deterministic(label, pt.zeros(self._shape(name)), dims=dims)
        elif dims or placements[0].density.power != 1:
            joint = self._joint[name] = self._joint_prior(name, placements)
            variable = joint.declare({other: self._declare(other) for other in joint.parents}, dims)
        elif layout.supports[name] == "share" and not placements[0].density.proper:
            lowest = next(extra.lowest for extra in problem.parameters.extras if extra.name == name)
            variable = pm.Uniform(label, lowest, lowest + 1)
        else:
            variable = placements[0].density.single().pymc(label, placements[0].positive, 1)
        self._variables[name] = variable
        return variable

    def _shape(self, name: str) -> tuple[int, ...]:
        layout = self._problem.layout
        return tuple(len(layout.coords[dim]) for dim in layout.dims[name])

    def _joint_prior(self, name: str, placements: list[Placement]) -> JointPrior:
        problem, own, spans = self._problem, self._owned[name], self._problem.layout.spans
        matrix, leaning = self._to_reported[spans[name]], {}
        for other, theirs in self._owned.items():
            if other != name and matrix[:, theirs].any():
                square = self._to_reported[spans[other], theirs]
                leaning[other] = np.linalg.solve(square.T, matrix[:, theirs].T).T
        rising = problem.layout.supports.get(name) == "ordered" and placements[0].name == name
        joint = JointPrior(
            allowed(name), self._shape(name), placements, own, matrix[:, own], leaning, rising
        )
        start, free = self._covered(problem.parameters.values(problem.start))[own], joint.unbounded
        axes = np.diag(problem.parameters.unit[own][free])
        if name == "coef" and self._plain:
            square = joint.matrix.shape[0] == joint.matrix.shape[1]
            axes = np.linalg.inv(joint.matrix[np.ix_(free, free)]) if square else np.eye(len(free))
            start[free] = problem.penalty.centre[free]
        elif name == "coef" and 0 < len(free) <= len(self._rows):
            axes = self._whitening(free, placements)
        joint.move_along(start, axes)
        return joint

    def _whitening(self, free: Array, placements: list[Placement]) -> Array:
        """Return axes for some coefficients, along which least squares has no correlations.

        A step of 1 along each moves the predictor by its typical size, so PyMC's jitter is safe.
        """
        parameters, rows = self._problem.parameters, self._rows
        unit, coefs = parameters.unit, parameters.coefs
        design = rows.design.dense() * np.sqrt(rows.y.frequencies)[:, None]
        predictors = np.eye(int(np.prod(parameters.likelihood.predictor_shape)))
        factor = np.kron(predictors, np.linalg.qr(design, mode="r"))[:, parameters.positions]
        # Theta's units are those in which each column moves the predictor by that typical size.
        factor /= np.linalg.norm(factor * unit[coefs], axis=0).max() / np.sqrt(rows.count)
        precision = np.zeros(len(parameters))
        for placed in placements:
            if placed.density.proper and np.isin(placed.index, free).all():
                stretch = 1 if placed.stretcher is None else unit[placed.stretcher]
                with np.errstate(all="ignore"):
                    precision[placed.index] = (placed.density.width * stretch) ** -2.0
        precision = np.nan_to_num(precision, posinf=0) + _RIDGE / unit**2
        factor = (factor @ self._from_covered[coefs, coefs])[:, free]
        factor = np.linalg.qr(np.vstack([factor, np.diag(np.sqrt(precision[free]))]), mode="r")
        return linalg.solve_triangular(factor, np.eye(len(free))) * np.sqrt(rows.count)

    def _declare_group(self, prior: GroupPrior, root: Array | None) -> Tensor:
        """Declare a factor's variables, and return its effects."""
        dims = self._problem.layout.dims
        names = [n for part in ("sd", "corr", "effects") if (n := f"{part}_{prior.name}") in dims]
        if root is not None:
            standard = pm.Normal(allowed(f"b_{prior.name}"), shape=(prior.width, prior.levels))
            return (constant(prior.basis @ root) @ standard).T
        declared = GroupVariables(prior).declare([*map(allowed, names)], [dims[n] for n in names])
        self._variables |= zip(names, declared, strict=True)
        return declared[-1]


def _log_jeffreys(problem: FirthProblem, rows: Rows, eta: Tensor) -> Tensor:
    """Return half the log determinant of the information, which is formed in theta's units."""
    require_information(problem)
    parameters, information = problem.parameters, problem.likelihood.information()
    D = term_designs(parameters, information.contrasts, rows.design.dense()) * parameters.unit
    weights = (information.pymc_weights(pt.atleast_2d(eta)) * trials(rows.y)).ravel()
    level = weights.sum()  # Taken out of every row, so that the determinant cannot overflow.
    log_det = pt.log(pt.abs(pt.linalg.det(pt.dot(D.T * (weights / level), D))))
    return (log_det + len(problem) * pt.log(level)) / 2 - np.log(parameters.unit).sum()
