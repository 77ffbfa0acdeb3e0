"""The model: a spec bound to data, with the verbs that estimate it."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

import pandas as pd

from bayeslin import samplers
from bayeslin._utils.arguments import check_choice
from bayeslin._utils.report import Report
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.fitting import description, weights
from bayeslin.fitting.find_map import find_map, plain_find_map
from bayeslin.fitting.stages import Stage, Stages
from bayeslin.fitting.user_data import Binder, UserData
from bayeslin.fitting.verbs import Estimable, Seed, checked
from bayeslin.limits import require_memory
from bayeslin.objective import binding
from bayeslin.postfit import inference
from bayeslin.postfit.checks.predictive import prior_data
from bayeslin.postfit.inference import sampling_weights
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.retained_rows import RetainedRows
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.refits import Retune
from bayeslin.samplers.base import Draws, Request
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.spec import Spec, separate_arrays
from bayeslin.tuning import Path, Tuning
from bayeslin.tuning.path import trace

_BYTES_A_DRAW = 32.0  # Of each parameter: a sampler holds about four copies of its draws.

AnyFit = TypeVar("AnyFit", PointFit, Posterior)


class Model(Estimable):
    """A linear model, declared once as a likelihood and a prior.

    Parameters
    ----------
    formula
        Such as ``"mpg ~ wt + hp"``.
    data
        A pandas, Polars or Dask frame, a PyArrow table or a dict of columns. It is copied.
    likelihood
        A name, a dict such as ``{"name": "student", "nu": 3}``, or an object from `bl.likelihoods`.
    prior
        The prior on the slopes: a name, a dict or an object from `bl.priors`. Without a number it
        is weak and scaled to the data.
    prior_on
        Priors by name, for a term, the ``Intercept`` or an extra such as ``sigma``.
    weights
        A column's name, an array, or "balanced" to even out the classes.
    weight_type
        "frequency" if a weight counts copies of its row, or "sampling" for survey and
        inverse-probability weights, which get sandwich errors. "auto" takes whole numbers as
        frequencies, and fractional or "balanced" weights as sampling weights.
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
    >>> plant = bl.datasets.load("stackloss")
    >>> model = bl.Model("stack_loss ~ air_flow", plant)
    >>> model.mle().coef.round(2).to_dict()
    {'Intercept': -44.13, 'air_flow': 1.02}
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        likelihood: Any = "gaussian",
        prior: Any = "gaussian",
        prior_on: Mapping[str, Any] | None = None,
        weights: Any = None,
        weight_type: str = "auto",
        offset: Any = None,
        missing: str = "raise",
        **unknowns: Any,
    ) -> None:
        if not isinstance(formula, str):
            raise SpecError(
                "A model starts with a formula such as 'y ~ x'. For arrays, use Model.from_arrays."
            )
        settings = {"formula": formula, "likelihood": likelihood, "prior": prior}
        settings |= {"prior_on": prior_on, "offset": offset, "missing": missing}
        settings |= {"weights": weights, "weight_type": weight_type}
        self._bind(binding.bind_frame, data, settings | unknowns)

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

        Returns
        -------
        Model
            The model, bound to the arrays.

        Examples
        --------
        >>> model = bl.Model.from_arrays([[0], [1], [2], [3]], [1, 3, 4, 8])
        >>> model.mle().coef.round(2).to_dict()
        {'Intercept': 0.7, 'x0': 2.2}
        """
        if "formula" in settings:
            raise SpecError("Arrays take no formula. For a frame, use Model(formula, data).")
        settings["intercept"] = intercept
        return cls.__new__(cls)._bind(binding.bind_arrays, (X, y), settings)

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

        Returns
        -------
        Model
            The model, whose predictions are the items' scores.

        Examples
        --------
        >>> items = pd.DataFrame({"price": [1, 2, 3]}, index=["a", "b", "c"])
        >>> pairs = [("a", "b"), ("b", "c"), ("a", "c"), ("c", "b")]
        >>> bl.Model.from_pairs("~ price", items, pairs).mle().coef.round(1).to_dict()
        {'price': -1.0}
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

        Returns
        -------
        Model
            The model.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model.from_spec({"formula": "stack_loss ~ air_flow"}, plant)
        >>> model.spec.formula
        'stack_loss ~ air_flow'
        """
        settings = (spec if isinstance(spec, Spec) else Spec.from_dict(spec)).to_dict() | changes
        paired = isinstance(data, tuple) and len(data) == 2
        binder: Binder
        if settings.get("formula") is not None:
            binder = binding.bind_pairs if paired else binding.bind_frame
        elif paired:
            binder = binding.bind_arrays
        else:
            raise SpecError("The spec has no formula, so its data is a pair of arrays, (X, y).")
        return cls.__new__(cls)._bind(binder, data, settings)

    def _bind(self, binder: Binder, data: Any, settings: Mapping[str, Any]) -> Self:
        spec, arrays = separate_arrays(settings)
        return self._read(spec, UserData(binder, data, arrays))

    def _read(self, spec: Spec, source: UserData) -> Self:
        self._bound, self._source = source.bind(spec), source.snapshot()
        self._retained = RetainedRows.of(spec, self._bound.encoder, source.data, source.arrays)
        return self._declare(spec)

    def _declare(self, spec: Spec) -> Self:
        spec = spec._respelt(self._bound.prepared.groups)
        self._stages, self.spec = Stages(self._bound, spec, self._retained), spec
        return self

    @property
    def _info(self) -> LinearInfo:  # type: ignore[override]
        """What results need to know of the model."""
        return self._stages.info

    def replace(self, **changes: Any) -> Self:
        """Return the model with some settings changed.

        A change of `prior` or `prior_on` reuses the prepared data. Any other prepares the data
        again, or prepares ``data=`` if that is given.

        Parameters
        ----------
        **changes
            Any of `Model`'s settings, or ``data``.

        Returns
        -------
        Model
            A new model. This one is unchanged.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.replace(likelihood="laplace").mle().coef.round(2).to_dict()
        {'Intercept': -43.0, 'air_flow': 1.0}
        """
        data = changes.pop("data", None)
        spec, arrays = separate_arrays(self.spec.to_dict() | changes)
        only_priors = data is None and changes.keys() <= {"prior", "prior_on"}
        if only_priors and binding.has_same_columns(self._bound, self.spec, spec):
            return copy(self)._declare(spec)
        if (spec.formula is None) != (self.spec.formula is None):
            raise SpecError(
                "replace() cannot turn a formula into arrays, or arrays into a formula."
            )
        if data is None:
            self._source.require_unedited(self.spec, self._bound)
        return copy(self)._read(spec, self._source.changed(spec, data, arrays))

    @property
    def tuning(self) -> Tuning | None:
        """How lam="cv" or lam="evidence" came out. It is computed once, when it is first needed."""
        return self._stages.mode_tuning

    def path(self, lams: Any = None, n: int = 50) -> Path:
        """Return the MAP at falling strengths of a gaussian, laplace or elastic-net prior.

        A free scale is held fixed along the path: at 1 for Gaussian and Laplace noise, which gives
        the textbook ridge and lasso.

        Parameters
        ----------
        lams
            The strengths. By default they start where every coefficient is just zero.
        n
            How many there are by default.

        Returns
        -------
        Path
            The coefficients at each strength, with a plot.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> len(model.replace(prior="laplace").path(n=5).lams)
        5
        """
        if self._bound.encoder.groupings:
            raise SpecError("path() takes no group terms. Call map() at each lam that you want.")
        prepared = self._bound.as_given or self._bound.prepared
        return trace(prepared, self._stages.declared.info.spec, lams, n)

    def mle(
        self, *, solver: str = "auto", reml: bool = False, integration: str = "auto"
    ) -> PointFit:
        """Return the maximum likelihood estimate. No prior plays a part, not even that on ``nu``.

        Parameters
        ----------
        solver
            A solver's name, or "auto" for the first that can take the model.
        reml
            With group terms, whether to integrate the coefficients out as well as the effects.
        integration
            How group effects are integrated out. "auto" is exact for Gaussian noise, adaptive
            quadrature for one factor with up to two columns, and else "laplace".

        Returns
        -------
        PointFit
            The estimate, with its standard errors.

        Raises
        ------
        NoEstimateError
            If the estimate does not exist or is not unique.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.mle().se.round(2).to_dict()
        {'Intercept': 6.11, 'air_flow': 0.1}
        """
        check_choice("integration", integration, ["auto", "laplace"])
        if not isinstance(reml, bool):
            raise SpecError(f"'reml' must be True or False, not {reml!r}.")
        if reml and not self._bound.encoder.groupings:
            raise SpecError(
                "reml=True needs a group term such as (1 | g). Without one, mle() already gives "
                "least squares' unbiased residual_se."
            )
        stage, marginal = self._stages.flat, Marginal(reml, adaptive=integration == "auto")
        fit = PointFit._of(stage.info, stage.problem, stage.solve(solver, marginal), "MLE")
        return self._finished(fit, objective=fit.objective * weights.scale_of(self._bound))

    def map(self, engine: str = "auto", *, solver: str = "auto") -> PointFit:
        """Return the maximum a posteriori estimate: the joint mode of the density as declared.

        Under lam="cv" or lam="evidence", a free scale is held at the estimate made with lam.

        Parameters
        ----------
        engine
            "auto" for the core, or "pymc" for `pm.find_MAP` on the compiled model.
        solver
            As for `mle`.

        Returns
        -------
        PointFit
            The mode, with errors from the curvature there.

        Raises
        ------
        NoEstimateError
            If there is no mode.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> ridge = model.replace(prior={"name": "gaussian", "lam": 50})
        >>> ridge.map().coef.round(2).to_dict()
        {'Intercept': -10.81, 'air_flow': 0.47}
        """
        check_choice("engine", engine, ["auto", "core", "pymc"])
        stage = self._stages.for_mode
        solution = stage.solve(solver)
        if engine == "pymc":
            solution = find_map(stage.problem, solution)
        fit = PointFit._of(stage.info, stage.problem, solution, "MAP")
        return self._finished(fit, tuning=self.tuning)

    def _plain_find_map(self) -> PointFit:
        stage = self._stages.for_mode
        solution = plain_find_map(stage.problem, stage.solve("auto"))
        fit = PointFit._of(stage.info, stage.problem, solution, "MAP")
        return self._finished(fit, tuning=self.tuning)

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Seed = None, engine: str = "auto"
    ) -> Posterior:
        """Return draws from the posterior.

        Parameters
        ----------
        draws
            The draws to keep in each chain.
        chains
            The number of chains.
        seed
            One seed gives one result.
        engine
            "auto" for the fastest engine that passes its checks, "pymc" for NUTS on the compiled
            model, or another engine's name.

        Returns
        -------
        Posterior
            Draws that passed their checks. Under sampling weights, or at a quantile other than 0.5,
            they are widened to the sandwich covariance.

        Raises
        ------
        NoEstimateError
            If the posterior is improper.
        ConvergenceError
            If no engine's draws pass their checks. The draws are attached.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> float(model.sample(seed=1).coef["air_flow"].round(1))
        1.0
        """
        request, stage = self._request(draws, chains, seed), self._stages.for_posterior
        if self._bound.as_given and stage.problem.penalty.selected.any():
            raise sampling_weights.refusal(
                "A column's probability of inclusion", "Use 'horseshoe'."
            )
        return checked(self._posterior(stage, samplers.sample(stage.problem, request, engine)))

    def _posterior(self, stage: Stage, drawn: Draws) -> Posterior:
        """Return the posterior that some draws of a stage's problem make."""
        draws = inference.widened(stage.info, stage.problem, drawn)
        fit = Posterior(stage.info, stage.problem, draws, _unwidened=drawn)
        return self._finished(fit, tuning=self._stages.tuning)

    def _finished(self, fit: AnyFit, **changes: Any) -> AnyFit:
        """Return a fit with its rows' labels, and any remark on how it fits them."""
        info: ModelInfo = fit._info
        sampling = self._bound.as_given is not None
        if fit._problem is not None and inference.has_fixed_variance(fit._problem.likelihood):
            remarks: list[str] = inference.overdispersion(
                fit._problem, info.layout, fit._vector, sampling
            )
            info = replace(info, remarks=(*info.remarks, *remarks))
        return replace(fit, _info=info, _used=self._bound.used, **changes)

    def prior_predictive(self, draws: int = 500, seed: Seed = None) -> Any:
        """Return ArviZ data drawn from the prior alone.

        Parameters
        ----------
        draws
            The number of draws.
        seed
            One seed gives one result.

        Returns
        -------
        InferenceData or DataTree
            As `Posterior.prior_predictive` gives.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.prior_predictive(draws=50, seed=1)["prior"].sizes["draw"]
        50
        """
        stage = self._stages.for_posterior
        return prior_data(stage.info, stage.problem, draws, seed)

    def to_pymc(self) -> Any:
        """Return an ordinary `pm.Model` of this model, to read, extend and sample.

        Returns
        -------
        pymc.Model
            The same density. Its data ``X`` is in the data's units, and its free variables are
            those of a posterior's `idata`: ``coef``, each extra, and each group term's.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> bl.Model("stack_loss ~ air_flow", plant).to_pymc().free_RVs
        [coef, sigma]
        """
        from bayeslin.bridges.pymc_model import Compiled

        stage = self._stages.for_posterior
        copies = not stage.info.spec._sampling
        return Compiled(stage.problem, stage.info.response, copies=copies).model

    def pymc_data(self, new: Any, **roles: Any) -> dict[str, Any]:
        """Return the arguments of `pm.set_data` that put new rows into `to_pymc`'s model.

        Parameters
        ----------
        new
            The rows, which are encoded as the fitted ones were. Unless every one of them has a
            valid response, zeros stand in for it, which serve for predictions only.
        **roles
            As for `Fit.predict`.

        Returns
        -------
        dict
            ``new_data``, and ``coords`` with the position in `new` of each usable row.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.pymc_data({"air_flow": [60]})["new_data"]["X"].tolist()
        [[1.0, 60.0]]
        """
        from bayeslin.fitting.pymc_exchange import new_data

        return new_data(self._stages.for_posterior, new, roles)

    def posterior_from(self, idata: Any) -> Posterior:
        """Return draws that PyMC made from `to_pymc`'s model as a checked `Posterior`.

        Parameters
        ----------
        idata
            What `pm.sample` or nutpie returned. Variables that were added to the model are left
            out, so predictions know nothing of them.

        Returns
        -------
        Posterior
            The draws, checked and, where `sample` would widen them, widened.

        Raises
        ------
        ConvergenceError
            If the chains fail the checks that our own must pass. The draws are attached.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> idata = model.sample(seed=1).idata  # Or pm.sample(model=model.to_pymc()).
        >>> float(model.posterior_from(idata).coef["air_flow"].round(1))
        1.0
        """
        from bayeslin.fitting.pymc_exchange import checked_draws

        stage = self._stages.for_posterior
        posterior = self._posterior(stage, checked_draws(stage, idata))
        return checked(posterior, "Run more or longer chains, or raise target_accept")

    def describe(self) -> Report:
        """Return the model's name, objective and priors in the data's units, and the rows used.

        Returns
        -------
        Report
            A table of the priors, with notes.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.describe().to_frame().index.tolist()
        ['Intercept', 'air_flow', 'sigma']
        """
        # Printing starts no search for lam, but shows the outcome of one.
        tuning = self.tuning if self._stages.is_tuned else None
        stage = self._stages.for_mode if tuning else self._stages.declared
        spec = stage.info.spec if tuning else self.spec
        priors = pd.DataFrame(
            description.priors(stage.problem, spec), columns=["parameter", "prior"]
        )
        notes = (
            f"Objective: {description.objective(spec)}",
            *([str(tuning)] if tuning else []),
            *self._info.remarks,
            f"{self._info.rows_text}.",
        )
        return Report(self._info.heading, priors.set_index("parameter"), notes)

    @property
    def _retune(self) -> Retune:
        return self._stages.retuned

    def _check_spec(self) -> None:
        """Choose lam now, so that `compare` raises a mistake in asking for it."""
        with suppress(NoEstimateError, ConvergenceError):
            _ = self.tuning

    def _request(self, draws: int, chains: int, seed: Seed) -> Request:
        request, size = super()._request(draws, chains, seed), self._info.layout.size
        what = f"{chains:,} × {draws:,} draws of {size:,} parameters"
        require_memory(_BYTES_A_DRAW * draws * chains * size, what, "Ask for fewer draws.")
        return request
