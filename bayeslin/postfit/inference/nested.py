"""The test of one maximum likelihood fit against a larger one.

It is the likelihood-ratio test, which for least squares is the exact F test. A robust fit does not
trust its likelihood, so it gets Wald's test of the same hypothesis, from the sandwich covariance.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy import linalg, special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.errors import DataError, NoEstimateError, SpecError, listing
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference.nested_groups import (
    comparable_values,
    freed_variances,
    group_parameters,
)
from bayeslin.postfit.inference.regularity import Fitted
from bayeslin.solvers.base import Solution

_FEWEST_CHECKED = 4096  # Rows on which the models are checked to be nested.
_ROUNDING = 1e-12  # Of a log likelihood, relative to its size.
_SPAN_TOLERANCE = 1e-6  # Of a unit column's distance from the larger model's span.
_LEAST_CORRELATION_EIGENVALUE = 1e-10  # Below this, the tested combinations are collinear.


@dataclass(frozen=True, repr=False)
class LikelihoodRatio:
    """The outcome of a likelihood-ratio test.

    Attributes
    ----------
    statistic, df, p_value
        The statistic, the number of parameters added, and the p-value. The statistic is F for least
        squares, and otherwise twice the gain in log likelihood, or Wald's χ² if `robust`.
    at_boundary
        Whether the smaller model holds a parameter at its bound, so that the statistic follows an
        even mixture of chi-squares with df - 1 and df degrees of freedom.
    reference
        The distribution that the statistic is compared with, such as "F(2, 27)".
    robust
        Whether it is Wald's test, from the larger fit's sandwich covariance.
    """

    statistic: float
    df: int
    p_value: float
    reference: str
    at_boundary: bool = False
    robust: bool = False

    def __repr__(self) -> str:
        name = "Robust Wald test" if self.robust else "Likelihood-ratio test"
        p = f"p = {self.p_value:.3g}" if self.p_value >= 1e-300 else "p < 1e-300"
        return f"{name}: statistic {self.statistic:.4g}, {p},\nagainst {self.reference}."


def lr_test(one: Fitted, other: Fitted) -> LikelihoodRatio:
    """Test the smaller of two nested MLEs.

    Raises
    ------
    SpecError, DataError
        If they are not MLEs, are not nested, or were fitted to different rows.
    """
    for problem, solution, _ in (one, other):
        flat = problem.penalty.flat.all() and not any(
            p.densities for p in getattr(problem, "priors", ())
        )
        if not (flat and problem.likelihood.is_density):
            raise SpecError("A likelihood-ratio test compares two mle() fits of a true likelihood.")
        if not np.isfinite(solution.value):
            raise NoEstimateError("A fit is exact, so the likelihood ratio is infinite.")
    smaller, larger = sorted((one, other), key=lambda fitted: _size(fitted.problem))
    small, (large, full, _) = smaller.problem, larger
    rows = [each.rows.sample(max(_FEWEST_CHECKED, 20 * len(large))) for each in (small, large)]
    _require_same_rows(small, large, *rows)
    freed = _freed_extras(*(_family(each.likelihood) for each in (small, large)))
    _require_nested_submodels(small.likelihood, large.likelihood, freed, *rows)
    _require_nested_columns(small, *rows)
    variances, df = freed_variances(small, large), _size(large) - _size(small)
    if not df:
        raise SpecError("The two fits are of the same model, so there is nothing to test.")

    bounds = sum(at == 0 for at in freed.values())
    bounds += (len(large) - len(small) - len(freed)) * large.likelihood.non_negative
    if smaller.sandwich or larger.sandwich:
        if freed or bounds or df > large.parameters.coefs.stop - small.parameters.coefs.stop:
            raise SpecError(
                "A robust fit, like one with sampling weights, can test only coefficients that "
                "have no bound. Compare the fits' aic, or test fits without robust()."
            )
        return _wald_test(small, larger, *rows)
    if bounds > 1:
        raise SpecError(
            f"The smaller model holds {bounds} parameters at their bounds, where the statistic has "
            "no chi-square distribution. Test one at a time."
        )
    values, bounds = comparable_values(smaller, larger, *rows), bounds + variances
    statistic = max(2 * (values[0] - values[1]), 0.0)
    least_squares = large.likelihood.quadratic and not large.groupings
    if least_squares and small.parameters.extras:
        # Twice the log likelihood ratio is n · log(RSS_small / RSS_large).
        spare = large.rows.count - large.parameters.coefs.stop
        return _f_test(float(np.expm1(statistic / large.rows.count) * spare / df), df, spare)
    if least_squares and freed and df == 1:
        return _sigma_test(large, full, freed["sigma"])
    reference = f"χ²({df})"
    if bounds:
        # With several bounds the mixture's weights depend on the design. But those of the odd and
        # of the even degrees of freedom each sum to a half, so this one has the heaviest tail.
        reference = f"½·χ²({df - 1}) + ½·{reference}, " + (
            "since one parameter is at its bound"
            if bounds == 1
            else f"which overstates p, since {bounds} parameters are at their bounds"
        )
    if statistic < _ROUNDING * (
        1 + abs(full.value)
    ):  # Rounding, when the larger fit is the smaller.
        return LikelihoodRatio(0.0, df, 1.0, reference, bool(bounds))
    tails = [special.chdtrc(k, statistic) if k else 0.0 for k in (df - bool(bounds), df)]
    return LikelihoodRatio(float(statistic), df, float(np.mean(tails)), reference, bool(bounds))


def _size(problem: Problem) -> int:
    return len(problem) + len(group_parameters(problem))


def _f_test(statistic: float, df: int, spare: float, robust: bool = False) -> LikelihoodRatio:
    p_value = float(special.fdtrc(df, spare, statistic))
    return LikelihoodRatio(statistic, df, p_value, f"F({df}, {spare:.8g})", robust=robust)


def _sigma_test(large: Problem, full: Solution, sigma: float) -> LikelihoodRatio:
    """Test a value of least squares' sigma exactly, in both tails: RSS / sigma² is χ²(n - k)."""
    count = large.rows.count
    spare = count - large.parameters.coefs.stop
    statistic = float(count * (large.parameters.values(full.theta)[-1] / sigma) ** 2)
    tail = min(special.chdtr(spare, statistic), special.chdtrc(spare, statistic))
    return LikelihoodRatio(
        statistic, 1, float(2 * tail), reference=f"both tails of χ²({spare:.8g})"
    )


def _wald_test(small: Problem, larger: Fitted, few: Rows, same: Rows) -> LikelihoodRatio:
    """Test that the larger fit's coefficients lie in the plane that the smaller model allows."""
    large, solution, sandwich = larger
    if sandwich is None:
        raise SpecError("Only the smaller fit is robust. Call robust() on the larger one too.")
    if sandwich.root is None or sandwich.spread is None:
        raise NoEstimateError(f"The larger fit has no covariance to test with. {sandwich.note}")
    if np.linalg.matrix_rank(_unit_columns(same.design.dense())) < same.design.shape[1]:
        few, same = (each.rows.collect("A test of so rare a column") for each in (small, large))
    parameters, df = large.parameters, len(large) - len(small)
    coefs = Layout.of(parameters).spans["coef"]
    se = sandwich.spread[coefs]

    # The smaller model's columns and offset, as coefficients of the larger model's columns.
    design = same.design.dense()
    lengths = np.linalg.norm(design, axis=0)
    *columns, shift = linalg.lstsq(design / lengths, _wanted(few, same))[0].T / lengths
    if not large.likelihood.has_intercept:  # Then the column of ones has no coefficient.
        columns = columns[small.parameters.columns.intercept :]
    allowed = np.kron(
        np.eye(prod(large.likelihood.predictor_shape)), np.reshape(columns, (-1, len(lengths)))
    )
    directions = parameters.pack(allowed.reshape(-1, *parameters.free.shape), {})
    plane = _unit_columns((parameters.report(directions)[:, coefs] / se).T)
    normals = np.linalg.svd(plane)[0][:, -df:] / se[:, None]

    origin = parameters.pack(np.broadcast_to(shift, parameters.free.shape), {})
    distance = parameters.report(parameters.values(solution.theta) - origin)[coefs] @ normals
    root = sandwich.root[:, coefs] @ normals
    variances, axes = np.linalg.eigh(root.T @ root)
    if not variances[0] > _LEAST_CORRELATION_EIGENVALUE * variances[-1]:
        raise NoEstimateError(
            f"There are too few clusters or rows to test {df} parameters at once."
        )
    statistic = float(np.sum((distance @ axes) ** 2 / variances))
    if np.isfinite(sandwich.df):
        return _f_test(statistic / df, df, sandwich.df, robust=True)
    p_value = float(special.chdtrc(df, statistic))
    return LikelihoodRatio(statistic, df, p_value, f"χ²({df})", robust=True)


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


def _family(likelihood: Likelihood) -> Likelihood:
    """Return the likelihood with a constant in the place of each extra's formula."""
    return likelihood.family if likelihood.submodels else likelihood  # type: ignore[attr-defined]


def _require_nested_submodels(
    small: Likelihood, large: Likelihood, freed: dict[str, float], few: Rows, same: Rows
) -> None:
    """Each extra's columns must span those that it has in the smaller model: by default, ones."""
    narrow, wide = (
        {each.modelled.name: each.design(rows.y).dense() for each in likelihood.submodels}
        for likelihood, rows in ((small, few), (large, same))
    )
    ones = np.ones((len(few), 1))
    for name in narrow | wide:
        if freed.get(name) == 0:
            raise SpecError(
                f"Where '{name}' is 0 its formula's coefficients mean nothing, so the statistic "
                f"has no chi-square distribution. Test against a constant '{name}'."
            )
        if _outside_span(narrow.get(name, ones), wide.get(name, ones)).any():
            raise SpecError(
                f"The models are not nested: the larger cannot express the smaller's '{name}'. "
                "Compare their aic instead."
            )


def _outside_span(wanted: Array, columns: Array) -> Array:
    wanted, span = _unit_columns(wanted), _unit_columns(columns)
    return np.linalg.norm(wanted - span @ linalg.lstsq(span, wanted)[0], axis=0) > _SPAN_TOLERANCE


def _settings(likelihood: Likelihood) -> dict[str, Any]:
    """Return what sets a family's form, apart from its extras and its labels."""
    ignored = {"name", "reference", *(extra.name for extra in likelihood.parameters)}
    return {name: at for name, at in likelihood.to_dict().items() if name not in ignored}


def _require_nested_columns(small: Problem, few: Rows, same: Rows) -> None:
    """Each of the smaller model's columns, and the gap between the offsets, must be in the span."""
    missed = _outside_span(_wanted(few, same), same.design.dense())
    if missed.any():
        names = np.array([*small.parameters.columns.terms, "the offset"])[missed]
        raise SpecError(
            f"The models are not nested: the larger cannot express {listing(names.tolist())}. "
            "Compare their aic instead."
        )


def _wanted(few: Rows, same: Rows) -> Array:
    """Return the smaller model's columns, and beside them its offset less the larger model's."""
    own, other = (rows.predictor(np.zeros(rows.design.shape[1])) for rows in (few, same))
    return np.c_[few.design.dense(), own - other]


def _unit_columns(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(lengths > 0, lengths, 1)
