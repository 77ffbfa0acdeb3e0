"""The risk sets of Cox's partial likelihood, as sums that cost O(rows) after one sort.

Each distinct (stratum, event time) is a *step*. Steps are ordered by stratum and then by falling
time, so a step's risk set is that of the step before it plus the rows that join at it.

With r = weight · exp(eta), S the sum of r over a step's risk set and T its sum over the step's
events, Efron's rule charges the step's d events log(S - f T) at f = 0, 1/d, ..., (d - 1)/d.
Breslow's charges them all at f = 0. Each such charge is a *term*.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed


class RiskSets:
    """The steps and terms of some survival data. Sums run along the last axis."""

    def __init__(self, y: Observed, efron: bool) -> None:
        self.row_stratum = np.unique(y["stratum"], return_inverse=True)[1]
        times, rank = np.unique(-y["y"], return_inverse=True)
        key, died = self.row_stratum * len(times) + rank, y["event"] > 0
        steps = np.unique(key[died])
        self.stratum, self.time = steps // len(times), -times[steps % len(times)]

        # Running sums within strata double their span each round: the reach, and where it holds.
        longest = int(np.bincount(self.stratum).max(initial=0))
        reaches = 2 ** np.arange(longest.bit_length() if longest < len(steps) else 0)
        self.doublings = [(at, self.stratum[at:] == self.stratum[:-at]) for at in reaches.tolist()]

        # A row joins at the latest event time that it lives to see, if its stratum has one.
        step = np.searchsorted(steps, key)
        at_risk = np.r_[self.stratum, -1][step] == self.row_stratum
        self._step, self._at_risk, self._died = step * at_risk, at_risk, died
        self.joins, self.dies = (
            sparse.csc_array(
                (np.ones(mask.sum()), step[mask], np.r_[0, np.cumsum(mask)]), (len(steps), len(y))
            )
            for mask in (at_risk, died)
        )

        # A weight is a number of copies, so it counts towards the ties.
        self.deaths = self.dies @ y.weigh(y["event"])
        terms = (
            np.ceil(self.deaths * (1 - 1e-12)).astype(int) if efron else np.ones(len(steps), int)
        )
        self.first_term = np.cumsum(terms) - terms
        self.term_step = np.repeat(np.arange(len(steps)), terms)
        within_step = np.arange(terms.sum()) - self.first_term[self.term_step]
        self.fraction = within_step / terms[self.term_step]
        self.multiplicity = (self.deaths / terms)[self.term_step]
        self.tied = bool(self.fraction.any())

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
        total = self.accumulate((self.joins @ by_row).T)
        if not self.tied:
            return total
        total, died = (
            np.take(per_step, self.term_step, axis=-1)
            for per_step in (total, (self.dies @ by_row).T)
        )
        died *= self.fraction
        return np.subtract(total, died, out=total)

    def per_step(self, per_term: Array) -> Array:
        """Sum the terms of each step."""
        return np.add.reduceat(per_term, self.first_term, axis=-1) if self.tied else per_term

    def at_rows(self, per_term: Array) -> Array:
        """Apply the transpose of `at_terms`."""
        summed = self.accumulate(self.per_step(per_term), backwards=True)
        total = np.take(summed, self._step, axis=-1) * self._at_risk
        if self.tied:
            own = self.per_step(self.fraction * per_term)
            total -= np.take(own, self._step, axis=-1) * self._died
        return total


@dataclass(frozen=True)
class RiskSetCurvature:
    """C = diag(expected) - diag(r) M' diag(multiplicity / totals²) M diag(r); M is `at_terms`."""

    sets: RiskSets
    risk: Array
    totals: Array
    expected: Array

    def gram(self, design: Design) -> Array:
        """Return X' C X: the risk sets' second moments less the squares of their means."""
        sums = self.sets.at_terms((design.dense() * self.risk[:, None]).T)
        means = (sums / self.totals).astype(float, copy=False)
        return design.gram(self.expected) - Design(means.T).gram(self.sets.multiplicity)

    def apply(self, direction: Array) -> Array:
        """Return C times a change in the predictor."""
        means = self.sets.at_terms(self.risk * direction) / self.totals
        shared = self.risk * self.sets.at_rows(self.sets.multiplicity * means / self.totals)
        return self.expected * direction - shared.astype(float, copy=False)

    def diagonal(self) -> Array:
        """Return the expected numbers of events, which bound the diagonal from above."""
        return self.expected
