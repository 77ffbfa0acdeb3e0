"""Replaces the rows of a quadratic problem by an R factor, after which nothing depends on n."""

import numpy as np

from bayeslin.data.design.matrix import Design
from bayeslin.data.design.r_factor import r_factor
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.objective.problem import Problem


def reduced(problem: Problem) -> Problem:
    """Return a problem with the same objective on at most columns + 1 rows, if there is one."""
    rows, columns = problem.rows, problem.parameters.columns
    if not problem.likelihood.quadratic or len(rows) <= len(columns.terms) + 1:
        return problem
    factor, count = r_factor(rows, columns), rows.count
    size = len(factor.target)
    # Each of the few rows stands for count / size of the many, at their geometric mean precision.
    # That keeps the log sigma terms and the constant; scaling the rows then restores the RSS.
    precision = np.exp(log_precision(problem) / count)
    shrink = np.sqrt(size / (count * precision))
    observed = {"y": factor.target * shrink, "precision": np.full(size, precision)}
    few = Rows(Design(factor.matrix * shrink), Observed(observed, np.full(size, count / size)))
    factor.stand_for(few)
    return problem.on(few)


def log_precision(problem: Problem) -> float:
    """Return the weighted sum of the logs of a quadratic problem's known precisions."""
    if not problem.likelihood.roles:
        return 0.0
    return float(problem.rows.fold(lambda block: block.y.total(np.log(block.y["precision"]))))
