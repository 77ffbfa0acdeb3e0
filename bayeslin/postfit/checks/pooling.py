"""Each level's effects with no pooling, and the one set of effects that complete pooling allows.

Both maximise the likelihood with no prior on the effects. The rest of the model stays at its
estimate, so that they differ from the fit's own effects by the pooling alone.
"""

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import training_rows

_MOST_STEPS = 100  # A level with no finite estimate still moves by a whole unit at each.
_SETTLED = 1e-5  # The last step of a level that has an estimate, in the predictor's unit.
_SINGULAR = 1e-10  # The least eigenvalue of a level's scaled cross products that determines it.


def unpooled_and_pooled(
    problem: Problem, layout: Layout, name: str, vector: Array
) -> tuple[Array, Array, Array]:
    """Return the effects with no pooling as (levels, terms), with complete pooling, and the rows.

    An effect is ±inf if its likelihood rises without limit, and NaN if the level has too few rows.
    """
    likelihood, rows = problem.likelihood, problem.rows.collect("Pooling")
    if likelihood.predictor_shape or likelihood.piecewise_linear:
        raise SpecError(
            f"Under the {likelihood.name} likelihood the levels are not fitted one by one. "
            "Use plot() for their partly pooled effects."
        )
    factor = next(each for each in problem.groupings if each.name == name)
    if factor.extra:
        raise SpecError(f"'{name}' is in an extra's formula. Use plot() for its effects.")
    codes, columns = factor.codes(rows.y.columns), factor.columns(rows.y.columns).T
    without, fitted = vector.copy(), layout.split(vector)[f"effects_{name}"]
    without[layout.spans[f"effects_{name}"]] = 0
    (rest,), y, _ = training_rows.arguments(problem, layout, without[None], rows)
    at_estimate = training_rows.arguments(problem, layout, vector[None], rows)[2]
    extras = {key: at[0] if np.ndim(at) == 2 else at for key, at in at_estimate.items()}
    unit = float(np.std(y["y"])) if likelihood.location else 1.0

    def maximise(codes: Array, start: Array) -> Array:
        """Take Newton's steps in all the levels at once. None moves a predictor by over a unit."""
        effects, width = start.copy(), start.shape[1]
        members = sparse.csr_array(
            (np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(start), len(codes))
        )
        scaled = columns / np.linalg.norm(columns, axis=0)
        products = (scaled[:, :, None] * scaled[:, None]).reshape(len(codes), -1)
        spectrum = np.linalg.eigvalsh((members @ products).reshape(-1, width, width))
        determined = spectrum[:, 0] > _SINGULAR * spectrum[:, -1]
        moving, flat = determined.copy(), np.zeros(len(start), bool)
        for _ in range(_MOST_STEPS):
            eta = rest + np.vecdot(columns, effects[codes])
            _, first, second = likelihood.expansion(eta, y, extras)
            gradient = members @ (first["eta"][:, None] * scaled)
            hessian = members @ (second.predictor.diagonal()[:, None] * products)
            values, axes = np.linalg.eigh(np.nan_to_num(hessian).reshape(-1, width, width))
            flat |= moving & ~(np.abs(values) > _SINGULAR**2 * spectrum / unit**2).all(axis=1)
            moving &= ~flat
            along = np.einsum("lj,ljk->lk", gradient, axes)[moving] / np.abs(values[moving])
            step = np.zeros_like(effects)
            step[moving] = -np.einsum("ljk,lk->lj", axes[moving], along)
            step /= np.linalg.norm(columns, axis=0)
            size = np.zeros(len(start))
            np.maximum.at(size, codes, np.abs(np.vecdot(columns, step[codes])) / unit)
            effects += step / size.clip(1)[:, None]
            if not (moving := moving & (size > _SETTLED)).any():
                break
        effects[moving | flat] = np.copysign(np.inf, (effects - start)[moving | flat])
        effects[~determined] = np.nan
        return effects

    with computing():
        own, (common,) = maximise(codes, fitted), maximise(0 * codes, 0 * fitted[:1])
    return own, common, np.bincount(codes, y.frequencies, len(fitted))
