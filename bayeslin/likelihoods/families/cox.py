"""Cox's partial likelihood: proportional hazards with the baseline left free."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import DataError, SpecError
from bayeslin.likelihoods.base import Extras, Roles, Score, SecondOrder
from bayeslin.likelihoods.cones import differences
from bayeslin.likelihoods.risk_sets import RiskSetCurvature, RiskSets
from bayeslin.likelihoods.support import numbers
from bayeslin.likelihoods.survival import LOG_HAZARD_AT_MEDIAN, Baseline, Survival


@dataclass(frozen=True, repr=False)
class Cox(Survival):
    """Each event is a draw from its risk set, with odds exp(eta). There is no intercept.

    Parameters
    ----------
    event
        The column that is 1 where the time ends in the event and 0 where it is censored.
    ties
        "efron" or "breslow": how events at one time share their risk set.
    strata
        A column whose groups each have their own baseline hazard.
    """

    ties: str = "efron"
    strata: str | None = None

    name: ClassVar[str] = "cox"
    independent_rows: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = False
    role_fields: ClassVar[tuple[str, ...]] = ("event", "strata")
    prediction_roles: ClassVar[tuple[str, ...]] = ("strata",)
    separation: ClassVar[str] = (
        "the partial likelihood is monotone: the events are separated in time"
    )

    def __post_init__(self) -> None:
        self._check_word("ties", ["efron", "breslow"])

    @property
    def title(self) -> str:
        return "Cox proportional hazards regression"

    @property
    def loss_text(self) -> str:
        return f"event·(log Σ_(j at risk) exp(η_j) - η), {self.ties.capitalize()}'s ties"

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        times = numbers(response, "finite times from 0 up", lambda v: v >= 0)
        events = self.events(response, roles)
        if not events.any():
            raise DataError(f"Column '{self.event}' marks no event, so there is nothing to fit.")
        labels = self.conditions(roles)
        strata = pd.factorize(labels["label"])[0] if labels else np.zeros(len(times), int)
        return {"y": times, "event": events, "stratum": strata, **labels}

    def conditions(self, roles: Roles) -> dict[str, Array]:
        """Return each row's stratum as a label that JSON can hold: a date becomes its text."""
        if "strata" not in roles:
            return {}
        position, found = pd.factorize(roles["strata"], use_na_sentinel=False)
        labels = [at if isinstance(at, str | int | float) else str(at) for at in found.tolist()]
        return {"label": np.array(labels, object)[position]}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return 0.0, {}

    def risk_sets(self, y: Observed) -> RiskSets:
        """Sort the rows into risk sets."""
        return RiskSets(y, efron=self.ties == "efron")

    def _risks(self, eta: Array, y: Observed) -> tuple[RiskSets, Array, Array, Array]:
        """Return the risk sets, eta less its peak, r = weight · exp of that, and S - f T."""
        sets, centred = y.derived(self.risk_sets), eta - eta.max(axis=-1, keepdims=True)
        # A late risk set can lie far below the peak, where only a wider exponent holds it.
        risk = y.weigh(np.exp(centred.astype(np.longdouble) if centred.min() < -300 else centred))
        return sets, centred, risk, sets.at_terms(risk)

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        raise SpecError(
            "Cox's partial likelihood ties the rows together: no row has its own density."
        )

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        sets, centred, _, totals = self._risks(eta, y)
        return _loss(sets, centred, totals, y)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return the martingale residuals."""
        return {"eta": -self.first_order(eta, y, extras)["eta"] / y.frequencies}

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        sets, _, risk, totals = self._risks(eta, y)
        return {"eta": _expected_events(sets, risk, totals) - y.weigh(y["event"])}

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        sets, centred, risk, totals = self._risks(eta, y)
        expected = _expected_events(sets, risk, totals)
        return (
            _loss(sets, centred, totals, y),
            {"eta": expected - y.weigh(y["event"])},
            SecondOrder(RiskSetCurvature(sets, risk, totals, expected)),
        )

    def recession(self, y: Observed) -> sparse.csr_array:
        """Each event must lead its risk set. A chain through one event a step says as much."""
        sets = y.derived(self.risk_sets)
        (step, joiner), (death_step, dead) = sets.joins.nonzero(), sets.dies.nonzero()
        leader = np.empty(len(sets.stratum), int)
        leader[death_step] = dead
        chained = np.flatnonzero(sets.stratum[1:] == sets.stratum[:-1])
        larger = np.r_[leader[step], dead, leader[chained + 1]]
        smaller = np.r_[joiner, leader[death_step], leader[chained]]
        distinct = larger != smaller
        return differences(larger[distinct], smaller[distinct], len(y))

    def baseline(self, eta: Array, y: Observed, extras: Extras) -> Baseline:
        """Each term adds multiplicity / (S - f T): Breslow's estimate, or Efron's form of it."""
        sets, _, _, totals = self._risks(eta, y)
        summed = sets.accumulate(sets.per_step(sets.multiplicity / totals), backwards=True)
        log_hazard = np.log(summed).astype(float) - eta.max(axis=-1, keepdims=True)
        first_rows = np.unique(sets.row_stratum, return_index=True)[1]
        edges = np.searchsorted(sets.stratum, np.arange(1, len(first_rows)))
        times, curves = (
            tuple(part[..., ::-1] for part in np.split(steps, edges, axis=-1))
            for steps in (sets.time, log_hazard)
        )
        strata = tuple(y["label"][first_rows]) if "label" in y.columns else (0,)
        return Baseline(self.strata, strata, times, curves)

    def log_cumulative_hazard(
        self, eta: Array, times: Array, y: Observed, extras: Extras, baseline: Baseline | None
    ) -> Array:
        assert baseline is not None
        return baseline.log_hazard(eta, times, y.columns.get("label"))

    def median(self, eta: Array, y: Observed, extras: Extras, baseline: Baseline | None) -> Array:
        assert baseline is not None
        return baseline.first_time(eta, LOG_HAZARD_AT_MEDIAN, y.columns.get("label"))

    def pymc_loss(self, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad

        # The loss ignores a shift, and this one uses the exponent's range on both sides.
        shift = pt.maximum((eta.max() + eta.min()) / 2, eta.max() - 600)
        sets, centred = y.derived(self.risk_sets), eta - disconnected_grad(shift)
        risk = y.weigh(pt.exp(centred))
        joined, died = (
            pt.inc_subtensor(pt.zeros(len(sets.stratum))[step], risk[row])
            for step, row in (sets.joins.nonzero(), sets.dies.nonzero())
        )
        at_risk = joined if sets.doublings else pt.cumsum(joined)
        for reach, within in sets.doublings:
            at_risk = pt.inc_subtensor(at_risk[reach:], at_risk[:-reach] * within)
        totals = at_risk[sets.term_step] - sets.fraction * died[sets.term_step]
        return (sets.multiplicity * pt.log(totals)).sum() - (y.weigh(y["event"]) * centred).sum()


def _loss(sets: RiskSets, centred: Array, totals: Array, y: Observed) -> Array:
    log_totals = np.log(totals).astype(float, copy=False)
    loss = log_totals @ sets.multiplicity - centred @ y.weigh(y["event"])
    return np.where(np.isfinite(loss), loss, np.inf)


def _expected_events(sets: RiskSets, risk: Array, totals: Array) -> Array:
    return (risk * sets.at_rows(sets.multiplicity / totals)).astype(float, copy=False)
