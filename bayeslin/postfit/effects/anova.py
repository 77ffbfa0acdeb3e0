"""A test of each term, after all the terms that do not contain it (type II).

So a main effect is tested as if its interactions were absent, and no test depends on how the
factors are coded (Fox and Weisberg, 2019).
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Rows
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import ConvergenceError, NoEstimateError
from bayeslin.objective.problem import Problem
from bayeslin.postfit.effects.estimates import Drawn, Estimates, Linearised, Satterthwaite
from bayeslin.postfit.effects.joint import JointTest, joint_test, rank
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.solvers.base import Solution
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.solvers.marginal.solution import MarginalSolution

_VALUE_TOLERANCE = 1e-5  # A search's squared distance from its minimum is the error in a statistic.


class Term(NamedTuple):
    """The names of a term's own columns, and of those of the terms that contain it."""

    own: tuple[str, ...]
    containing: tuple[str, ...]


def terms_of(encoder: Encoder) -> dict[str, Term]:
    """Return a model's terms but its smooths. Of a matrix's columns, none contains another."""
    groups = encoder.groups or {name: (name,) for name in encoder.terms}
    term_of = getattr(encoder, "term_of", {})
    factors = {name: {factor.name for factor in term} for name, term in term_of.items()}
    wide = [name for name in groups if len(factors.get(name, ())) > 1]
    return {
        name: Term(
            own,
            tuple(
                at
                for other in wide
                if factors.get(name, {name}) < factors[other]
                for at in groups[other]
            ),
        )
        for name, own in groups.items()
        if name not in getattr(encoder, "curves", ())
    }


def by_wald(
    terms: Mapping[str, Term],
    distribution: ParameterDistribution,
    satterthwaite: Satterthwaite | None,
    problem: Problem | None,
    block: str = "coef",
) -> dict[str, JointTest]:
    """Test the part of each term's coefficients that is independent of the containing terms'."""
    layout, ellipse = distribution.layout, distribution.ellipse
    coefs, names = layout.spans[block], layout.coords[layout.dims[block][0]]
    place, size = {name: at for at, name in enumerate(names)}, coefs.stop - coefs.start
    found: Estimates
    if distribution.draws is not None:
        found = Drawn(distribution.draws[:, coefs], True)
        root = found.values - distribution.centre[coefs]
    else:
        assert ellipse is not None
        root = ellipse.root[:, coefs]
        values = np.vstack([distribution.centre[coefs], root])
        found = Linearised(values, ellipse, False, satterthwaite)
    if satterthwaite and problem is not None:
        # As in lmerTest, the hypotheses are those of least squares, free of estimated variances.
        root = _least_squares_root(problem)

    tests = {}
    for name, term in terms.items():
        columns = [place[column] for column in (*term.own, *term.containing)]
        entries = np.add.outer(columns, np.arange(0, size, len(place))).ravel()
        count = len(term.own) * size // len(place)
        if root[:, entries].any(axis=0).all() and rank(root[:, entries]) == len(entries):
            weights = _successive_contrasts(root[:, entries])[:count]
            tests[name] = joint_test(replace(found, values=found.values[:, entries] @ weights.T))
        else:
            tests[name] = JointTest(count, np.nan, np.nan, np.nan)
    return tests


def _successive_contrasts(root: Array) -> Array:
    """Return weights that take from each estimate its regression on all the later ones."""
    upper = np.linalg.qr(root[:, ::-1], "r").T[::-1, ::-1]  # The covariance is upper @ upper.T.
    return linalg.solve_triangular(upper / upper.diagonal(), np.eye(len(upper)))


def _least_squares_root(problem: Problem) -> Array:
    """Return A with A'A the inverse of X'X, for the reported coefficients."""
    parameters = problem.parameters
    gram = problem.rows.fold(_gram)
    size = np.sqrt(gram.diagonal())
    root = np.linalg.inv(np.linalg.cholesky(gram / np.outer(size, size))) / size
    return parameters.report(parameters.pack(root, {}))[:, parameters.coefs]


def _gram(block: Rows) -> Array:
    return block.design.gram(block.y.frequencies)


def by_likelihood_ratio(
    terms: Mapping[str, Term], problem: Problem, solution: Solution
) -> dict[str, JointTest]:
    """Refit the model without each term and those that contain it, and without only those."""
    names, marginal = problem.parameters.columns.terms, None
    if isinstance(solution, MarginalSolution):
        marginal = Marginal(adaptive=solution.at.objective.order > 1, tolerance=_VALUE_TOLERANCE)

    @cache
    def without(dropped: frozenset[str]) -> tuple[float, int]:
        if not dropped:
            return solution.value, len(problem)
        kept = np.array([at for at, name in enumerate(names) if name not in dropped], int)
        smaller, entries = problem.restricted(kept)
        return solvers.solve(smaller, marginal=marginal).value, len(entries)

    tests = {}
    for name, term in terms.items():
        try:
            larger, smaller = map(
                without, map(frozenset, (term.containing, term.containing + term.own))
            )
        except (NoEstimateError, ConvergenceError) as error:
            raise type(error)(
                f"The model without '{name}' cannot be fitted, so use anova('wald'). {error}"
            ) from None
        statistic, df = max(2 * (smaller[0] - larger[0]), 0.0), larger[1] - smaller[1]
        tests[name] = JointTest(df, np.inf, statistic, float(special.chdtrc(df, statistic)))
    return tests


def table(tests: Mapping[str, JointTest]) -> pd.DataFrame:
    """Return one row a test. Only F tests have the degrees of freedom of the error."""
    frame = pd.DataFrame(list(tests.values()), list(tests), JointTest._fields)
    return frame if np.isfinite(frame["df_error"]).any() else frame.drop(columns="df_error")


def wald_note(
    tests: Mapping[str, JointTest],
    distribution: ParameterDistribution,
    satterthwaite: Satterthwaite | None,
) -> str:
    """Say what kind of tests `by_wald` made."""
    if distribution.draws is not None:
        return (
            "The statistic is the squared distance of 0 from the posterior mean, in sds, and p is "
            "the share of the draws that lie further out: at least 1 in their number."
        )
    if satterthwaite:
        return "F tests, on Satterthwaite's degrees of freedom."
    return "F tests." if any(np.isfinite(t.df_error) for t in tests.values()) else "Wald χ² tests."
