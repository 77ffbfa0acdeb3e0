"""Several models of one response, ranked, weighted and averaged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin import plots
from bayeslin._utils.arguments import check_level
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, number
from bayeslin.data.design.rows import Rows
from bayeslin.errors import BayeslinError, ConvergenceError, DataError, SpecError, listing, unknown
from bayeslin.postfit.checks.loo import standard_error
from bayeslin.postfit.effects.ratios import predictor_scale
from bayeslin.postfit.inference import has_sampling_weights
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.new_rows import eagerly_or_lazily
from bayeslin.results import averaging
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior

_WEIGHTS = {
    "stacking": "stacking",
    "evidence": "probability",
    "aic": "aic_weight",
    "bic": "bic_weight",
}
_RESTARTS = 10  # Of the search for stacking weights, which can stall beside a weight of 0.
_LEAST_WEIGHT = 1e-12  # It keeps the mixture's log finite, and is reported as 0.
_STACKING_GAP = 1e-5  # The mean log score that the stacking weights may still have to gain.


@dataclass(frozen=True, eq=False, repr=False)
class ModelComparison(Report):
    """Several models' table, with the best first, as `compare` returns it.

    Attributes
    ----------
    fits
        The fits by name.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> formulas = {"air": "stack_loss ~ air_flow", "none": "stack_loss ~ 1"}
    >>> ranked = bl.compare({k: bl.Model(f, plant).mle() for k, f in formulas.items()})
    >>> ranked.best
    'air'
    """

    fits: Mapping[str, Fit] = field(kw_only=True)
    _why_no_evidence: str = field(default="", kw_only=True)

    @property
    def best(self) -> str:
        """The name of the model with the highest elpd, or the lowest AIC."""
        return self.frame.index[0]

    def weights(self, kind: str | None = None) -> pd.Series:
        """Return each model's weight.

        Parameters
        ----------
        kind
            For posteriors "stacking", the default, or "evidence". For point fits "aic", the
            default, or "bic".

        Returns
        -------
        Series
            The weights by name. They sum to 1.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> formulas = {"air": "stack_loss ~ air_flow", "none": "stack_loss ~ 1"}
        >>> ranked = bl.compare({k: bl.Model(f, plant).mle() for k, f in formulas.items()})
        >>> ranked.weights("bic").round(2).to_dict()
        {'air': 1.0, 'none': 0.0}
        """
        offered = [name for name, column in _WEIGHTS.items() if column in self.frame]
        kind = offered[0] if kind is None else kind
        if kind not in offered:
            why = self._why_no_evidence if kind == "evidence" else ""
            raise SpecError(f"{unknown('kind of weights', kind, offered)} {why}".strip())
        return self.frame[_WEIGHTS[kind]].rename(kind)

    def predict(
        self, new: Any, kind: str | None = None, level: float | None = 0.95, **roles: Any
    ) -> pd.DataFrame:
        """Predict new rows from the mixture of the models.

        Parameters
        ----------
        new
            The rows.
        kind
            A kind of `weights`. By default the first that is offered.
        level
            The intervals' coverage. None skips them.
        **roles
            As for `Fit.predict`.

        Returns
        -------
        DataFrame
            As `Fit.predict` gives. A discrete response has no interval for a new observation.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> formulas = {"air": "stack_loss ~ air_flow", "none": "stack_loss ~ 1"}
        >>> ranked = bl.compare({k: bl.Model(f, plant).mle() for k, f in formulas.items()})
        >>> ranked.predict({"air_flow": [60]})["mean"].round(1).tolist()
        [17.1]
        """
        classes = {fit._info.classes for fit in self.fits.values()}
        if len(classes) > 1 or len(classes.pop()) > 2:
            raise SpecError("These models' means are of different things. Use predict_proba().")
        level = None if level is None else check_level(level)
        return eagerly_or_lazily(
            partial(averaging.predict, *self._mixture(kind), level), roles, new
        )

    def predict_proba(self, new: Any, kind: str | None = None, **roles: Any) -> pd.DataFrame:
        """Return each class's probability, averaged over the models.

        Parameters
        ----------
        new
            The rows.
        kind
            A kind of `weights`. By default the first that is offered.
        **roles
            As for `Fit.predict`.

        Returns
        -------
        DataFrame
            One column a class.

        Examples
        --------
        >>> votes = bl.datasets.load("anes96")
        >>> models = {x: bl.Model(f"vote ~ {x}", votes, likelihood="bernoulli")
        ...           for x in ("age", "income")}
        >>> ranked = bl.compare({name: model.mle() for name, model in models.items()})
        >>> ranked.predict_proba(votes.head()).shape
        (5, 2)
        """
        parts = zip(*self._mixture(kind), strict=True)
        first, *others = (fit.predict_proba(new, **roles) * share for fit, share in parts)
        return sum((other[first.columns] for other in others), first)

    def _mixture(self, kind: str | None) -> tuple[list[Fit], Array]:
        shares = self.weights(kind).loc[lambda share: share > 0]
        return [self.fits[name] for name in shares.index], shares.to_numpy()

    def plot(self, ax: Any = None) -> Any:
        """Draw each model's distance from the best.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> formulas = {"air": "stack_loss ~ air_flow", "none": "stack_loss ~ 1"}
        >>> ranked = bl.compare({k: bl.Model(f, plant).mle() for k, f in formulas.items()})
        >>> ax = ranked.plot()
        """
        frame = self.frame
        if "elpd" in frame:
            centre, reach = frame["elpd_diff"], 2 * frame["diff_se"]
            label = "elpd less the best model's, ± 2 standard errors (higher is better)"
            return plots.ranking({"elpd": centre}, reach, label, self.heading, ax)
        gaps = {
            name.upper(): frame[name] - frame[name].min()
            for name in ("aic", "bic")
            if name in frame
        }
        return plots.ranking(
            gaps, None, "Excess over the lowest (lower is better)", self.heading, ax
        )


def compare(fits: Mapping[str, Fit], *, evidence: bool = True) -> ModelComparison:
    """Rank models of the same response on the same rows.

    Posteriors get leave-one-out scores, stacking weights and Bayes factors. Point fits get AIC, BIC
    and their weights.

    Parameters
    ----------
    fits
        Two or more posteriors, or two or more point fits, by name.
    evidence
        False skips the Bayes factors, which may cost as much as sampling did.

    Returns
    -------
    ModelComparison
        The table, with the models' weights and their averaged predictions.

    Raises
    ------
    DataError
        If the fits are of different rows, responses or weights.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> formulas = {"air": "stack_loss ~ air_flow", "none": "stack_loss ~ 1"}
    >>> ranked = bl.compare({k: bl.Model(f, plant).mle() for k, f in formulas.items()})
    >>> ranked.to_frame().index.tolist()
    ['air', 'none']
    """
    named = isinstance(fits, Mapping) and all(isinstance(fit, Fit) for fit in fits.values())
    if not named or len(fits) < 2:
        raise SpecError(
            "compare() takes two or more fits by name, such as {'small': small.mle(), "
            "'large': large.mle()}. For one model's estimators, use model.compare()."
        )
    posteriors = {name: fit for name, fit in fits.items() if isinstance(fit, Posterior)}
    points = {name: fit for name, fit in fits.items() if isinstance(fit, PointFit)}
    if posteriors and points:
        raise SpecError(
            f"{listing(posteriors)} and {listing(points)} mix posteriors with point fits, which "
            "share no criterion. Use sample() for all, or mle() for all."
        )
    _require_same_data(fits)
    frame, notes = _by_loo(posteriors) if posteriors else _by_criteria(points)
    refusal = ""
    if posteriors and evidence:
        try:
            factors, note = _bayes_factors(posteriors)
        except BayeslinError as error:
            note = refusal = f"No Bayes factors: {error}"
        else:
            frame = frame.assign(**factors)
        notes.append(note)
    first = next(iter(fits.values()))._info
    heading = f"Models of {first.response or 'the preferences'}, on {first.rows_text}"
    return ModelComparison(heading, frame, tuple(notes), fits=dict(fits), _why_no_evidence=refusal)


def _require_same_data(fits: Mapping[str, Fit]) -> None:
    measures = {}
    for name, fit in fits.items():
        model = fit._info
        if not isinstance(model, LinearInfo) or not model.probabilistic:
            raise SpecError(
                f"'{name}' ({model.title}) is fitted by no likelihood of the response given the "
                "features. Compare it by score() on held-out rows."
            )
        if fit._fingerprint is None:
            raise SpecError(f"'{name}' has no record of its rows. Fit it again on all of them.")
        measures[name] = model.likelihood.measure
    (first, one), *others = fits.items()
    for name, fit in others:
        same_kind = has_sampling_weights(fit._info) == has_sampling_weights(one._info)
        if fit._fingerprint != one._fingerprint or not same_kind:
            mine, theirs = (
                f"{each.response} on {each.rows_text}" for each in (one._info, fit._info)
            )
            raise DataError(
                f"'{first}' ({mine}) and '{name}' ({theirs}) differ in their rows, the rows' "
                "order, their responses or their weights. Fit both to one frame and one response, "
                "and drop incomplete rows first."
            )
        if measures[name] != measures[first]:
            raise SpecError(
                f"'{first}' gives {measures[first]} and '{name}' gives {measures[name]}, which "
                "are not on one scale. Compare them by score() on held-out rows."
            )


def _require_one_kind_of_likelihood(fits: Mapping[str, PointFit]) -> None:
    """A restricted likelihood is that of the residuals, which change with the coefficients."""
    restricted = [name for name, fit in fits.items() if not fit._has_criteria]
    if restricted and len(restricted) < len(fits):
        raise SpecError(
            f"{listing(restricted)} has REML's likelihood and the others have not, so they are not "
            "on one scale. Fit all with mle()."
        )
    if len({frozenset(fits[name]._info.layout.coords["term"]) for name in restricted}) > 1:
        raise SpecError(
            "REML's likelihood is of what the coefficients leave over, so fits with different "
            "coefficients cannot be compared. Fit all with mle()."
        )


def _by_criteria(fits: Mapping[str, PointFit]) -> tuple[pd.DataFrame, list[str]]:
    _require_one_kind_of_likelihood(fits)
    rows = [(*fit._criterion_parts, fit.aic) for fit in fits.values()]
    frame = pd.DataFrame(rows, list(fits), ["loglik", "parameters", "aic"])
    notes = ["Lower is better. A weight is proportional to exp(-criterion / 2)."]
    if any(has_sampling_weights(fit._info) for fit in fits.values()):
        notes.append("Under sampling weights the AIC is design-based, and there is no BIC.")
    else:
        frame["bic"] = [fit.bic for fit in fits.values()]
    if len(exact := frame.index[~np.isfinite(frame["loglik"])]):
        raise DataError(
            f"{listing(exact)} fits exactly, so it has no finite likelihood to compare."
        )
    if len(large := frame.index[frame["parameters"].isna()]):
        raise DataError(
            f"{listing(large)} has too many shrunk coefficients for an AIC, or has sampling "
            "weights and no standard errors. Compare by score() on held-out rows."
        )
    for name in frame.columns.intersection(["aic", "bic"]):
        frame[f"{name}_weight"] = special.softmax(-frame[name] / 2)
    return frame.sort_values("aic", kind="stable"), notes


def _by_loo(fits: Mapping[str, Posterior]) -> tuple[pd.DataFrame, list[str]]:
    loos = {name: fit.loo() for name, fit in fits.items()}
    loos = dict(sorted(loos.items(), key=lambda item: -item[1].elpd))
    pointwise = np.array([loo.pointwise["elpd"] for loo in loos.values()])
    best = next(iter(loos.values()))
    weights = best.pointwise["weight"].to_numpy()
    rows = [(loo.elpd, loo.se, loo.p) for loo in loos.values()]
    frame = pd.DataFrame(rows, list(loos), ["elpd", "se", "p_loo"]).assign(
        elpd_diff=(pointwise - pointwise[0]) @ weights,
        diff_se=[standard_error(each - pointwise[0], weights, best.sampling) for each in pointwise],
        stacking=_stack(pointwise, weights),
    )
    meaning = (
        "elpd: the leave-one-out log predictive density; higher is better. A difference within "
        "two of its standard errors is weak. stacking: the mixture that predicts best."
    )
    troubled = {name: loo for name, loo in loos.items() if loo.unreliable}
    return frame, [meaning, *(f"{name}: {loo.account}" for name, loo in troubled.items())]


def _stack(pointwise: Array, weights: Array) -> Array:
    """Return the mixture of the models' densities that has the highest leave-one-out score."""
    from scipy.optimize import minimize

    densities, shares = np.exp(pointwise - pointwise.max(axis=0)), weights / weights.sum()

    def loss(mixture: Array) -> tuple[float, Array]:
        """The mixture's sum enters as a Lagrange term, whose multiplier is known to be 1."""
        mixed = mixture @ densities
        return mixture.sum() - shares @ np.log(mixed), 1 - densities @ (shares / mixed)

    mixture = np.full(len(densities), 1 / len(densities))
    settings = {
        "bounds": [(_LEAST_WEIGHT, 2)] * len(mixture),
        "options": {"ftol": 0, "gtol": 1e-10},
    }
    for _ in range(_RESTARTS):
        mixture = mixture * (1 - loss(mixture)[1])  # A step of EM, which leaves any steep edge.
        mixture = minimize(loss, mixture, method="L-BFGS-B", jac=True, **settings).x
        if loss(mixture)[1].min() > -_STACKING_GAP:  # By concavity, the gradient bounds the gap.
            break
    else:
        raise ConvergenceError("The stacking weights did not converge. Compare fewer models.")
    mixture[mixture < 2 * _LEAST_WEIGHT] = 0
    return mixture / mixture.sum()


def _bayes_factors(fits: Mapping[str, Posterior]) -> tuple[dict[str, pd.Series], str]:
    """Return the table's columns and their note, or raise the reason that there are none."""
    if grouped := [name for name, fit in fits.items() if fit._info.encoder.groupings]:
        raise SpecError(
            f"the evidence is not computed under group terms or smooths, which {listing(grouped)} "
            "has. The ranking is by leave-one-out alone."
        )
    flat = {name: _flat_priors(fit) for name, fit in fits.items()}
    if len(set(flat.values())) > 1:
        each = "; ".join(
            f"{name}: {listing(sorted(on)) or 'none'}" for name, (on, _) in flat.items()
        )
        raise SpecError(
            "a flat prior has an arbitrary constant, which cancels only if every "
            f"model has it, on the same scale. The flat priors are, in {each}. "
            "Give proper priors to those that differ."
        )
    evidences = {name: fit.evidence for name, fit in fits.items()}
    logs = pd.Series({name: evidences[name].value - _log_unit(fit) for name, fit in fits.items()})
    worst = max(evidence.se for evidence in evidences.values())
    note = (
        "log_bf: the log Bayes factor against the likeliest model"
        + (f", with Monte Carlo errors up to {number(worst, 2)}" if worst else "")
        + ". probability: under equal prior odds. Both depend on the priors' widths, "
        "however weak those are."
    )
    if tuned := [name for name, fit in fits.items() if fit.tuning]:
        note += f" They favour {listing(tuned)}, whose lam was chosen on these rows."
    odds = np.exp(logs - logs.max())
    return {"log_bf": logs - logs.max(), "probability": odds / odds.sum()}, note


def _log_unit(fit: Posterior) -> float:
    """Return what the units of a `precision` column add to the log evidence.

    A row's noise is sigma / sqrt(precision), so those units stretch sigma, and a flat prior's
    constant with it. The constant cancels between models once it is put on the noise of a typical
    row, whose precision is the geometric mean.
    """
    problem = fit._problem
    assert problem is not None
    at = problem.parameters.scale_position
    if "precision" not in problem.likelihood.roles or at is None or not problem.improper[at]:
        return 0.0
    return float(problem.rows.fold(_summed_log_precision)) / problem.rows.count / 2


def _summed_log_precision(block: Rows) -> Array:
    return block.y.total(np.log(block.y.precision))


def _flat_priors(fit: Posterior) -> tuple[frozenset[str], object]:
    """Return the names of the parameters with flat priors, and the scale that they are on."""
    assert fit._problem is not None
    names = frozenset(np.array(fit._problem.parameters.names)[fit._problem.improper].tolist())
    return names, predictor_scale(fit._problem.likelihood) if names else None
