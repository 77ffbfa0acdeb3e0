"""Fits a model's estimators again on some of its rows: by folds, and on ever more of them.

The columns and the resolved priors stay those of all the rows, so that every refit is of one model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots, samplers, solvers
from bayeslin._utils.arguments import check_count
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.data.design.rows import Rows
from bayeslin.errors import ConvergenceError, NoEstimateError, SpecError
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import scoring, training_rows
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.samplers.base import Request
from bayeslin.tuning.folds import Folds

_SIZES = 10


def _refit(fit: Fit, rows: Rows, rng: np.random.Generator) -> Fit | str:
    """Return the same estimator's fit on other rows, or why there is none."""
    assert fit._problem is not None
    problem = fit._problem.on(rows)
    try:
        if isinstance(fit, PointFit):
            return PointFit.of(fit._info, problem, solvers.solve(problem), fit.kind)
        assert isinstance(fit, Posterior)
        chains, length, _ = fit._draws.reported.shape
        draws = samplers.sample(problem, Request(length, chains, rng))
    except (NoEstimateError, ConvergenceError) as error:
        return str(error)
    return draws.fault or replace(fit, _problem=problem, _draws=draws)


def _in_memory(fit: Fit, purpose: str) -> tuple[Problem, Rows]:
    problem = training_rows.require_rows(fit._info, fit._problem, purpose)
    return problem, problem.rows.collect(purpose)


def cross_validate(
    fits: Mapping[str, Fit], folds: int, metric: str | None, rng: np.random.Generator
) -> Report:
    """Return each estimator's mean loss on rows that it was not fitted on."""
    check_count("folds", folds, least=2)
    info = list(fits.values())[-1]._info  # The MLE's, which comes first, names no prior.
    metric, notes, losses = scoring.choose(info, metric), {}, {}
    for name, fit in fits.items():
        problem, rows = _in_memory(fit, "Cross-validation")
        dealt = Folds.stratified(rows, folds, problem.likelihood)
        held_out, scores = [dealt.held_out(fold) for fold in range(len(dealt))], []
        for fold, part in enumerate(held_out):
            again = _refit(fit, dealt.training(fold), rng)
            if isinstance(again, str):
                notes[name] = f"No {name} without fold {fold + 1}: {again}"
                scores = [np.nan] * len(dealt)
                break
            block = Block.recovered(part, problem.parameters.columns, problem.likelihood.classes)
            with computing():
                scores.append(scoring.of_block(again._info, again._distribution(), metric, block))
        losses[name] = scores
    table, counts = pd.DataFrame(losses), np.array([part.count for part in held_out])
    mean = counts @ table / counts.sum()
    best = mean.idxmin() if mean.notna().any() else mean.index[0]
    excess, root = table.sub(table[best], axis=0), np.sqrt(len(table))
    columns = {metric: mean, "se": table.std() / root, "excess": mean - mean[best]}
    frame = pd.DataFrame(columns | {"excess_se": excess.std() / root})
    meaning = (
        f"Mean loss over {len(table)} folds; lower is better. excess is over the best estimator, "
        "and the standard errors are across folds. The columns, the prior's scale and any tuned "
        "lam come from all the rows."
    )
    return Report(info.heading, frame, (meaning, *notes.values()))


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Report):
    """Each estimator's coefficients on ever more of the rows.

    The frame's index is the number of rows. Its columns are "estimator", "parameter", "estimate",
    "lower" and "upper". An estimate that does not exist at some size has no row.
    """

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """Draw one coefficient, by default the first slope, and return the Matplotlib axes."""
        return plots.learning(self.frame, term, self.heading, ax)


def learning_curve(
    fits: Mapping[str, Fit], sizes: Any, level: float, rng: np.random.Generator
) -> LearningCurve:
    """Refit each estimator on the first rows of one shuffle."""
    first, last = next(iter(fits.values())), list(fits.values())[-1]
    problem, rows = _in_memory(first, "A learning curve")
    if sizes is None:
        fewest = min(max(len(problem) + 2, 5), len(rows))
        sizes = np.geomspace(fewest, len(rows), _SIZES).round().astype(int)
    sizes = np.atleast_1d(sizes)
    if sizes.dtype.kind not in "iu" or not ((sizes > 0) & (sizes <= len(rows))).all():
        raise SpecError(f"'sizes' must be whole numbers of rows from 1 to {len(rows):,}.")
    order, tables, absent = rng.permutation(len(rows)), [], dict[str, list[int]]()
    for size in np.unique(sizes).tolist():
        for name, fit in fits.items():
            some = _in_memory(fit, "A learning curve")[1].take(np.sort(order[:size]))
            again = fit if size == len(rows) else _refit(fit, some, rng)
            if isinstance(again, str):
                absent.setdefault(name, []).append(size)
                continue
            table = again._coefficient_table(level).reset_index(names="parameter")
            tables.append(table.assign(rows=size, estimator=name))
    if not tables:
        raise NoEstimateError("No estimate exists on so few rows. Ask for larger 'sizes'.")
    frame = pd.concat(tables).set_index("rows")
    notes = (
        f"Refits on the first rows of one shuffle, with {100 * level:g}% intervals.",
        *(f"No {name} on {', '.join(map(str, at))} rows." for name, at in absent.items()),
    )
    columns = ["estimator", "parameter", "estimate", "lower", "upper"]
    return LearningCurve(last._info.heading, frame[columns], notes)
