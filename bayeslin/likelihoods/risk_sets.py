"""The risk sets of Cox's partial likelihood, as sums that need one sort and no subtraction.

Each distinct (stratum, event time) is a *step*. Steps are ordered by stratum and then by falling
time, so each row is at risk over one unbroken range of steps. Without late entry that range runs to
the end of the stratum, and the sums over the risk sets are running sums.

With r = weight · exp(eta), S the sum of r over a step's risk set and T its sum over the step's
events, Efron's rule charges the step's d events log(S - f T) at f = 0, 1/d, ..., (d - 1)/d.
Breslow's charges them all at f = 0. Each such charge is a *term*.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.range_sums import RangeSums

# A total this far below its scale can still be squared, or inverted and squared, without overflow.
_SMALLEST_TOTAL = 1e-130


class RiskSets:
    """The steps and terms of some survival data. Sums run along the last axis.

    Attributes
    ----------
    stratum, time
        Those of each step.
    first, last
        The first and the last step at which each row is at risk, where `at_risk` holds.
    deaths
        The weight of each step's events.
    term_step, fraction, multiplicity
        Each term's step, its f, and how many events it charges.
    """

    def __init__(self, y: Observed, efron: bool) -> None:
        self.row_stratum = np.unique(y["stratum"], return_inverse=True)[1]
        times, rank = np.unique(-y["y"], return_inverse=True)
        origin, self._died = self.row_stratum * len(times), y["event"] > 0
        keys = np.sort((origin + rank)[self._died])
        steps = keys[np.diff(keys, prepend=-1) > 0]
        self.stratum, self.time = steps // len(times), -times[steps % len(times)]

        # Running sums within strata double their span each round: the reach, and where it holds.
        longest = int(np.bincount(self.stratum).max(initial=0))
        reaches = 2 ** np.arange(longest.bit_length() if longest < len(steps) else 0)
        self.doublings = [(at, self.stratum[at:] == self.stratum[:-at]) for at in reaches.tolist()]

        # A row is at risk at the event times that come after its entry, up to its own time.
        late = "entry" in y.columns
        after_entry = np.searchsorted(times, -y["entry"]) if late else len(times)
        first, self.last = (
            np.searchsorted(steps, origin + rank),
            np.searchsorted(steps, origin + after_entry) - 1,
        )
        self.at_risk = first <= self.last
        self.first = first * self.at_risk
        self.ranges = RangeSums(first, self.last, len(steps)) if late else None
        self.joins, self.dies = (
            sparse.csc_array(
                (np.ones(mask.sum()), first[mask], np.r_[0, np.cumsum(mask)]), (len(steps), len(y))
            )
            for mask in (self.at_risk, self._died)
        )

        # Whole weights are copies, which tie with each other. Others have an arbitrary scale, so
        # only the rows count towards the ties, as in R's coxph.
        self.deaths = self.dies @ y.weigh(y["event"])
        ties = self.dies @ y["event"] if (y.frequencies % 1).any() else self.deaths
        terms = ties.astype(int) if efron else np.ones(len(steps), int)
        self.first_term = np.cumsum(terms) - terms
        self.term_step = np.repeat(np.arange(len(steps)), terms)
        within_step = np.arange(terms.sum()) - self.first_term[self.term_step]
        self.fraction = within_step / terms[self.term_step]
        self.multiplicity = (self.deaths / terms)[self.term_step]
        self.tied = bool(self.fraction.any())
        # Only the terms after a step's first need T, and there are often few of them.
        self._later_terms, has_ties = np.flatnonzero(self.fraction), terms > 1
        self._tied_deaths = self.dies.tocsr()[np.flatnonzero(has_ties)]
        self._among_tied = (np.cumsum(has_ties) - 1)[self.term_step[self._later_terms]]

    def accumulate(self, per_step: Array, backwards: bool = False) -> Array:
        """Return running sums that restart in each stratum, with no subtraction to lose digits."""
        order = slice(None, None, -1 if backwards else 1)
        if not self.doublings:
            return np.cumsum(per_step[..., order], axis=-1)[..., order]
        values = per_step[..., order].copy()
        for reach, within in self.doublings:
            values[..., reach:] += values[..., :-reach] * within[order]
        return values[..., order]

    def at_terms(self, per_row: Array) -> Array:
        """Return S - f T for each term, for any values in the place of r."""
        by_row = np.ascontiguousarray(per_row.T)
        if self.ranges:
            total = self.ranges.at_positions(by_row).T
        else:
            total = self.accumulate((self.joins @ by_row).T)
        if not self.tied:
            return total
        died = (self._tied_deaths @ by_row).take(self._among_tied, axis=0)
        by_term = total.T.take(self.term_step, axis=0)
        by_term[self._later_terms] -= (died.T * self.fraction[self._later_terms]).T
        return by_term.T

    def per_step(self, per_term: Array) -> Array:
        """Sum the terms of each step."""
        return np.add.reduceat(per_term, self.first_term, axis=-1) if self.tied else per_term

    def at_rows(self, per_term: Array) -> Array:
        """Apply the transpose of `at_terms`."""
        if self.ranges:
            total = self.ranges.over_ranges(self.per_step(per_term).T).T
        else:
            summed = self.accumulate(self.per_step(per_term), backwards=True)
            total = np.take(summed, self.first, axis=-1) * self.at_risk
        if self.tied:
            own = self.per_step(self.fraction * per_term)
            total -= np.take(own, self.first, axis=-1) * self._died
        return total

    def dominance(self) -> tuple[Array, Array]:
        """Return few pairs of rows whose order implies that each event leads its risk set.

        One event of each step is its leader. A row that is below a leader is below the leaders of
        all that leader's later steps too, so the row's next pair skips those steps.
        """
        death_step, dead = self.dies.nonzero()
        leader = np.empty(len(self.stratum), int)
        leader[death_step] = dead
        larger, smaller = [dead], [leader[death_step]]
        row = np.flatnonzero(self.at_risk)
        step = self.first[row] + (leader[self.first[row]] == row)
        while (left := step <= self.last[row]).any():
            row, step = row[left], step[left]
            larger.append(leader[step])
            smaller.append(row)
            step = self.last[leader[step]] + 1
        above, below = np.concatenate(larger), np.concatenate(smaller)
        return above[above != below], below[above != below]


class _Band(NamedTuple):
    """Risks and totals over exp(shift). The terms that another band holds have infinite totals."""

    shift: Array
    risk: Array
    totals: Array


class RiskShares:
    """Each row's share of each term's total risk, r / (S - f T), at some predictors.

    exp(eta) is taken relative to the largest eta. A risk set that lies hundreds below that would
    underflow, so such terms form a further *band*, relative to their own largest eta. One band is
    nearly always enough.
    """

    def __init__(self, sets: RiskSets, eta: Array, y: Observed) -> None:
        self.sets, self._bands = sets, list[_Band]()
        shift, pending = eta.max(axis=-1, keepdims=True), np.array(True)
        while True:
            # A row above the shift is in no pending risk set, so its risk may be anything finite.
            risk = y.weigh(np.exp(np.minimum(eta - shift, 0)))
            totals = sets.at_terms(risk)
            small = pending & (totals < _SMALLEST_TOTAL * y.frequencies.min())
            self._bands.append(_Band(shift, risk, np.where(pending & ~small, totals, np.inf)))
            if not small.any():
                return
            pending, involved = small, sets.at_rows(1.0 * small) > 0
            shift = np.where(involved, eta, eta.min(axis=-1, keepdims=True))
            shift = shift.max(axis=-1, keepdims=True)

    def log_totals(self, level: Array) -> Array:
        """Return log(S - f T) less a level."""
        logs = [np.log(band.totals) + (band.shift - level) for band in self._bands]
        return np.minimum.reduce(logs)

    def means(self, per_row: Array) -> Array:
        """Return each term's mean of some values of the rows, weighted by their shares."""
        first, *rest = (
            self.sets.at_terms(per_row * band.risk) / band.totals for band in self._bands
        )
        return sum(rest, first)

    def spread(self, per_term: Array) -> Array:
        """Apply the transpose of `means`: share out each term's value among its rows."""
        first, *rest = (
            band.risk * self.sets.at_rows(per_term / band.totals) for band in self._bands
        )
        return sum(rest, first)

    def log_baseline(self) -> Array:
        """Return each step's log cumulative hazard at eta = 0: a sum of multiplicity / totals."""
        sets, logs = self.sets, []
        for band in self._bands:
            summed = sets.accumulate(sets.per_step(sets.multiplicity / band.totals), backwards=True)
            with np.errstate(divide="ignore"):
                logs.append(np.log(summed) - band.shift)
        return np.logaddexp.reduce(logs)


@dataclass(frozen=True)
class RiskSetCurvature:
    """C = diag(expected) - P' diag(multiplicity) P, where P holds the `RiskShares`."""

    shares: RiskShares
    expected: Array

    @property
    def sets(self) -> RiskSets:
        """The risk sets."""
        return self.shares.sets

    def gram(self, design: Design) -> Array:
        """Return X' C X: the risk sets' second moments less the squares of their means."""
        means = self.shares.means(design.dense().T)
        return design.gram(self.expected) - Design(means.T).gram(self.sets.multiplicity)

    def apply(self, direction: Array) -> Array:
        """Return C times a change in the predictor."""
        shared = self.shares.spread(self.sets.multiplicity * self.shares.means(direction))
        return self.expected * direction - shared

    def diagonal(self) -> Array:
        """Return the expected numbers of events, which bound the diagonal from above."""
        return self.expected

    def score_residuals(self, design: Array, y: Observed) -> Array:
        """Share the score among single copies of the rows, as (rows, columns) (Lin and Wei, 1989).

        A row gains its distance from the risk set's mean at its own event, and loses that distance,
        times its share of the hazard, at every event that it is at risk for.
        """
        sets, features = self.sets, design.T
        charged = self.shares.means(features) * sets.multiplicity
        gained = features * y["event"] - (sets.per_step(charged) / sets.deaths) @ sets.dies
        lost = features * self.expected - self.shares.spread(charged)
        return (gained - lost / y.frequencies).T
