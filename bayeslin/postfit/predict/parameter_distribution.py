"""What a fit says of its parameters, in the forms that prediction reads, and without the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.objective.layout import Layout

_SCENARIOS = 4000  # As many as a default posterior has draws.
_LEAST_EIGENVALUE = 1e-11  # Relative to the largest. An inverse then keeps five digits.
_STEP = 1e-5  # Of a finite difference, in standard errors.


@dataclass(frozen=True, eq=False)
class Ellipse:
    """A normal or Student distribution of the reported vector, about its estimate.

    Attributes
    ----------
    root
        A with A'A the scale matrix.
    df
        Student's degrees of freedom, or inf.
    noise
        The scale of Gaussian noise that goes with `df`, if that is finite.
    covariance_changes
        In a Gaussian multilevel fit, how the coefficients' covariance moves along each of the rows
        of `root` that follow the coefficients' own, for Satterthwaite's degrees of freedom.
    """

    root: Array
    df: float = np.inf
    noise: float | None = None
    covariance_changes: Array | None = None

    @classmethod
    def conjugate(cls, form: Mapping[str, Any]) -> "Ellipse | None":
        """Return the coefficients' part of a closed form, unless inverting it would lose digits."""
        size = np.sqrt(np.diag(form["precision"]))
        values, directions = np.linalg.eigh(form["precision"] / np.outer(size, size))
        if not values[0] > _LEAST_EIGENVALUE * values[-1]:
            return None
        root = np.asfortranarray((directions / np.sqrt(values)).T / size)
        if "shape" not in form:
            return cls(root)
        noise = float(np.sqrt(form["rate"] / form["shape"]))
        return cls(root * noise, 2 * float(form["shape"]), noise)

    def reach(self, level: float) -> float:
        """Return how many scales an equal-tailed interval reaches to each side."""
        return float(special.stdtrit(self.df, (1 + level) / 2))


@dataclass(frozen=True, eq=False)
class ParameterDistribution:
    """An estimate of the reported vector, with whatever is known of its uncertainty.

    Attributes
    ----------
    layout
        The vector's labels and supports.
    centre
        The estimate, or the posterior mean.
    draws
        A posterior's draws, as (draws, entries).
    ellipse
        A point fit's Wald distribution, or a conjugate posterior's exact one.
    kind
        What kind of interval it gives, in words.
    fitted
        A point fit's effective number of parameters, whose fit makes its residuals too small.
    """

    layout: Layout
    centre: Array
    draws: Array | None = None
    ellipse: Ellipse | None = None
    kind: str = ""
    fitted: float = 0.0

    @property
    def points(self) -> Array:
        """The vectors that a prediction averages over: the draws, or the one estimate."""
        return self.centre[None] if self.draws is None else self.draws

    @property
    def uncertain(self) -> bool:
        """Whether anything is known of the uncertainty."""
        return self.draws is not None or self.ellipse is not None

    @cached_property
    def spread(self) -> Array:
        """Each entry's standard error or posterior sd; 0 where nothing is known of it."""
        if self.draws is not None:
            return self.draws.std(axis=0)
        return np.linalg.norm(self.ellipse.root, axis=0) if self.ellipse else 0 * self.centre

    @cached_property
    def shared_root(self) -> Array:
        """The first rows of the ellipse's root, after which each moves group effects alone."""
        assert self.ellipse is not None
        moving = np.flatnonzero(self.ellipse.root[:, self.layout.shown].any(axis=1))
        return self.ellipse.root[: moving.max(initial=0) + 1]

    def delta_se(self, function: Callable[[Array], Array], at_centre: Array) -> Array:
        """Return the standard error of a function of (points, entries), by the delta method."""
        assert self.ellipse is not None
        change = function(self.centre + _STEP * self.ellipse.root) - at_centre
        return np.linalg.norm(change, axis=0) / _STEP

    @cached_property
    def scenarios(self) -> Array:
        """Equally plausible vectors, the same each time; copies, if there is no uncertainty."""
        if self.draws is not None:
            return self.draws
        if self.ellipse is None:
            return np.broadcast_to(self.centre, (_SCENARIOS, len(self.centre)))
        root, centre = self.ellipse.root, self.centre
        steps = np.random.default_rng(0).standard_normal((_SCENARIOS // 2, len(root))) @ root
        steps = np.concatenate([steps, -steps])
        vectors = np.asfortranarray(centre + steps)
        logged = self.layout.having("positive") & (centre > 0)
        vectors[:, logged] = centre[logged] * np.exp(steps[:, logged] / centre[logged])
        bounded = self.layout.having("non-negative")
        vectors[:, bounded] = np.abs(vectors[:, bounded])
        correlations = self.layout.having("correlation")
        vectors[:, correlations] = vectors[:, correlations].clip(-1, 1)
        shares = self.layout.having("share") & (centre > 0)
        vectors[:, shares] = moved_share(centre[shares], steps[:, shares])
        for name, support in self.layout.supports.items():
            if support == "ordered":
                vectors[:, self.layout.spans[name]].sort(axis=1)
        return vectors


def moved_share(share: Array, step: Array) -> Array:
    """Take a step on the logit scale, where a share cannot leave its unit interval.

    That is (0, 1) for most shares, and (1, 2) for Tweedie's power.
    """
    part = share % 1
    return np.floor(share) + special.expit(special.logit(part) + step / (part * (1 - part)))


def tails(values: Array, level: float) -> Array:
    """Return the equal-tailed interval of each column of (scenarios, rows), as (2, rows).

    This is `numpy.quantile`, several times faster: a partition at one place uses vector
    instructions, and leaves the neighbouring order statistic at the edge of a short tail.
    """
    count = len(values)
    if count == 1:
        return np.repeat(values, 2, axis=0).astype(float)
    whole, part = divmod((1 - level) / 2 * (count - 1), 1)
    low, high = int(whole) + 1, count - 2 - int(whole)
    by_row = np.array(values.T, float, order="C")
    by_row.partition(low)
    lower = (1 - part) * by_row[:, :low].max(axis=1) + part * by_row[:, low]
    by_row.partition(high)
    return np.stack(
        [lower, (1 - part) * by_row[:, high + 1 :].min(axis=1) + part * by_row[:, high]]
    )
