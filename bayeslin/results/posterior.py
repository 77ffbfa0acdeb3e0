"""A posterior distribution, held as draws."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin import samplers
from bayeslin._utils.arguments import check_level, generator
from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.objective.binding.recipe import UsedRows
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit import inference
from bayeslin.postfit.checks import predictive as checks
from bayeslin.postfit.checks import sensitivity
from bayeslin.postfit.checks.loo import Loo, leave_one_out
from bayeslin.postfit.inference import sampling_weights
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.parameter_distribution import Ellipse, ParameterDistribution, tails
from bayeslin.results import arviz_variables, updating
from bayeslin.results.conjugate_info import ConjugateInfo
from bayeslin.results.diagnostics import Diagnostics
from bayeslin.results.fit import Fit
from bayeslin.results.methods.estimate import with_response
from bayeslin.results.storage import archive, lone_rows, posteriors
from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import Draws, Evidence, Request
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.solvers.gaussian import ridge

_BLOCK_COLUMNS = 1024  # An sd copies its draws, so it is taken of this many parameters at a time.
_LARGEST_CLOSED_FORM = 1000  # In parameters. Beyond it, predicting from the draws is cheaper.


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Fit):
    """Draws from the posterior, and its exact moments where it has a closed form.

    `Model.sample` returns one. Under sampling weights, or at a quantile other than 0.5, it is a
    generalised posterior, whose draws are widened to the sandwich covariance.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
    >>> float(posterior.sd["air_flow"].round(1))
    0.1
    >>> posterior.diagnostics.passed
    True
    """

    _draws: Draws
    # A conjugate model on a few rows that stand for all, once it is updated or loaded, and the
    # training rows that those might give back, which `save` checks.
    _r_factor: Problem | None = field(default=None, kw_only=True)
    _lone_rows: Array | None = field(default=None, kw_only=True)
    # The draws before any widening, and the rows' labels. A loaded posterior has neither.
    _unwidened: Draws | None = field(default=None, kw_only=True)
    _used: UsedRows | None = field(default=None, kw_only=True)
    _loos: dict[tuple[int, str | None], Loo] = field(default_factory=dict, init=False)

    @property
    def engine(self) -> str:
        """The sampler that drew it."""
        return self._draws.engine

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self._draws.moments:
            with computing():
                return self._draws.moments()
        blocks = slices(self._info.layout.size, _BLOCK_COLUMNS)
        sd = np.concatenate([self._pooled[:, block].std(axis=0, ddof=1) for block in blocks])
        return self._pooled.mean(axis=0), sd

    @property
    def _pooled(self) -> Array:
        return self._draws.reported.reshape(-1, self._info.layout.size)

    @property
    def _vector(self) -> Array:
        return self._moments[0].copy()

    @property
    def _spread(self) -> Array:
        """The posterior sd of every parameter."""
        return self._moments[1].copy()

    @property
    def sd(self) -> pd.Series | pd.DataFrame:
        """The coefficients' posterior standard deviations."""
        return self._info.layout.coef(self._spread)

    @property
    def inclusion(self) -> pd.Series | pd.DataFrame:
        """Each coefficient's probability of not being zero, which only "l0" puts below 1."""
        return self._info.layout.coef(self._inclusion)

    @property
    def _inclusion(self) -> Array:
        exact = (self.closed_form or {}).get("inclusion")
        return (self._pooled != 0).mean(axis=0) if exact is None else exact

    @cached_property
    def mixing(self) -> Mixing:
        """R-hat and the bulk and tail effective sample sizes of every parameter."""
        return self._draws.mixing or diagnostics.measure(self._draws.reported)

    @property
    def diagnostics(self) -> Diagnostics:
        """What ran and how well, in plain words, with the numbers as attributes."""
        return Diagnostics.of(self._draws, self.mixing, self._info.layout.labels)

    @property
    def idata(self) -> Any:
        """A copy of the draws in the installed ArviZ's own container. Keep it to extend it.

        Where group effects were too many to keep at every draw, it has all the draws of the other
        parameters, and `to_arviz` gives the fewer that have the effects too.
        """
        if (population := self._draws.population) is None:
            return self.to_arviz()
        groups = _groups(self._info.layout.without_effects[0], population)
        return checks.to_arviz(self._info, groups, {"posterior": self._draws.account})

    def to_arviz(
        self,
        *,
        log_likelihood: bool = False,
        log_prior: bool = False,
        predictive: bool = False,
        prior: bool = False,
        by_term: bool = False,
        mean: bool = False,
        seed: Any = None,
    ) -> Any:
        """Return `idata` with the groups that ArviZ's checks need. Most hold draws × rows numbers.

        Parameters
        ----------
        log_likelihood
            Add that group, for ``az.loo`` and ``az.compare``.
        log_prior
            Add that group, up to a constant, for ``az.psense_summary``.
        predictive
            Add ``posterior_predictive``, for predictive checks.
        prior
            Add ``prior`` and ``prior_predictive``, as `prior_predictive` gives them.
        by_term
            Give each term a variable of its own in the place of ``coef``, for readable plots.
        mean
            Add each row's expected response to ``posterior`` as ``mu``, and the formula's columns
            to ``constant_data``, for ``az.plot_lm`` and ``az.bayesian_r2``.
        seed
            One seed gives one result.

        Returns
        -------
        InferenceData or DataTree
            The installed ArviZ's own container.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> posterior.to_arviz(log_likelihood=True)["posterior"].sizes["chain"]
        4
        """
        model, draws, rng, notes = self._info, self._draws.reported, generator(seed), None
        groups = self._groups()
        if log_likelihood or predictive or mean:
            replicas = arviz_variables.RegressionRows(
                model, self._problem, "A check on the training rows"
            )
            groups |= replicas.observed()
            groups["log_likelihood"] = replicas.log_likelihood(draws) if log_likelihood else {}
            groups["posterior_predictive"] = replicas.simulated(draws, rng) if predictive else {}
        if log_prior:
            density = sensitivity.log_prior(model, self._r_factor or self._problem, draws)
            groups["log_prior"] = {"joint": density}
        if prior:
            drawn, notes = checks.prior_groups(model, self._problem, draws.shape[1], rng)
            groups |= drawn
        if mean:
            name = arviz_variables.unused("mu", {*model.layout.dims, *groups["observed_data"]})
            groups["posterior"][name] = replicas.means(draws)
            groups["constant_data"] = replicas.columns() | groups["constant_data"]
        data = checks.to_arviz(model, groups, notes)
        for group in groups.keys() & {"posterior", "prior"} if by_term else ():
            arviz_variables.split_coef(model.layout, data[group])
        return data

    def _groups(self) -> checks.Groups:
        return _groups(self._info.layout, self._draws)

    def posterior_predictive(
        self, new: Any = None, *, seed: Any = None, groups: str = "known", **roles: Any
    ) -> Any:
        """Return ArviZ data with one simulated response for each draw and row.

        The training rows' are in ``posterior_predictive``, beside ``observed_data``. Those of `new`
        rows, which are as for `predict`, are in ``predictions``.

        Parameters
        ----------
        new
            Rows to simulate. By default the training rows.
        seed
            One seed gives one result.
        groups, **roles
            As for `Fit.predict`. Rows with the same unseen label share one new group, which is
            drawn afresh at each draw.

        Returns
        -------
        InferenceData or DataTree
            `idata` with the simulated responses.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> drawn = posterior.posterior_predictive(plant.head(), seed=1)
        >>> drawn["predictions"].sizes["draw"]
        1000
        """
        if new is None and not roles:
            if groups != "known":
                raise SpecError("'groups' applies to new rows. Pass the training rows as `new`.")
            return self.to_arviz(predictive=True, seed=seed)
        drawn = checks.on_new_rows(
            self._info.for_groups(groups), self._draws.reported, new, roles, seed
        )
        return checks.to_arviz(self._info, self._groups() | {"predictions": drawn})

    def prior_predictive(self, draws: int = 500, seed: Any = None) -> Any:
        """Return parameters and responses drawn from the prior alone.

        Parameters
        ----------
        draws
            The number of draws.
        seed
            One seed gives one result.

        Returns
        -------
        InferenceData or DataTree
            The groups ``prior``, ``prior_predictive`` and ``observed_data``. A flat prior cannot be
            drawn from, and the groups' ``attrs["note"]`` say what stands in for it.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> posterior.prior_predictive(draws=50, seed=1)["prior"].sizes["draw"]
        50
        """
        return checks.prior_data(self._info, self._problem, draws, seed)

    def sensitivity(self) -> Report:
        """Return how far each parameter moves as the prior is raised to a power, with no refit.

        Returns
        -------
        Report
            Each parameter's mean under a weaker and a stronger prior.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> "air_flow" in posterior.sensitivity().to_frame().index
        True
        """
        return sensitivity.power_scaling(self._info, self._r_factor or self._problem, self._pooled)

    def loo(self, refit: int = 20, *, by: str | None = None) -> Loo:
        """Return the leave-one-out predictive score: exact if conjugate, or else by reweighting.

        Parameters
        ----------
        refit
            The most rows with a bad Pareto k to sample again without, the worst first.
        by
            A grouping factor. Each of its levels is then left out whole, and is predicted as a new
            group.

        Returns
        -------
        Loo
            The score ``elpd``, its ``se``, and each row's part in ``pointwise``.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> int(posterior.loo().pointwise["elpd"].idxmin())
        20
        """
        if not isinstance(refit, Integral) or isinstance(refit, bool) or refit < 0:
            raise SpecError(f"'refit' is the most rows to refit: a whole number, not {refit!r}.")
        if (key := (refit, by)) not in self._loos:
            self._loos[key] = leave_one_out(
                self._info, self._problem, self._draws, refit, self._unwidened, self._used, by
            )
        return replace(self._loos[key], pointwise=self._loos[key].to_frame())

    def update(self, new: Any, y: Any = None, *, seed: Any = None, **roles: Any) -> "Posterior":
        """Return the exact posterior of a conjugate model after more rows. This one is unchanged.

        The prior and the formula's levels, knots and scalings stay as the first rows set them.

        Parameters
        ----------
        new
            The rows, in memory or in Dask.
        y
            Their response, for a model made from arrays.
        seed
            The seed of the new draws.
        **roles
            As for `score`.

        Returns
        -------
        Posterior
            The posterior of the old rows and the new.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant[:12], prior="uniform")
        >>> model.sample(seed=1).update(plant[12:], seed=1).coef.round(2).to_dict()
        {'Intercept': -44.13, 'air_flow': 1.02}
        """
        model, problem = self._info, self._r_factor or self._problem
        chains, length, _ = self._draws.reported.shape
        request = Request(length, chains, generator(seed))
        if isinstance(model, ConjugateInfo):
            updated: Posterior = model.posterior_after(new, with_response(roles, y), request)
            return updated
        if inference.has_sampling_weights(model):
            raise sampling_weights.refusal("update()", "Fit the model again on all the rows.")
        lacking = (
            "the fit holds neither its rows nor their R factor, which a file keeps only with "
            "data=True if it would give back a row"
        )
        unsupported_reason = lacking if problem is None else ridge.unsupported_reason(problem)
        if unsupported_reason:
            raise SpecError(
                f"update() continues a 'gaussian' likelihood under Gaussian or flat priors, and "
                f"here {unsupported_reason}. Fit the model again on all the rows."
            )
        assert problem is not None
        assert isinstance(model, LinearInfo)
        with computing():
            model, grown = updating.extend(model, problem, new, with_response(roles, y))
            lone = lone_rows.after_update(problem, self._lone_rows, grown)
        if model.spec.weight_type == "auto" and model.count % 1:
            raise sampling_weights.refusal("update()", "The new weights are fractional.")
        draws = samplers.sample(grown, request, "conjugate")
        return Posterior(model, None, draws, tuning=self.tuning, _r_factor=grown, _lone_rows=lone)

    def _packed(self, data: bool) -> archive.Packed:
        known, problem = vars(self).get("evidence"), self._r_factor or self._problem
        record, groups = posteriors.pack(self._info, self._draws, self._moments, known)
        more, factor = posteriors.pack_r_factor(self._info, problem, self._lone_rows, data)
        return record | more, groups | factor

    @cached_property
    def evidence(self) -> Evidence:
        """The log marginal likelihood with its standard error."""
        if inference.has_sampling_weights(self._info):
            raise sampling_weights.refusal("The evidence", "Compare models by loo().")
        if self._draws.evidence is None:
            raise SpecError(
                "This posterior cannot give its evidence. If it was loaded from a file, read "
                "log_evidence before saving it, and the file will keep the value."
            )
        with computing():
            return self._draws.evidence()

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood. A flat prior counts as density 1."""
        return float(self.evidence.value)

    @property
    def closed_form(self) -> dict[str, Any] | None:
        """The posterior's own parameters by name, if it is conjugate.

        A regression has the updated "mean", "precision", "shape" and "rate". With sigma fixed, the
        coefficients are Normal(mean, precision^-1). Otherwise tau = 1 / sigma² is Gamma(shape,
        rate), and given tau they are Normal(mean, (tau · precision)^-1).
        """
        if self._draws.closed_form is None:
            return None
        form = {name: np.copy(at)[()] for name, at in self._draws.closed_form().items()}
        if "precision" in form:
            terms = self.coef.index
            form["mean"] = pd.Series(form["mean"], terms)
            form["precision"] = pd.DataFrame(form["precision"], terms, terms)
        return form

    @cached_property
    def _ellipse(self) -> Ellipse | None:
        if self._draws.closed_form is None or self._info.layout.size > _LARGEST_CLOSED_FORM:
            return None
        with computing():
            form = self._draws.closed_form()
            return Ellipse.conjugate(form) if "precision" in form else None

    @property
    def _interval_kind(self) -> str:
        return "equal-tailed credible"

    def _distribution(self, *, spread: bool = False) -> ParameterDistribution:
        draws, ellipse = np.asfortranarray(self._pooled), self._ellipse if spread else None
        return ParameterDistribution(
            self._info.layout, self._vector, draws, ellipse, self._interval_kind
        )

    def thinned(self, draws: int) -> Self:
        """Return the posterior with fewer, evenly spaced draws, to predict sooner.

        Parameters
        ----------
        draws
            The draws to keep in each chain.

        Returns
        -------
        Posterior
            A copy whose `coef` and `sd` stay those of all the draws.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> posterior.thinned(100).coef.equals(posterior.coef)
        True
        """
        length = self._draws.reported.shape[1]
        if not isinstance(draws, Integral) or not 0 < draws <= length:
            raise SpecError(f"'draws' must be a whole number from 1 to {length:,}, not {draws!r}.")
        kept = np.arange(draws) * length // draws
        fewer = replace(
            self._draws,
            reported=self._draws.reported[:, kept],
            statistics={name: at[:, kept] for name, at in self._draws.statistics.items()},
            mixing=None,
            population=None,
            moments=partial(tuple, self._moments),
        )
        return replace(self, _draws=fewer)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return every parameter's mean, sd, equal-tailed interval and diagnostics.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        DataFrame
            One row a parameter.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> posterior.to_frame().columns.tolist()
        ['mean', 'sd', 'lower', 'upper', 'r_hat', 'ess']
        """
        return self._table(check_level(level), self._info.layout.shown)

    def _table(self, level: float, entries: Array) -> pd.DataFrame:
        lower, upper = ends = np.array(tails(self._pooled[:, entries], level))
        if population := self._draws.population:
            kept = self._info.layout.without_effects[1]
            own = np.isin(entries, kept)
            drawn = population.reported[..., np.searchsorted(kept, entries[own])]
            ends[:, own] = tails(np.concatenate(drawn), level)
        columns = {"mean": self._vector[entries], "sd": self._spread[entries]}
        columns |= {"lower": lower, "upper": upper}
        if isinstance(self._info, LinearInfo) and (self._pooled[:, entries] == 0).any():
            columns["inclusion"] = self._inclusion[entries]
        mixing = {"r_hat": self.mixing.r_hat[entries], "ess": self.mixing.ess_bulk[entries]}
        return pd.DataFrame(columns | mixing, self._info.layout.labels_of(entries))

    def summary(self, level: float = 0.95) -> Report:
        """Return the table of `to_frame`, with notes on the rows and the sampler.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        Report
            It prints as text, or as HTML in a notebook.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> posterior = bl.Model("stack_loss ~ air_flow", plant).sample(seed=1)
        >>> posterior.summary(level=0.9).to_frame().shape
        (3, 6)
        """
        frame = self.to_frame(level)
        intervals = f"{100 * level:g}% intervals: {self._interval_kind}."
        report = Report(
            self._info.heading,
            frame,
            (*self._remarks, intervals, *filter(None, [self._goodness]), self._account),
            details=(self._account,) * self._is_routine,
            label=self._labels,
        )
        return self.smooths._added_to(report)

    @property
    def _is_routine(self) -> bool:
        """Whether the sampler's account holds nothing that changes how the table is read."""
        generalised = inference.is_generalised(self._info) or not self._info.probabilistic
        return not (self._draws.fault or generalised)

    @property
    def _account(self) -> str:
        """How many draws there are, and their diagnostics."""
        chains, length = (self._draws.population or self._draws).reported.shape[:2]
        drawn = f"of {chains} chains × {length:,}"
        if inference.is_generalised(self._info):
            return f"A generalised posterior {drawn}, widened to the sandwich. {self.diagnostics}"
        return f"Posterior {drawn}. {self.diagnostics}"


def _groups(layout: Layout, draws: Draws) -> checks.Groups:
    return {
        "posterior": layout.split(draws.reported.copy()),
        "sample_stats": {name: at.copy() for name, at in draws.statistics.items()},
    }
