"""The likelihood-ratio test of one maximum likelihood fit against a larger one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import DataError, NoEstimateError, SpecError, listing
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.problem import Problem
from bayeslin.solvers.base import Solution

Fitted = tuple[Problem, Solution]


@dataclass(frozen=True, repr=False)
class LikelihoodRatio:
    """The outcome of a likelihood-ratio test.

    Attributes
    ----------
    statistic, df, p_value
        Twice the gain in log likelihood, the number of parameters added, and the p-value.
    at_boundary
        Whether the smaller model holds a parameter at its bound, so that the statistic follows an
        even mixture of chi-squares with df - 1 and df degrees of freedom.
    """

    statistic: float
    df: int
    p_value: float
    at_boundary: bool

    def __repr__(self) -> str:
        reference = f"χ²({self.df})"
        if self.at_boundary:
            reference = f"½·χ²({self.df - 1}) + ½·{reference}, since one parameter is at its bound"
        p = f"p = {self.p_value:.3g}" if self.p_value >= 1e-300 else "p < 1e-300"
        return f"Likelihood-ratio test: statistic {self.statistic:.4g}, {p},\nagainst {reference}."


def lr_test(one: Fitted, other: Fitted) -> LikelihoodRatio:
    """Test the smaller of two nested MLEs, each given as its problem and its solution.

    Raises
    ------
    SpecError, DataError
        If they are not MLEs, are not nested, or were fitted to different rows.
    """
    for problem, solution in (one, other):
        if not (problem.penalty.flat.all() and problem.likelihood.is_density):
            raise SpecError("A likelihood-ratio test compares two mle() fits of a true likelihood.")
        if not np.isfinite(solution.value):
            raise NoEstimateError("A fit is exact, so the likelihood ratio is infinite.")
    (small, restricted), (large, full) = sorted((one, other), key=lambda fitted: len(fitted[0]))
    rows = [problem.rows.sample(max(4096, 20 * len(large))) for problem in (small, large)]
    _require_same_rows(small, large, *rows)
    freed = _freed_extras(small.likelihood, large.likelihood)
    _require_nested_columns(small, large, *rows)
    df = len(large) - len(small)
    if not df:
        raise SpecError("The two fits are of the same model, so there is nothing to test.")

    bounds = sum(at == 0 for at in freed.values())
    bounds += (df - len(freed)) * large.likelihood.non_negative
    if bounds > 1:
        raise SpecError(
            f"The smaller model holds {bounds} parameters at their bounds, where the statistic has "
            "no chi-square distribution. Test one at a time."
        )
    statistic = max(2 * (restricted.value - full.value), 0.0)
    if statistic < 1e-12 * (1 + abs(full.value)):  # Rounding, when the larger fit is the smaller.
        return LikelihoodRatio(0.0, df, 1.0, bool(bounds))
    tails = [special.chdtrc(k, statistic) if k else 0.0 for k in (df - bounds, df)]
    return LikelihoodRatio(float(statistic), df, float(np.mean(tails)), bool(bounds))


def _require_same_rows(small: Problem, large: Problem, few: Rows, same: Rows) -> None:
    shared = few.y.columns.keys() == same.y.columns.keys()
    if not (
        len(small.rows) == len(large.rows)
        and np.isclose(small.rows.count, large.rows.count, rtol=1e-12)
        and np.array_equal(few.y["y"], same.y["y"])
        and np.array_equal(few.y.frequencies, same.y.frequencies)
        and (not shared or all(np.array_equal(few.y[c], same.y[c]) for c in few.y.columns))
    ):
        raise DataError(
            f"The fits differ in their rows ({len(small.rows):,} and {len(large.rows):,}), "
            "response or weights. Fit both to the larger model's complete rows."
        )


def _freed_extras(small: Likelihood, large: Likelihood) -> dict[str, float]:
    """Return the extras that only the larger model estimates, at the smaller's values."""
    fixed = {**small.fixed, **large.special_cases.get(small.name, {})}
    freed = {name: at for name, at in fixed.items() if name not in large.fixed}
    settings, wanted = _settings(small), _settings(large)
    same_family = small.name == large.name or small.name in large.special_cases
    if not (same_family and settings == wanted and large.fixed.items() <= fixed.items()):
        raise SpecError(
            f"The models are not nested: {small!r} is no special case of {large!r}. "
            "Compare their aic instead."
        )
    return freed


def _settings(likelihood: Likelihood) -> dict[str, Any]:
    """Return what sets a family's form, apart from its extras and its labels."""
    ignored = {"name", "reference", *(extra.name for extra in likelihood.parameters)}
    return {name: at for name, at in likelihood.to_dict().items() if name not in ignored}


def _require_nested_columns(small: Problem, large: Problem, few: Rows, same: Rows) -> None:
    """Each of the smaller model's columns, and the gap between the offsets, must be in the span."""
    gap = few.predictor(np.zeros(len(small.parameters.columns.terms)))
    gap -= same.predictor(np.zeros(len(large.parameters.columns.terms)))
    wanted, span = np.c_[few.design.dense(), gap], _unit_columns(same.design.dense())
    wanted = _unit_columns(wanted)
    missed = np.linalg.norm(wanted - span @ linalg.lstsq(span, wanted)[0], axis=0) > 1e-6
    if missed.any():
        names = np.array([*small.parameters.columns.terms, "the offset"])[missed]
        raise SpecError(
            f"The models are not nested: the larger cannot express {listing(names.tolist())}. "
            "Compare their aic instead."
        )


def _unit_columns(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(lengths > 0, lengths, 1)
