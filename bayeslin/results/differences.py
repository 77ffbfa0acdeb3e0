"""Says where the MLE, the MAP and the posterior mean differ, and why.

The MLE and the MAP maximise one likelihood, so the step between them is the prior's. The MAP and
the mean describe one posterior, so the step between them is its asymmetry. A parameter's own
posterior is called skewed only if its draws show it. Otherwise the skew is the joint posterior's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.report import number
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.objective.labels import Labels
from bayeslin.postfit.inference import has_sampling_weights
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior

_NOTABLE = 0.25  # In standard errors. A smaller gap moves a 95% interval's coverage by under 0.01.
_NOTABLE_SHARE = 0.1  # Of the estimate itself, where there is no standard error.
_MONTE_CARLO = 2  # A mean of draws must clear the gap by this many of its own standard errors.
# Under slight skew, mean - mode = sd · skewness / 2. Skew is named if that gives this much of it.
_EXPLAINED = 0.5
_FEW_ROWS, _FEW_LEVELS = 30, 50  # For a parameter, a level or a class; and for a grouping factor.
_MOST_NAMED, _MOST_LETTERS = 4, 50  # In a list of parameters. The rest are counted.
_NAMES = {"MLE": "the MLE", "MAP": "the MAP", "mean": "the posterior mean"}


def explain(
    mle: PointFit | None,
    mode: PointFit | None,
    posterior: Posterior | None,
    label: Labels,
    *,
    no_mle: bool,
) -> str:
    """Return a few sentences, or none if there is nothing to compare."""
    given = {"MLE": mle, "MAP": mode, "mean": posterior}
    fits = {name: fit for name, fit in given.items() if fit}
    sentences = []
    if no_mle and mode:
        sentences.append("The data alone give no MLE, so the other estimates rest on the prior.")
    if len(fits) > 1:
        sentences += _Evidence(_table(fits), fits, label, no_mle).sentences()
    return " ".join(sentences)


def _table(fits: dict[str, Any]) -> pd.DataFrame:
    """Return the estimates that all the fits have, with the yardstick that gaps are measured by."""
    parts = {name: _rows(fit) for name, fit in fits.items()}
    both = pd.concat(parts, axis=1, join="inner")
    estimates = both.xs("estimate", axis=1, level=1)
    spreads = both.xs("spread", axis=1, level=1)
    # The smallest spread is the strictest test of agreement.
    spread = spreads.where(spreads > 0).min(axis=1)
    table = estimates.join(both[list(fits)[-1]].drop(columns=["estimate", "spread"]))
    share = estimates.abs().max(axis=1) * _NOTABLE_SHARE / _NOTABLE
    return table.assign(yardstick=spread.fillna(share), has_spread=spread.notna()).droplevel(1)


def _rows(fit: PointFit | Posterior) -> pd.DataFrame:
    """Return a fit's parameters, and then points along each of its smooths."""
    layout, shown = fit._info.layout, fit._info.layout.shown
    table = pd.DataFrame({"name": layout.labels_of(shown), "estimate": fit._vector[shown]})
    if isinstance(fit, Posterior):
        table = table.assign(spread=fit._spread[shown], ess=fit.mixing.ess_bulk[shown])
    else:  # A MAP's standard errors would cost another factorisation, and are not in the table.
        table["spread"] = fit._spread[shown] if fit.kind == "MLE" else np.nan
    tables = [table.assign(entry=shown, place="", is_coefficient=layout.coefficients[shown])]
    for name, smooth in fit.smooths.items():
        curve = smooth.to_frame()
        points = curve.drop(columns=["estimate", "se", "lower", "upper"]).to_numpy()
        places = [f" at {', '.join(map(_text, point))}" for point in points.tolist()]
        curve = curve[["estimate"]].assign(spread=curve["se"], place=places)
        tables.append(curve.assign(name=name, entry=-1, is_coefficient=True))
    table = pd.concat(tables, ignore_index=True)
    return table.set_index(["name", table.groupby("name").cumcount()])


@dataclass(frozen=True)
class _Evidence:
    """Two or three estimators' values, with one row a parameter or a point of a smooth."""

    table: pd.DataFrame
    fits: dict[str, Any]
    label: Labels
    no_mle: bool

    def sentences(self) -> Iterator[str]:
        table, none = self.table, self.table.iloc[:0]
        mode, posterior = self.fits.get("MAP"), self.fits.get("mean")
        zeros = none
        if mode and mode._problem is not None:
            problem = mode._problem
            if problem.kinked.any() or problem.penalty.selected.any():
                at_zero = (table["MAP"] == 0) & (table.get("MLE", np.nan) != 0)
                zeros = table[at_zero & table["is_coefficient"] & (table["entry"] >= 0)]
        first, last = next(iter(self.fits)), list(self.fits)[-1]
        pulled = self._apart("MLE", "MAP" if mode else "mean") if first == "MLE" else none
        skewed = self._apart("MAP", "mean") if mode and last == "mean" else none
        differing = pd.concat([zeros, pulled, skewed])
        if not differing["is_coefficient"].any():
            yield from self._agreement(only_coefficients=len(differing) > 0)
        if len(pulled):
            yield (
                f"The prior moves {self._moved(pulled, 'MAP')}."
                if mode
                else self._without_mode(pulled)
            )
        if len(zeros):
            where = f"the MAP of {self._listed(zeros)} to exactly 0"
            yield f"{'It' if len(pulled) else 'The prior'} sets {where}."
        if len(skewed) and isinstance(posterior, Posterior):
            yield self._asymmetry(skewed, posterior)

    def _apart(self, one: str, other: str) -> pd.DataFrame:
        """Return the rows where two estimates differ: slopes first, and the widest gap first."""
        table = self.table
        gap = (table[other] - table[one]).abs() / table["yardstick"]
        noise = _MONTE_CARLO / np.sqrt(table["ess"].fillna(np.inf)) if other == "mean" else 0
        is_slope = table["is_coefficient"] & ~table.index.str.startswith(INTERCEPT)
        rows = table.assign(gap=gap, is_slope=is_slope)[gap > _NOTABLE + noise]
        rows = rows.sort_values(["is_slope", "is_coefficient", "gap"], ascending=False)
        return rows[~rows.index.duplicated()]

    def _agreement(self, *, only_coefficients: bool) -> Iterator[str]:
        """Yield how closely the estimates agree, as a bound that the table bears out."""
        table = self.table[self.table["is_coefficient"]] if only_coefficients else self.table
        if not len(table):
            return
        estimates = table[list(self.fits)]
        gap = ((estimates.max(axis=1) - estimates.min(axis=1)) / table["yardstick"]).fillna(0).max()
        bound = max(np.ceil(10 * gap) / 10, 0.1)
        within = f"{bound:g} standard error{'s' * int(bound != 1)}"
        if not table["has_spread"].all():
            share = f"{100 * bound * _NOTABLE_SHARE / _NOTABLE:.0f}%"
            within = (
                f"{within}, or {share} where there is none" if table["has_spread"].any() else share
            )
        names = " and ".join(_NAMES[name] for name in self.fits)
        who = "The three estimates" if len(self.fits) == len(_NAMES) else f"T{names[1:]}"
        held = getattr(self.fits.get("MAP"), "held", None)
        what = "coefficient" if only_coefficients or held else "parameter"
        smooths = " and smooth" * bool((table["entry"] < 0).any())
        yield f"{who} agree on every {what}{smooths}, to within {within}."

    def _without_mode(self, rows: pd.DataFrame) -> str:
        """With no MAP to part the two steps, only a symmetric likelihood leaves one cause."""
        problem, row = self.fits["mean"]._problem, rows.iloc[0]
        symmetric = problem and problem.likelihood.quadratic and not problem.groupings
        cause = "The prior and skew, between them, move"
        if symmetric and row["is_coefficient"]:
            cause, rows = "The prior moves", rows[rows["is_coefficient"]]
        return f"{cause} {self._moved(rows, 'mean')}."

    def _asymmetry(self, rows: pd.DataFrame, posterior: Posterior) -> str:
        row, name, problem = rows.iloc[0], self._named(rows), posterior._problem
        gap, (mean, mode) = row["mean"] - row["MAP"], _told_apart(row["mean"], row["MAP"])
        entry, whose = int(row["entry"]), f"the mean of {name}"
        few, held = (
            _scarcity(posterior, entry, self.label, no_mle=self.no_mle),
            list(self.fits["MAP"].held),
        )
        if problem is not None and problem.penalty.selected.any():
            cause, few = "the posterior averages over subsets of the terms", ""
        elif entry >= 0 and _skew_gap(posterior._pooled[:, entry]) / gap >= _EXPLAINED:
            cause, whose = f"the posterior of {name} is skewed", "its mean"
        elif held:
            cause, few = f"the posterior averages over {_joined(held)}, which the MAP holds", ""
        else:
            cause = "the joint posterior is skewed"
        text = (
            f"{cause}, so {whose} ({mean}) lies {'above' if gap > 0 else 'below'} its MAP ({mode})."
        )
        others = f" The two also differ for {self._listed(rows.iloc[1:])}." if len(rows) > 1 else ""
        return (f"With only {few}, {text}" if few else f"T{text[1:]}") + others

    def _named(self, rows: pd.DataFrame) -> str:
        """Name the first row, which may be the point of a smooth where the gap is widest."""
        return self.label(rows.index[0]) + str(rows["place"].iloc[0])

    def _moved(self, rows: pd.DataFrame, other: str) -> str:
        """Say how the first row moves from its MLE to another estimate, and name the rest."""
        start, end = _told_apart(*rows.iloc[0][["MLE", other]])
        to = _NAMES[other].removeprefix("the ")
        others = f", and also {self._listed(rows.iloc[1:])}" if len(rows) > 1 else ""
        return f"{self._named(rows)} from {start} (MLE) to {end} ({to}){others}"

    def _listed(self, rows: pd.DataFrame) -> str:
        names = list(map(self.label, rows.index[:_MOST_NAMED]))
        names = names[: max(1, sum(at <= _MOST_LETTERS for at in accumulate(map(len, names))))]
        rest = rows.index[len(names) :]
        return _joined(
            [*names, *([f"{len(rest):,} more"] if rest[1:].size else map(self.label, rest))]
        )


def _skew_gap(draws: np.ndarray) -> float:
    """Return the gap from mode to mean that the skew of one parameter's draws accounts for."""
    centred = draws - draws.mean()
    sd = centred.std()
    return float(sd * np.mean((centred / sd) ** 3) / 2) if sd else 0.0


def _scarcity(posterior: Posterior, entry: int, label: Labels, *, no_mle: bool) -> str:
    """Say what the data have too little of to make a parameter's posterior normal, if anything."""
    info, problem = posterior._info, posterior._problem
    layout = info.layout
    for grouping in info.encoder.groupings:
        spans = (layout.spans.get(f"{part}_{grouping.name}") for part in ("sd", "corr"))
        if any(span and span.start <= entry < span.stop for span in spans):
            levels = len(grouping.levels)
            return f"{levels} levels of {grouping.name}" * (levels < _FEW_LEVELS)
    if problem is not None and entry >= 0 and layout.coefficients[entry]:
        penalty = problem.penalty
        if problem.kinked.any() or penalty.selected.any() or not penalty.convex:
            return ""  # Such a prior makes an asymmetry of its own.
    size = len(layout.shown) + round(sum(smooth.edf for smooth in posterior.smooths.values()))
    if no_mle and info.rows > size:
        return ""  # A likelihood with no peak is lopsided, however many rows there are.
    if max(info.rows, info.count) >= _FEW_ROWS * size:
        return _rarity(posterior, entry, label)
    unit = "pairs" if info.response is None else "rows"
    # A generative model's table has more rows than it has free parameters, so it gives no count.
    share = f" for {size:,} parameter{'s' * (size > 1)}" * (problem is not None)
    return f"{info.rows:,} {unit}{share}"


def _rarity(posterior: Posterior, entry: int, label: Labels) -> str:
    """Name the few rows that a coefficient rests on in a large table: a level's, or a class's."""
    info, problem = posterior._info, posterior._problem
    coefs = info.layout.spans["coef"]
    if problem is None or has_sampling_weights(info) or not coefs.start <= entry < coefs.stop:
        return ""
    terms, columns = info.layout.coords["term"], problem.parameters.columns
    columns = getattr(columns, "given", columns)
    term = terms[(entry - coefs.start) % len(terms)]
    # A column of zeros and ones is known by its variance, and its mean is the share of ones.
    indicator = np.isclose(columns.sd**2, columns.mean * (1 - columns.mean), 1e-6, 0)
    shares = dict(zip(np.array(columns.terms)[indicator], columns.mean[indicator], strict=True))
    rare = {}
    if len(info.classes) == 2 and "error_rate" in info.metrics:
        classes = zip(info.classes, info.with_training(problem).class_shares, strict=True)
        rare = {f"in the class {at}": share for at, share in classes}
    if term in shares and term != INTERCEPT:
        name = label.of_term(term)
        rare |= {f"for {name}": shares[term], f"outside {name}": 1 - shares[term]}
        for factor, own in info.encoder.groups.items():
            rest = 1 - sum(shares.get(each, np.nan) for each in own)
            if term in own and len(own) > 1 and rest * info.count > 0.5:
                rare[f"at the reference level of {label.of_term(factor)}"] = rest
    where = min(rare, key=rare.__getitem__, default="")
    count = round(rare[where] * info.count) if where else _FEW_ROWS
    return f"{count} row{'s' * (count > 1)} {where}" * (0 < count < _FEW_ROWS)


def _told_apart(one: float, other: float) -> Sequence[str]:
    """Round two numbers to three digits, or to as many more as it takes for them to differ."""
    size, gap = max(abs(one), abs(other)), abs(one - other)
    digits = max(3, int(np.log10(size / gap)) + 2)
    return [number(value * (abs(value) > 1e-8 * size), digits) for value in (one, other)]


def _text(value: object) -> str:
    return number(value, 3) if isinstance(value, float) else str(value)


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
