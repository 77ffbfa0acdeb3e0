"""What is learnt of a user's density by evaluating it, since nothing is assumed of it."""

from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy  # It loads its slow `optimize` on first use.
from scipy.special import expit, logit

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.errors import DataError, SpecError

if TYPE_CHECKING:
    from bayeslin.likelihoods.custom_density import RowDensity

# A value inside each support, and a predictor that suits any link. None is a special number.
TYPICAL = {"positive": 1.3, "non-negative": 1.3, "share": 0.3, "real": 0.7}
_ETA = 0.43
_RESPONSES = np.array([-7.3, -1.1, 0, 0.21, 0.62, 1, 1.7, 2, 3, 9, 40])
_KINK = 0.1  # The gradient jumps if the curvature leaves this share of its size unexplained.
_NEAR_PEAK = 3.0  # Kinks are sought within this much of the highest log density, away from poles.
_MOST_ROWS = 500  # Of those that the start is fitted to.
_RANDOM_POINTS = 1000  # About as many as the full grid for two extras has.
_FAR = np.sinh(np.linspace(-4.1, 4.1, 21))  # Predictors out to 30, where any link has levelled off.


def _typical(supports: Mapping[str, str]) -> list[float]:
    return [TYPICAL[support] for support in supports.values()]


def fingerprint(density: "RowDensity", supports: Mapping[str, str]) -> list[float]:
    """Return the densities at a few points, by which a saved fit knows its likelihood again."""
    at = density.log_density(_RESPONSES, np.array([[_ETA], [2.6]]), *_typical(supports))
    return np.exp(at).clip(max=1e300).ravel().tolist()


def location_and_scale(
    density: "RowDensity", supports: Mapping[str, str]
) -> tuple[bool, str | None]:
    """Return whether the density is that of y - eta, and the extra that scales that, if any."""
    extras = _typical(supports)
    base = density.log_density(_RESPONSES, _ETA, *extras)

    def same(other: Array) -> bool:
        return bool(np.allclose(other, base, rtol=1e-8))

    shifted = (density.log_density(_RESPONSES + by, _ETA + by, *extras) for by in (-1e3, -3.7, 1e3))
    if density.discrete or not np.isfinite(base).any() or not all(map(same, shifted)):
        return False, None
    for at, (name, support) in enumerate(supports.items()):
        wider = [3 * value if j == at else value for j, value in enumerate(extras)]
        if support == "positive" and same(
            density.log_density(3 * _RESPONSES, 3 * _ETA, *wider) + np.log(3)
        ):
            return True, name
    return True, None


def is_non_negative(density: "RowDensity", supports: Mapping[str, str]) -> bool:
    """Return whether no predictor makes a negative response possible."""
    below = np.array([-40, -3, -1] if density.discrete else [-40, -3, -1, -0.3, -1e-6])
    return not np.isfinite(density.log_density(below, _FAR[:, None], *_typical(supports))).any()


def has_rising_mean(density: "RowDensity") -> bool:
    """Return whether the mean of a distribution with no extras rises with the predictor."""
    return density.has_mean and bool((np.diff(density.mean(np.array([0.2, 0.5, 0.8]))) > 0).all())


def require_smooth(density: "RowDensity", supports: Mapping[str, str]) -> None:
    """Refuse a density whose gradient in the predictor jumps, or is zero everywhere."""
    eta, step = np.linspace(-4.0003, 4, 4001, retstep=True)
    parts = density.derivatives(2, _RESPONSES[:, None], eta, *_typical(supports))
    value, first, second = np.fmax(parts[0], -np.inf), parts[1], parts[len(supports) + 2]
    near = np.isfinite(value) & (value > value.max(axis=1, keepdims=True) - _NEAR_PEAK)
    with np.errstate(invalid="ignore"):
        unexplained = np.abs(np.diff(first) - step * (second[:, 1:] + second[:, :-1]) / 2)
        jumps = unexplained > _KINK * (np.abs(first[:, 1:]) + np.abs(first[:, :-1])) + 1e-6
    if (jumps & near[:, 1:] & near[:, :-1]).any() or (near.any() and not first[near].any()):
        raise SpecError(
            f"This {density.title} density is not differentiable in eta: it has a kink or a step, "
            "which Newton's method cannot pass. For absolute errors or a quantile, use the "
            "'laplace' likelihood. Otherwise use a smooth distribution."
        )


def escapes(density: "RowDensity", supports: Mapping[str, str], y: Array) -> tuple[Array, Array]:
    """Mark the rows whose density never falls as the predictor rises, and as it falls."""
    values, row = np.unique(y, return_inverse=True)
    eta = _FAR[:, None] * np.maximum(1, np.abs(values) / 3)
    with np.errstate(invalid="ignore"):
        at = density.log_density(values, eta, *_typical(supports))
        change = np.diff(at, axis=0)
    rises = ~(change < -1e-12).any(axis=0) & np.isfinite(at[-1])
    falls = ~(change > 1e-12).any(axis=0) & np.isfinite(at[0])
    return rises[row], falls[row]


def _candidates(supports: Mapping[str, str], y: Array) -> tuple[Array, list[list[float]]]:
    """Return predictors that suit the response under the usual links, and values of each extra."""
    mean, sd = float(np.mean(y)), float(np.std(y)) or 1.0
    size = abs(mean) or 1.0
    levels = [0, _ETA, mean, np.median(y), np.log(size), -np.log(size), 1 / size, np.sqrt(size)]
    sizes = [1.3, 10, sd, 1 / sd, sd**2, sd**-2, size]
    choices = {"share": [0.3, 0.7], "real": [0.7, -0.7, mean]}
    return np.array([*levels, y.min() - sd, y.max() + sd]), [
        choices.get(support, sizes) for support in supports.values()
    ]


def _grid(supports: Mapping[str, str], y: Array) -> Array:
    """Return candidate points as rows: every combination, or for many extras a random few."""
    levels, extras = _candidates(supports, y)
    if len(extras) < 3:
        return np.array(list(product(levels, *extras)))
    rng = np.random.default_rng(0)
    return np.transpose([rng.choice(values, _RANDOM_POINTS) for values in [list(levels), *extras]])


def possible(density: "RowDensity", supports: Mapping[str, str], y: Array) -> Array:
    """Mark the responses to which some parameters give a density. Only the ends are tried."""
    values = np.unique(y)
    ends = np.unique(np.r_[values[:5], values[-5:]])
    finite = np.isfinite(density.log_density(ends, *_grid(supports, y).T[..., None])).any(axis=0)
    if not finite[0]:  # Then the support may begin anywhere, so every value is tried.
        ends = values[:: -(-len(values) // _MOST_ROWS)]
        finite = np.isfinite(density.log_density(ends, *_grid(supports, y).T[..., None])).any(
            axis=0
        )
    return ~np.isin(y, ends[~finite])


def null_fit(
    density: "RowDensity", supports: Mapping[str, str], fixed: Mapping[str, float], y: Observed
) -> tuple[float, dict[str, Any], float]:
    """Return the predictor and the extras of the model with no features, and eta's sd from a row.

    A weak pull towards the best point of a grid keeps the fit finite where it has no maximum.
    """
    order = np.argsort(y["y"])  # Evenly spaced ranks keep both ends of the response.
    y = y.take(order[np.linspace(0, len(y) - 1, min(len(y), _MOST_ROWS)).astype(int)])
    weights, kinds = y.frequencies * len(y) / y.count, np.array(["real", *supports.values()])
    free = np.array([name not in fixed for name in density.names])
    logged, share = np.isin(kinds, ["positive", "non-negative"]), kinds == "share"

    grid = _grid(supports, y["y"])
    grid[:, ~free] = [fixed[name] for name in density.names if name in fixed]
    with np.errstate(over="ignore", invalid="ignore"):
        heights = np.fmax(density.log_density(y["y"], *grid.T[..., None]) @ weights, -np.inf)
    if not np.isfinite(heights.max()):
        raise DataError(
            f"No constant predictor was found at which this {density.title} density is above 0 for "
            "every row. Check the response against its support, and that the function keeps each "
            "parameter in range, as pm.math.exp(eta) does."
        )
    best = grid[heights.argmax()]
    unit = np.r_[max(1, float(np.std(y["y"]))), np.ones(len(supports))]

    def moved(steps: Array) -> Array:
        step = np.zeros(len(best))
        step[free] = steps
        shares = expit(logit(np.where(share, best, 0.5)) + step)
        return np.select([logged, share], [best * np.exp(step), shares], best + step)

    def loss(steps: Array) -> float:
        pull = np.sum((steps / unit[free]) ** 2) / 2
        return float(pull - density.log_density(y["y"], *moved(steps)) @ weights)

    simplex = np.vstack([np.zeros(free.sum()), 0.3 * np.eye(free.sum())])
    options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 0.01}
    with np.errstate(all="ignore"):
        found = scipy.optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options)
    eta, *extras = moved(found.x)
    information = np.mean(weights * density.derivatives(1, y["y"], eta, *extras)[1] ** 2)
    sd = information**-0.5 if len(np.unique(y["y"])) > 1 and information > 0 else 1.0
    return eta, dict(zip(supports, extras, strict=True)), float(sd)
