"""The model: a spec bound to data, with the verbs that estimate it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from bayeslin import samplers
from bayeslin._utils.arguments import check_choice
from bayeslin._utils.report import Report
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.fitting import description, weights
from bayeslin.fitting.find_map import find_map, plain_find_map
from bayeslin.fitting.objective_function import Objective
from bayeslin.fitting.pymc_verbs import PyMCVerbs
from bayeslin.fitting.verbs import Seed, checked
from bayeslin.limits import require_memory
from bayeslin.objective import binding
from bayeslin.objective.labels import Labels
from bayeslin.postfit.checks.predictive import prior_data
from bayeslin.postfit.inference import sampling_weights
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.refits import Retune
from bayeslin.samplers.base import Request
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.tuning import Path, Tuning
from bayeslin.tuning.path import trace

_BYTES_A_DRAW = 32.0  # Of each parameter: a sampler holds about four copies of its draws.


class Model(PyMCVerbs):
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
        return trace(prepared, self._stages.declared.info.spec, lams, n, self._bound.encoder)

    def objective(self) -> Objective:
        """Return the function that `map` minimises, to call, draw and descend.

        Under ``prior="uniform"`` it is the negative log likelihood, which `mle` minimises.

        Returns
        -------
        Objective
            The loss plus the penalty, as a function of the parameters in the data's units.

        Raises
        ------
        SpecError
            If the model has group terms or smooths, or a prior that learns its scale.

        Examples
        --------
        >>> unit = {"name": "gaussian", "sigma": 1}
        >>> line = {"x": [-1, 0, 1], "y": [1, 2, 3]}
        >>> model = bl.Model("y ~ x", line, likelihood=unit, prior={"name": "gaussian", "lam": 2})
        >>> round(model.objective().penalty({"Intercept": 2, "x": 3}), 6)
        9.0
        """
        return Objective(self._stages.for_mode, {"MLE": self.mle, "MAP": self.map})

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
        label = Labels(self._info.encoder, self._info.layout)
        return Report(self._info.heading, priors.set_index("parameter"), notes, label=label)

    @property
    def _retune(self) -> Retune:
        return self._stages.retuned

    def _check_spec(self) -> None:
        """Choose lam now, so that `compare` raises a mistake in asking for it."""
        with suppress(NoEstimateError, ConvergenceError):
            _ = self.tuning

    def _request(self, draws: int, chains: int, seed: Seed) -> Request:
        request = super()._request(draws, chains, seed)
        size = self._info.layout.without_effects[0].size  # The effects can be summarised.
        what = f"{chains:,} × {draws:,} draws of {size:,} parameters"
        require_memory(_BYTES_A_DRAW * draws * chains * size, what, "Ask for fewer draws.")
        return request
