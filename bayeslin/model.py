"""The model: a spec bound to data, with the verbs that estimate it."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from bayeslin import binding, description, samplers, solvers
from bayeslin.assembly import assemble
from bayeslin.binding import Bound
from bayeslin.errors import SpecError, unknown
from bayeslin.find_map import find_map
from bayeslin.layout import Layout
from bayeslin.priors import Uniform
from bayeslin.results.blueprint import LinearBlueprint
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.tables import Report
from bayeslin.spec import Spec, separate_arrays
from bayeslin.verbs import Estimable, Seed, checked, refuse_keywords

Binder = Callable[[Spec, Any, Mapping[str, Any]], Bound]


class Model(Estimable):
    """A linear model, declared once as a likelihood and a prior.

    Parameters
    ----------
    formula
        Such as ``"mpg ~ wt + hp"``.
    data
        A pandas, Polars or Dask frame, a PyArrow table or a dict of columns. It is copied.
    likelihood, prior
        A name, a dict such as ``{"name": "student", "nu": 3}``, or an object from `bl.likelihoods`
        or `bl.priors`. The prior covers every coefficient but the intercept.
    prior_on
        Priors by name, for a term, the ``Intercept`` or an extra such as ``sigma``.
    weights
        Frequency weights: a column's name, an array, or "balanced" to even out the classes.
    offset
        A column, an expression such as ``"log(exposure)"``, or an array, added to the predictor.
    missing
        "raise", or "drop" to leave out the rows with a gap in a column that is used.

    Attributes
    ----------
    spec : Spec
        The model without its data.

    Examples
    --------
    >>> model = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss"), prior="gauss-gamma")
    >>> model.compare()  # doctest: +SKIP
    """

    blueprint: LinearBlueprint

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        likelihood: Any = "gaussian",
        prior: Any = "gaussian",
        prior_on: Mapping[str, Any] | None = None,
        weights: Any = None,
        offset: Any = None,
        missing: str = "raise",
        **unknowns: Any,
    ) -> None:
        if not isinstance(formula, str):
            raise SpecError(
                "The first argument is a formula such as 'y ~ x'. For arrays, use Model.from_arrays."
            )
        priors = {"prior": prior, "prior_on": prior_on}
        columns = {"weights": weights, "offset": offset, "missing": missing}
        self._bind(
            binding.bind_frame,
            data,
            {"formula": formula, "likelihood": likelihood, **priors, **columns, **unknowns},
        )

    @classmethod
    def from_arrays(cls, X: Any, y: Any, *, intercept: bool = True, **settings: Any) -> Self:
        """Make a model from a dense, sparse or Dask matrix, whose columns are x0, x1, ...

        Parameters
        ----------
        X, y
            The features, without a column of ones, and the response.
        intercept
            Whether to add an intercept.
        **settings
            As for `Model`, with an array wherever that takes a column's name.
        """
        return cls.__new__(cls)._bind(
            binding.bind_arrays, (X, y), settings | {"intercept": intercept}
        )

    @classmethod
    def from_pairs(
        cls, formula: str, items: Any, pairs: Any, *, likelihood: Any = "bernoulli", **settings: Any
    ) -> Self:
        """Make a model that ranks items from pairwise preferences. It has no intercept.

        Parameters
        ----------
        formula
            The items' features, such as ``"~ price + rating"``.
        items
            A frame with one row an item.
        pairs
            (winner, loser) index labels of `items`. Each pair is one row of the loss.
        likelihood
            "bernoulli" or "hinge".
        **settings
            As for `Model`. Weights are an array with one number a pair.
        """
        settings |= {"formula": formula, "likelihood": likelihood}
        return cls.__new__(cls)._bind(binding.bind_pairs, (items, pairs), settings)

    @classmethod
    def from_spec(cls, spec: Spec | Mapping[str, Any], data: Any, **changes: Any) -> Self:
        """Bind a spec to data.

        Parameters
        ----------
        spec
            A `Spec`, or its dict.
        data
            A frame; ``(X, y)`` if the spec has no formula; ``(items, pairs)`` for a ranking.
        **changes
            Settings to override, such as the arrays that the spec does not hold.
        """
        settings = (spec if isinstance(spec, Spec) else Spec.from_dict(spec)).to_dict() | changes
        paired, has_formula = isinstance(data, tuple) and len(data) == 2, "formula" in settings
        if not (paired or has_formula):
            raise SpecError("The spec has no formula, so its data is a pair of arrays, (X, y).")
        binder = (
            binding.bind_frame
            if not paired
            else binding.bind_pairs
            if has_formula
            else binding.bind_arrays
        )
        return cls.__new__(cls)._bind(binder, data, settings)

    def _bind(
        self, binder: Binder, data: Any, settings: Mapping[str, Any], arrays: Mapping[str, Any] = {}
    ) -> Self:
        spec, given = separate_arrays(settings)
        self._binder, self._data, self._arrays = binder, data, {**arrays, **given}
        self._bound = binder(spec, data, self._arrays)
        return self._resolve(spec)

    def _resolve(self, spec: Spec) -> Self:
        bound, self.spec = self._bound, spec
        likelihood, rows = bound.prepared.likelihood, bound.prepared.rows
        self._problem = assemble(bound.prepared, spec.prior, spec.prior_on)
        ranking = bound.response is None
        self.blueprint = LinearBlueprint(
            description.title(spec, ranking),
            spec.formula,
            Layout.of(self._problem.parameters),
            bound.encoder,
            bound.response,
            len(rows),
            rows.count,
            bound.dropped,
            () if ranking else likelihood.remarks,
            spec,
            likelihood,
        )
        return self

    def replace(self, **changes: Any) -> Self:
        """Return the model with some settings changed.

        A change of `prior` or `prior_on` reuses the prepared data. Any other reads the data again,
        or reads ``data=`` if that is given.
        """
        settings, data = self.spec.to_dict() | changes, changes.get("data", self._data)
        settings.pop("data", None)
        if changes.keys() <= {"prior", "prior_on"}:
            return copy(self)._resolve(Spec.from_dict(settings))
        wanted = separate_arrays(settings)[0].roles
        kept = {
            role: at
            for role, at in self._arrays.items()
            if wanted.get(role) == self.spec.roles[role]
        }
        return copy(self)._bind(self._binder, data, settings, kept)

    def mle(self, *, solver: str = "auto", **unknowns: Any) -> PointFit:
        """Return the maximum likelihood estimate. The prior plays no part.

        An estimated ``nu`` keeps its default prior, without which it often has no finite estimate.

        Parameters
        ----------
        solver
            A solver's name, or "auto" for the first that can take the model.

        Raises
        ------
        NoEstimateError
            If the estimate does not exist or is not unique.
        """
        refuse_keywords(unknowns, ["solver"])
        problem = assemble(self._bound.prepared, Uniform(), {})
        flat = replace(self.spec, prior=Uniform(), prior_on={})
        blueprint = replace(
            self.blueprint,
            title=description.title(flat, self._bound.response is None),
            spec=flat,
            layout=Layout.of(problem.parameters),
        )
        return PointFit.of(blueprint, problem, solvers.solve(problem, solver), "MLE")

    def map(self, engine: str = "auto", *, solver: str = "auto", **unknowns: Any) -> PointFit:
        """Return the maximum a posteriori estimate: the joint mode of the density as declared.

        Parameters
        ----------
        engine
            "auto" for the core, or "pymc" for `pm.find_MAP` on the compiled model.
        solver
            As for `mle`.

        Raises
        ------
        NoEstimateError
            If there is no mode.
        """
        refuse_keywords(unknowns, ["engine", "solver"])
        if engine not in ("auto", "core", "pymc"):
            raise SpecError(unknown("engine", engine, ["auto", "core", "pymc"]))
        solution = solvers.solve(self._problem, solver)
        if engine == "pymc":
            solution = find_map(self._problem, solution)
        return PointFit.of(self.blueprint, self._problem, solution, "MAP")

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Seed = None,
        engine: str = "auto",
        **unknowns: Any,
    ) -> Posterior:
        """Return draws from the posterior.

        Parameters
        ----------
        draws, chains
            The draws to keep in each chain, and the chains.
        seed
            One seed gives one result.
        engine
            "auto" for the fastest engine that passes its checks, "pymc" for NUTS on the compiled
            model, or another engine's name.

        Raises
        ------
        NoEstimateError
            If the posterior is improper.
        ConvergenceError
            If no engine's draws pass their checks. The draws are attached.
        """
        refuse_keywords(unknowns, ["draws", "chains", "seed", "engine"])
        drawn = samplers.sample(self._problem, self._request(draws, chains, seed), engine)
        return checked(Posterior(self.blueprint, self._problem, drawn))

    def to_pymc(self) -> Any:
        """Return an ordinary `pm.Model` of this model, to read, extend and sample."""
        from bayeslin.bridges.pymc_model import Compiled

        return Compiled(self._problem, self._bound.response or "preferred").model

    def describe(self) -> Report:
        """Return the model's name, objective and priors in the data's units, and the rows used."""
        priors = pd.DataFrame(description.priors(self._problem), columns=["parameter", "prior"])
        notes = (
            f"Objective: {description.objective(self.spec)}",
            *self.blueprint.remarks,
            f"{self.blueprint.rows_text}.",
        )
        return Report(self.blueprint.heading, priors.set_index("parameter"), notes)

    def __repr__(self) -> str:
        return repr(self.describe())
