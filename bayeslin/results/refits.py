"""Fits a model's estimators again on some of its rows: by folds, and on ever more of them.

The columns and the resolved priors stay those of all the rows, so that every refit is of one model.
The exception is a tuned lam, which cross-validation chooses again without each fold.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import plots, samplers, solvers
from bayeslin._utils.arguments import check_count
from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.data.design.grouping import UNSEEN
from bayeslin.data.design.rows import Rows
from bayeslin.errors import BayeslinError, ConvergenceError, NoEstimateError, SpecError
from bayeslin.objective.problem import Problem
from bayeslin.postfit import inference
from bayeslin.postfit.predict import scoring, training_rows
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.samplers.base import Request
from bayeslin.tuning.folds import Folds

_SIZES = 10  # On a learning curve, by default.

Retune = Callable[[Array, str], tuple[ModelInfo, Problem]]
"""Chooses lam on the rows at some positions, and poses the "MAP" or the "posterior" on them."""


def _refit(fit: Fit, info: ModelInfo, problem: Problem, rng: np.random.Generator) -> Fit:
    """Return the same estimator's fit of another problem."""
    if isinstance(fit, PointFit):
        return PointFit._of(info, problem, solvers.solve(problem), fit.kind)
    assert isinstance(fit, Posterior)
    chains, length, _ = fit._draws.reported.shape
    drawn = samplers.sample(problem, Request(length, chains, rng))
    draws = inference.widened(info, problem, drawn)
    if draws.fault:
        raise ConvergenceError(draws.fault)
    return Posterior(info, problem, draws)


def _in_memory(fit: Fit, purpose: str) -> tuple[Problem, Rows]:
    problem = training_rows.require_rows(fit._info, fit._problem, purpose)
    return problem, problem.rows.collect(purpose)


def cross_validate(
    fits: Mapping[str, Fit],
    folds: int,
    metric: str | None,
    rng: np.random.Generator,
    retune: Retune | None = None,
    by: str | None = None,
) -> Report:
    """Return each estimator's mean loss on rows that it was not fitted on.

    With `by`, each level of that grouping factor lies whole in one fold.
    """
    check_count("folds", folds, least=2)
    info = list(fits.values())[-1]._info  # The MLE's, which comes first, names no prior.
    metric, notes, losses = scoring.choose(info, metric), {}, {}
    for name, fit in fits.items():
        problem, rows = _in_memory(fit, "Cross-validation")
        dealt, scores = _training_positions(problem, rows, folds, by), []
        held_out = [rows.take(np.delete(np.arange(len(rows)), kept)) for kept in dealt]
        for fold, (kept, part) in enumerate(zip(dealt, held_out, strict=True)):
            try:
                if retune and fit.tuning:  # A lam that has seen the fold would flatter the fit.
                    again = _refit(fit, *retune(kept, name), rng)
                else:
                    again = _refit(fit, fit._info, problem.on(rows.take(kept)), rng)
            except BayeslinError as error:
                notes[name] = f"No {name} without fold {fold + 1}: {error}"
                scores = [np.nan] * len(dealt)
                break
            block = Block.recovered(part, problem.parameters.columns, problem.likelihood.classes)
            either, block = _with_unseen(again._info, block, problem, rows.take(kept))
            with computing():
                scores.append(scoring.of_block(either, again._distribution(), metric, block))
        losses[name] = scores
    table, counts = pd.DataFrame(losses), np.array([part.count for part in held_out])
    mean = counts @ table / counts.sum()
    best = mean.idxmin() if mean.notna().any() else mean.index[0]
    excess, root = table.sub(table[best], axis=0), np.sqrt(len(table))
    columns = {metric: mean, "se": table.std() / root, "excess": mean - mean[best]}
    frame = pd.DataFrame(columns | {"excess_se": excess.std() / root})
    meaning = (
        f"Mean loss over {len(table)} folds; lower is better. excess is over the best estimator, "
        "and the standard errors are across folds. The columns and the prior's scale come from "
        "all the rows, and a tuned lam is chosen again in each fold."
    )
    if by is not None:
        meaning += f" Each level of '{by}' lies in one fold, and is predicted as a new group."
    return Report(info.heading, frame, (meaning, *notes.values()))


def _training_positions(problem: Problem, rows: Rows, folds: int, by: str | None) -> list[Array]:
    """Return the positions of the rows that each fold leaves to train on."""
    if by is None:
        dealt = Folds.stratified(rows, folds, problem.likelihood)
        return [dealt.training_positions(fold) for fold in range(len(dealt))]
    factor = training_rows.grouping_factor(problem, by)
    of_level = np.random.default_rng(0).permutation(len(factor.levels)) % folds
    of_row = of_level[factor.codes(rows.y.columns)]
    return [np.flatnonzero(of_row != fold) for fold in np.unique(of_row)]


def _with_unseen(
    info: ModelInfo, block: Block, problem: Problem, training: Rows
) -> tuple[ModelInfo, Block]:
    """Take the levels that no training row has as new groups."""
    roles = dict(block.roles)
    for factor in (each for each in problem.groupings if not each.is_basis):
        codes = roles[factor.code_key]
        if not (seen := codes.isin(factor.codes(training.y.columns))).all():
            info, roles[factor.code_key] = info.for_groups("either"), codes.where(seen, UNSEEN)
    return info, replace(block, roles=roles)


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Report):
    """Each estimator's coefficients on ever more of the rows.

    The frame's index is the number of rows. Its columns are "estimator", "parameter", "estimate",
    "lower" and "upper". An estimate that does not exist at some size has no row.
    """

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """Draw one coefficient, with its intervals, against the number of rows.

        Parameters
        ----------
        term
            The coefficient: by default the first that is not the intercept.
        ax
            The axes to draw on: by default new ones.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> model = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss"))
        >>> model.compare(find_map=False, seed=1).learning_curve([10, 21]).plot().get_xlabel()
        'Rows used'
        """
        return plots.learning(self.frame, term, self.label, self.heading, ax)


def learning_curve(
    fits: Mapping[str, Fit], sizes: Any, level: float, rng: np.random.Generator
) -> LearningCurve:
    """Refit each estimator on the first rows of one shuffle."""
    first, last = next(iter(fits.values())), list(fits.values())[-1]
    problem, rows = _in_memory(first, "A learning curve")
    if sizes is None:
        levels = max((len(each.levels) for each in problem.groupings), default=0)
        fewest = min(max(len(problem) + 2, 5) + 2 * levels, len(rows))
        sizes = np.geomspace(fewest, len(rows), _SIZES).round().astype(int)
    sizes = np.atleast_1d(sizes)
    if sizes.dtype.kind not in "iu" or not ((sizes > 0) & (sizes <= len(rows))).all():
        raise SpecError(f"'sizes' must be whole numbers of rows from 1 to {len(rows):,}.")
    order, tables, absent = rng.permutation(len(rows)), [], dict[str, list[int]]()
    for size in np.unique(sizes).tolist():
        for name, fit in fits.items():
            problem, rows = _in_memory(fit, "A learning curve")
            some = problem.on(rows.take(np.sort(order[:size])))
            try:
                again = fit if size == len(rows) else _refit(fit, fit._info, some, rng)
            except (NoEstimateError, ConvergenceError):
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
    return LearningCurve(last._info.heading, frame[columns], notes, label=last._labels)
