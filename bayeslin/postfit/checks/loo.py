"""Leave-one-out cross-validation of a posterior."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayeslin import plots, samplers
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report, Shown
from bayeslin._utils.threads import computing
from bayeslin.data.design.rows import Rows
from bayeslin.errors import NoEstimateError, SpecError, listing
from bayeslin.objective.binding.recipe import UsedRows
from bayeslin.objective.problem import Problem
from bayeslin.postfit import inference
from bayeslin.postfit.checks import exact_loo, pareto
from bayeslin.postfit.checks.along_lines import Lines
from bayeslin.postfit.checks.group_likelihood import HeldOutLevel, nested_in
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.samplers.base import Draws, Request
from bayeslin.solvers.gaussian import ridge

# Pareto's k ignores the weights' size, and is large for a row that every draw predicts well.
# Weights within this ratio of each other have no tail to speak of.
_FLAT = 2
_MARGIN = 30  # So far beyond every log density, a logistic weight is within 1e-13 of 0 or 1.


@dataclass(frozen=True, eq=False, repr=False)
class Loo(Shown):
    """How well a posterior predicts each row from the others. A higher `elpd` is better.

    Attributes
    ----------
    pointwise
        For one copy of each row used, by its label: its "elpd", its share "p" of the effective
        parameters, its "pareto_k", whether it was "refitted", and its "weight".
    method
        "exact", or "psis" for Pareto-smoothed importance sampling.
    good_k
        The largest Pareto k that can be trusted.
    sampling
        Whether the weights are sampling weights, so that each row was left out whole.
    by
        The grouping factor whose levels were left out in the place of rows, if any.
    """

    heading: str
    pointwise: pd.DataFrame
    method: str
    good_k: float
    sampling: bool = False
    by: str | None = None

    @property
    def elpd(self) -> float:
        """The sum of the rows' log predictive densities."""
        return float(self.pointwise["elpd"] @ self.pointwise["weight"])

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        elpd, weights = self.pointwise[["elpd", "weight"]].to_numpy().T
        return standard_error(elpd, weights, self.sampling)

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"] @ self.pointwise["weight"])

    @property
    def unreliable(self) -> list[Any]:
        """The labels of the rows that have a bad Pareto k and were not refitted."""
        bad = (self.pointwise["pareto_k"] > self.good_k) & ~self.pointwise["refitted"]
        return self.pointwise.index[bad].tolist()

    @property
    def account(self) -> str:
        """How it was computed, and whether it can be trusted."""
        if self.method == "exact":
            return "Exact, from the conjugate posterior."
        worst, refits = self.pointwise["pareto_k"].max(), self.pointwise["refitted"].sum()
        text = f"Pareto-smoothed importance sampling; the largest k is {worst:.2f}."
        units = "levels" if self.by else "rows"
        if self.by:
            text = f"Each level of '{self.by}' is predicted as a new group. {text}"
        if refits:
            text += f" {units.capitalize()} refitted, for a k above {self.good_k:.2g}: {refits:,}."
        if self.unreliable:
            text += (
                f" UNRELIABLE, and likely too high: the {units} {listing(self.unreliable)} have a "
                "bad k and were not refitted. Raise `refit`, or use Comparison.cross_validate()."
            )
        return text

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `pointwise`."""
        return self.pointwise.copy()

    def plot(self, ax: Any = None) -> Any:
        """Draw each row's log predictive density, marking bad Pareto k, and return the axes."""
        bad = self.pointwise["pareto_k"].to_numpy() > self.good_k
        ax = plots.pointwise(self.pointwise["elpd"].to_numpy(), bad, self.heading, ax)
        if self.by:
            ax.set_xlabel("Level, by position")
        return ax

    def _report(self) -> Report:
        name = "leave-one-group-out" if self.by else "leave-one-out"
        frame = pd.DataFrame({"elpd": self.elpd, "se": self.se, "p_loo": self.p}, [name])
        meaning = (
            "elpd: the summed log predictive density. p_loo: the effective number of parameters."
        )
        return Report(self.heading, frame, (meaning, self.account))


def standard_error(values: Array, weights: Array, sampling: bool) -> float:
    """Return the standard error of a weighted sum over rows, under either kind of weights."""
    squares = (values - np.average(values, weights=weights)) ** 2
    return float(np.sqrt(weights ** (2 if sampling else 1) @ squares))


def leave_one_out(
    info: ModelInfo,
    problem: Problem | None,
    draws: Draws,
    refit: int,
    unwidened: Draws | None = None,
    used: UsedRows | None = None,
    by: str | None = None,
) -> Loo:
    """Leave out one copy of each row; or all of it, under a sampling weight or one below 1.

    Reweighting needs draws of `problem` itself. If `draws` were widened, those are `unwidened`,
    which a loaded posterior lacks and draws again. With `by`, whole levels are left out.
    """
    problem = training_rows.require_row_densities(info, problem, "Leave-one-out")
    if inference.is_generalised(info):
        draws = unwidened or _sampled_like(draws, problem, seed=0)
    if by is not None:
        return _leave_levels_out(info, problem, draws, refit, by)
    sampling = inference.has_sampling_weights(info)
    left_out = attrgetter("y.frequencies") if sampling else training_rows.one_copy
    labels = used.labels if used else pd.RangeIndex(len(problem.rows))
    vectors = np.asfortranarray(draws.reported.reshape(-1, info.layout.size))
    exact = not (sampling or ridge.unsupported_reason(problem))
    good_k = pareto.largest_good_k(max(len(vectors), 2))
    at = partial(training_rows.log_densities, problem, info.layout)
    with computing():
        weights = training_rows.by_row(problem.rows, attrgetter("y.frequencies"), 1)
        if exact:
            (elpd, fitted), k = exact_loo.densities(problem), np.full(len(weights), np.nan)
        else:
            smoothed = partial(_by_importance, partial(at, vectors), left_out)
            elpd, fitted, k = training_rows.by_row(problem.rows, smoothed, len(vectors))
        refitted, bad = np.zeros(len(k), bool), np.flatnonzero(k > good_k)
        if isinstance(rows := problem.rows, Rows):
            worst = bad[np.argsort(-k[bad])][:refit]
            if draws.mixing and len(worst):  # Independent draws are cheap to make again.
                lines = Lines(problem, rows, info.layout, vectors)
                found = lines.held_out(worst, left_out(rows)[worst])
                refitted[worst] = ~np.isnan(found)
                elpd[worst] = np.where(refitted[worst], found, elpd[worst])
            for row in worst[~refitted[worst]]:
                one = rows.take(slice(row, row + 1))
                share = float(left_out(one)[0])
                try:
                    again = _sampled_like(draws, problem.on(_without(rows, row, share)), int(row))
                except NoEstimateError:
                    raise _improper(labels[[row]].tolist()) from None
                if not again.fault:
                    others = again.reported.reshape(vectors.shape)
                    elpd[row] = _by_both(at(others, one), at(vectors, one), share)
                    refitted[row] = True
    if len(alone := np.flatnonzero(np.isnan(elpd))):
        raise _improper(labels[alone].tolist())
    columns = {"elpd": elpd, "p": fitted - elpd, "pareto_k": k, "refitted": refitted}
    table = pd.DataFrame(columns | {"weight": weights}, labels)
    return Loo(info.heading, table, "exact" if exact else "psis", good_k, sampling)


def _leave_levels_out(info: ModelInfo, problem: Problem, draws: Draws, refit: int, by: str) -> Loo:
    """Predict all of each level's rows together, as those of a new group."""
    factor = training_rows.grouping_factor(problem, by)
    if inference.has_sampling_weights(info):
        raise SpecError("Under sampling weights a level's rows have no likelihood. Leave out `by`.")
    rows, vectors = (
        problem.rows.collect("loo(by=...)"),
        draws.reported.reshape(-1, info.layout.size),
    )
    codes, own = factor.codes(rows.y.columns), nested_in(factor, problem, rows)
    members = pd.Series(codes).groupby(codes).indices
    levels = [HeldOutLevel(problem, info.layout, own, rows.take(at)) for at in members.values()]
    labels = pd.Index(factor.levels, name=by)[list(members)]
    good_k, refitted = pareto.largest_good_k(max(len(vectors), 2)), np.zeros(len(levels), bool)
    with computing():
        smoothed = (_smoothed(each.log_likelihood(vectors, vectors)[None], 1) for each in levels)
        elpd, fitted, k = np.hstack(list(smoothed))
        bad = np.flatnonzero(k > good_k)
        for at in bad[np.argsort(-k[bad])][:refit]:
            others = problem.on(rows.take(np.flatnonzero(codes != list(members)[at])))
            try:
                again = _sampled_like(draws, others, int(at))
            except NoEstimateError:
                raise _improper(labels[[at]].tolist(), "level") from None
            if not again.fault:
                both = again.reported.reshape(vectors.shape), vectors
                without, within = (levels[at].log_likelihood(each, vectors) for each in both)
                elpd[at], refitted[at] = _by_both(without, within, 1), True
    columns = {"elpd": elpd, "p": fitted - elpd, "pareto_k": k, "refitted": refitted, "weight": 1.0}
    return Loo(info.heading, pd.DataFrame(columns, labels), "psis", good_k, by=by)


def _by_importance(log_densities: Any, left_out: Any, rows: Rows) -> Array:
    return _smoothed(np.ascontiguousarray(log_densities(rows).T), left_out(rows)[:, None])


def _smoothed(logs: Array, shares: Any) -> Array:
    """Return each row's log predictive density without it and with it, and its Pareto k.

    `logs` are the log densities as (rows, draws), and are overwritten.
    """
    tail = pareto.tail_length(logs.shape[1])
    # A draw's weight is its density to the power -share, so the densities alone need ordering.
    logs.partition(tail, axis=1)
    logs[:, : tail + 1].sort(axis=1)
    lowest, highest = logs[:, :1].copy(), logs.max(axis=1, keepdims=True)
    densities = np.exp(logs - highest)
    fitted = np.log(densities.mean(axis=1)) + highest[:, 0]
    logs -= lowest
    weights = np.exp(logs * -shares)
    flat = (highest - lowest) * shares < np.log(_FLAT)
    k = pareto.smooth(weights[:, tail::-1])
    k[flat[:, 0] & (k > pareto.largest_good_k(max(logs.shape[1], 2)))] = np.nan
    held_out = np.log(np.einsum("ns,ns->n", weights, densities) / weights.sum(axis=1))
    # An average is no less than its least term, even where every product has underflowed.
    return np.stack([np.maximum(held_out + highest[:, 0], lowest[:, 0]), fitted, k])


def _by_both(without: Array, within: Array, share: float) -> float:
    """Return a row's log predictive density from its log densities at the two posteriors' draws.

    It is the log ratio of their evidences, which Bennett's bridge finds from where they overlap.
    An outlier's plain average over the draws without it would rest on the luckiest few.
    """
    from scipy.optimize import brentq

    def imbalance(level: float) -> float:
        up, down = special.log_expit(without - level), special.log_expit(level - within)
        return float(special.logsumexp(up) - special.logsumexp(down))

    if share != 1:  # Then the posteriors differ by a power of the row's density, not by it.
        return float(special.logsumexp(without) - np.log(len(without)))
    return float(
        brentq(imbalance, min(without.max(), within.min()) - _MARGIN, within.max() + _MARGIN)
    )


def _without(rows: Rows, row: int, share: float) -> Rows:
    """Return the rows with `share` taken from the weight of one."""
    weights = rows.y.frequencies
    weights[row] -= share
    return rows.reweighted(weights).take(np.flatnonzero(weights))


def _sampled_like(draws: Draws, problem: Problem, seed: int) -> Draws:
    """Return as many draws of another problem."""
    chains, length, _ = draws.reported.shape
    return samplers.sample(problem, Request(length, chains, np.random.default_rng(seed)))


def _improper(labels: list[Any], unit: str = "row") -> NoEstimateError:
    return NoEstimateError(
        f"Without the {unit} {listing(labels)} the posterior is improper, so that {unit} has "
        "no leave-one-out prediction. Give the model proper priors."
    )
