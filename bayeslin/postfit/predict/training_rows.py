"""A linear model's training rows, evaluated at many reported vectors a few rows at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.errors import SpecError
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import features_as_given
from bayeslin.postfit.predict.predictor import Predictor

_ELEMENTS = 1 << 17  # Of a temporary: one megabyte.
_FEWEST_ROWS = 8  # In a span. With fewer, Python's overhead outweighs the cache.
_RADIX = 0x9E3779B97F4A7C15  # Odd, so that no power of it is 0 modulo 2^64.


def require_rows(info: ModelInfo, problem: Problem | None, purpose: str) -> Problem:
    """Return the problem of a fit that holds its training rows."""
    if problem is None:
        raise SpecError(
            f"{purpose} needs training rows, and this fit holds none. {info.why_no_rows} "
            "Use score() on held-out rows."
        )
    return problem


def require_row_densities(info: ModelInfo, problem: Problem | None, purpose: str) -> Problem:
    """Return the problem of a fit in which each row has a probability of its own."""
    if not info.probabilistic:
        raise SpecError(
            f"{purpose} needs each row's probability, and a hinge loss is not one. "
            "Compare error rates with score() or Comparison.cross_validate()."
        )
    problem = require_rows(info, problem, purpose)
    if not problem.likelihood.independent_rows:
        raise SpecError(
            f"{purpose} needs each row's probability, and a partial likelihood ties the rows "
            "together. Use the 'weibull' likelihood, or score() on held-out rows."
        )
    return problem


def grouping_factor(problem: Problem, by: str) -> Grouping:
    """Return the grouping factor that a user named."""
    factors = {each.name: each for each in problem.groupings if not (each.is_basis or each.extra)}
    if not factors:
        raise SpecError(f"'by' names a grouping factor, and this model has no term (1 | {by}).")
    check_choice("grouping factor", by, list(factors))
    return factors[by]


def arguments(problem: Problem, layout: Layout, vectors: Array, rows: Rows) -> tuple[Any, ...]:
    """Return the likelihood's (eta, y, extras) on some training rows."""
    at = Predictor(problem.likelihood, layout, problem.groupings)
    eta = at.linear(vectors, features_as_given(rows, problem.parameters.columns), rows.y.columns)
    if rows.offset is not None:
        eta += rows.offset
    return eta, rows.y, at.extras(vectors)


def log_densities(problem: Problem, layout: Layout, vectors: Array, rows: Rows) -> Array:
    """Return the log density of one copy of each row, as (points, rows)."""
    return problem.likelihood.log_density(*arguments(problem, layout, vectors, rows))


def spans(rows: int, depth: int) -> list[slice]:
    """Cut rows into spans that stay in the cache, given how many numbers a row takes."""
    return slices(rows, max(_FEWEST_ROWS, _ELEMENTS // depth))


def by_row(rows: Dataset, function: Callable[[Rows], Array], depth: int) -> Array:
    """Return `function`'s (..., rows) values on all the rows, in order, from one pass."""
    parts = rows.fold(partial(_in_spans, function, depth), batch=depth)  # Lists add up by joining.
    return np.concatenate(parts, axis=-1)


def _in_spans(function: Callable[[Rows], Array], depth: int, block: Rows) -> list[Array]:
    return [function(block.take(span)) for span in spans(len(block), depth)]


def one_copy(rows: Rows) -> Array:
    """Return the weight that leaving a row out removes: 1, or all of it if that is less."""
    return np.minimum(rows.y.frequencies, 1)


def fingerprint(problem: Problem) -> str:
    """Return a hash of the responses, their censoring and their weights, in order.

    It is a polynomial in the rows' own hashes, so it is the same however they are cut into blocks.
    """
    value, _ = problem.rows.fold(partial(_hash, problem.likelihood.classes), _join_hashes)
    return f"{value:016x}"


def _hash(classes: tuple[Any, ...], block: Rows) -> tuple[int, int]:
    y, hashes = block.y["y"], np.zeros(len(block), np.uint64)
    if classes:  # By label, since the codes depend on which class is the event.
        texts = any(isinstance(label, str) for label in classes)
        y = np.array([*map(str, classes)] if texts else classes, object if texts else float)[y]
    for part in (y, block.y.columns.get("event", np.ones(len(block))), block.y.frequencies):
        values = part if part.dtype == object else part + 0.0
        hashes = hashes * np.uint64(_RADIX) + pd.util.hash_array(values)
    return int(hashes @ np.cumprod(np.full(len(block), _RADIX, np.uint64))), len(block)


def _join_hashes(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    return (first[0] + second[0] * pow(_RADIX, first[1], 2**64)) % 2**64, first[1] + second[1]
