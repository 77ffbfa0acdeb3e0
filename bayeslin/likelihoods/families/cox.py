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
from bayeslin.likelihoods.baseline import tied
from bayeslin.likelihoods.cones import differences
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.risk_sets import RiskSetCurvature, RiskSets, RiskShares
from bayeslin.likelihoods.support import numbers
from bayeslin.likelihoods.survival import (
    LOG_HAZARD_AT_MEDIAN,
    Baseline,
    Survival,
    require_entry_before_exit,
)

_LARGEST_LOG_RISK = 600  # It leaves room below overflow for sums over many heavy rows.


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
        A column, or a list of columns, whose groups each have their own baseline hazard.
    entry
        The column of times after which each row is at risk. With one row for each spell of a
        subject, it gives covariates that change over time.

    Examples
    --------
    >>> data = bl.datasets.load("strikes")
    >>> likelihood = bl.likelihoods.Cox(ties="breslow")
    >>> fit = bl.Model("duration ~ production", data, likelihood=likelihood).mle()
    >>> float(fit.coef["production"].round(2))
    9.11
    """

    ties: str = "efron"
    strata: str | tuple[str, ...] | None = None

    name: ClassVar[str] = "cox"
    predicts: ClassVar[Predicts] = Predicts.RELATIVE_HAZARD
    independent_rows: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = False
    role_fields: ClassVar[tuple[str, ...]] = ("event", "entry", "strata")
    separation: ClassVar[str] = (
        "the partial likelihood is monotone: the events are separated in time"
    )

    def __post_init__(self) -> None:
        self._check_word("ties", ["efron", "breslow"])
        if isinstance(self.strata, list) and _are_names(self.strata):
            object.__setattr__(self, "strata", tuple(self.strata))

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Cox proportional hazards regression"

    @property
    def loss_text(self) -> str:
        return f"event·(log Σ_(j at risk) exp(η_j) - η), {self.ties.capitalize()}'s ties"

    @property
    def roles(self) -> dict[str, Any]:
        """Several columns of strata take the roles "strata", "strata 2" and so on."""
        roles = super().roles
        if isinstance(self.strata, tuple) and _are_names(self.strata):
            further = {f"strata {at}": name for at, name in enumerate(self.strata[1:], 2)}
            roles |= {"strata": self.strata[0], **further}
        return roles

    @property
    def prediction_roles(self) -> tuple[str, ...]:
        return tuple(role for role in self.roles if role.startswith("strata"))

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        times = numbers(response, "finite times from 0 up", lambda v: v >= 0)
        events = self.events(response, roles)
        if not events.any():
            raise DataError(f"Column '{self.event}' marks no event, so there is nothing to fit.")
        if self.entry is None:
            columns = {"y": tied(times)}
        else:
            exits, entries = np.split(tied(np.r_[times, numbers(roles["entry"])]), 2)
            require_entry_before_exit(roles["entry"], response, entries < exits)
            columns = {"y": exits, "entry": entries}
        labels = self.conditions(roles)
        strata = pd.factorize(labels["label"])[0] if labels else np.zeros(len(times), int)
        return {**columns, "event": events, "stratum": strata, **labels}

    def conditions(self, roles: Roles) -> dict[str, Array]:
        """Return each row's stratum as a label that JSON can hold."""
        columns = [_labels(roles[role]) for role in self.prediction_roles if role in roles]
        if len(columns) > 1:
            position, found = pd.MultiIndex.from_arrays(columns).factorize()
            columns = [np.array([_joined(labels) for labels in found], object)[position]]
        return {"label": columns[0]} if columns else {}

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return 0.0, {}

    def risk_sets(self, y: Observed) -> RiskSets:
        """Sort the rows into risk sets."""
        return RiskSets(y, efron=self.ties == "efron")

    def _shares(self, eta: Array, y: Observed) -> RiskShares:
        return RiskShares(y.derived(self.risk_sets), eta, y)

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        raise SpecError(
            "Cox's partial likelihood ties the rows together: no row has its own density."
        )

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return _loss(self._shares(eta, y), eta, y)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        """Return the martingale residuals."""
        return {"eta": -self.first_order(eta, y, extras)["eta"] / y.frequencies}

    def first_order(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": _expected_events(self._shares(eta, y)) - y.weigh(y["event"])}

    def expansion(
        self, eta: Array, y: Observed, extras: Extras
    ) -> tuple[Array, Score, SecondOrder]:
        shares = self._shares(eta, y)
        expected = _expected_events(shares)
        return (
            _loss(shares, eta, y),
            {"eta": expected - y.weigh(y["event"])},
            SecondOrder(RiskSetCurvature(shares, expected)),
        )

    def recession(self, y: Observed) -> sparse.csr_array:
        """The loss never rises if no row gains on an event whose risk set it is in."""
        return differences(*y.derived(self.risk_sets).dominance(), len(y))

    def baseline(self, eta: Array, y: Observed, extras: Extras) -> Baseline:
        """Each term adds multiplicity / (S - f T): Breslow's estimate, or Efron's form of it."""
        sets, log_hazard = y.derived(self.risk_sets), self._shares(eta, y).log_baseline()
        first_rows = np.unique(sets.row_stratum, return_index=True)[1]
        edges = np.searchsorted(sets.stratum, np.arange(1, len(first_rows)))
        times, curves = (
            tuple(part[..., ::-1] for part in np.split(steps, edges, axis=-1))
            for steps in (sets.time, log_hazard)
        )
        strata = tuple(y["label"][first_rows]) if "label" in y.columns else (0,)
        column = ", ".join(self.roles[role] for role in self.prediction_roles) or None
        return Baseline(column, strata, times, curves)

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
        shift = pt.maximum((eta.max() + eta.min()) / 2, eta.max() - _LARGEST_LOG_RISK)
        sets, centred = y.derived(self.risk_sets), eta - disconnected_grad(shift)
        risk = y.weigh(pt.exp(centred))
        joined, died = (
            pt.inc_subtensor(pt.zeros(len(sets.stratum))[step], risk[row])
            for step, row in (sets.joins.nonzero(), sets.dies.nonzero())
        )
        if sets.ranges:
            at_risk = sets.ranges.pymc_at_positions(risk)
        else:
            at_risk = joined if sets.doublings else pt.cumsum(joined)
            for reach, within in sets.doublings:
                at_risk = pt.inc_subtensor(at_risk[reach:], at_risk[:-reach] * within)
        totals = at_risk[sets.term_step] - sets.fraction * died[sets.term_step]
        return (sets.multiplicity * pt.log(totals)).sum() - (y.weigh(y["event"]) * centred).sum()


def _are_names(strata: Any) -> bool:
    """Tell a list of columns from a list of the rows' own labels, in which some label repeats."""
    return all(isinstance(name, str) for name in strata) and 0 < len(set(strata)) == len(strata)


def _labels(column: pd.Series) -> Array:
    """Return text and numbers as they are, and anything else, such as a date, as its text."""
    position, found = pd.factorize(column, use_na_sentinel=False)
    labels = [at if isinstance(at, str | int | float) else str(at) for at in found.tolist()]
    return np.array(labels, object)[position]


def _joined(labels: tuple[Any, ...]) -> str:
    """Return one label for several, which is the same whether a number is stored as 1 or 1.0."""
    return ", ".join(repr(at if isinstance(at, str) or at % 1 else int(at)) for at in labels)


def _loss(shares: RiskShares, eta: Array, y: Observed) -> Array:
    peak = eta.max(axis=-1, keepdims=True)
    loss = shares.log_totals(peak) @ shares.sets.multiplicity - (eta - peak) @ y.weigh(y["event"])
    return np.where(np.isfinite(loss), loss, np.inf)


def _expected_events(shares: RiskShares) -> Array:
    return shares.spread(shares.sets.multiplicity)
