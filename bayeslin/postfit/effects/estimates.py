"""Functions of the parameters with their uncertainty: by the delta method, or draw by draw.

Every question that is asked of a fit ends here. Differences, products and changes of scale act on
`Estimates` of either kind, so the code that poses a question does not know which kind it has.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.postfit.predict.heavy_tails import lacks_mean
from bayeslin.postfit.predict.parameter_distribution import Ellipse, tails


class Scale(NamedTuple):
    """An increasing map from a quantity's range onto the whole line."""

    link: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    derivative: Callable[[Array], Array]


IDENTITY = Scale(np.asarray, np.asarray, np.ones_like)
LOG = Scale(np.log, np.exp, np.reciprocal)
LOGIT = Scale(special.logit, special.expit, lambda share: 1 / (share * (1 - share)))


# Gives Satterthwaite's degrees of freedom from the (sources, quantities) changes of `Linearised`.
Satterthwaite = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Estimates:
    """Some quantities, of any shape, which run along every axis of `values` but the first."""

    values: Array

    def __getitem__(self, index: Any) -> Self:
        return replace(self, values=self.values[(slice(None), *np.index_exp[index])])

    def __sub__(self, other: Self) -> Self:
        return replace(self, values=self.values - other.values)

    def scaled(self, factor: Any) -> Self:
        """Return the quantities times a known number."""
        return replace(self, values=self.values * factor)

    @staticmethod
    def joined(parts: Sequence["Estimates"]) -> "Estimates":
        """Return the parts' quantities in one flat list."""
        flat = [part.values.reshape(len(part.values), -1) for part in parts]
        return replace(parts[0], values=np.hstack(flat))

    @property
    def chance_positive(self) -> Array:
        """The probability that each quantity is above zero."""
        raise NotImplementedError

    @property
    def evidence(self) -> dict[str, Array]:
        """A posterior's "probability" that each quantity is above zero, or else the "p" of 0."""
        return {"probability": self.chance_positive}

    def __mul__(self, other: Self) -> Self:
        raise NotImplementedError

    def on(self, scale: Scale) -> Self:
        """Return the quantities on another scale."""
        raise NotImplementedError

    def summary(self, level: float, scale: Scale = IDENTITY) -> dict[str, Array]:
        """Return the "estimate", its "se" or "sd", and the interval's "lower" and "upper" ends.

        An interval by the delta method is symmetric on `scale`, and so stays within its range.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Linearised(Estimates):
    """Estimates, followed by their first-order changes along independent sources of error.

    With A'A the parameters' covariance and J the gradient, the changes are the rows of A J'. Their
    squares add up to the delta method's variance.

    Attributes
    ----------
    ellipse
        The parameters' distribution, or None if the fit has no standard errors.
    posterior
        Whether that is a posterior, whose spread is reported as an sd.
    satterthwaite
        Gives each quantity its own degrees of freedom, in place of the ellipse's.
    """

    ellipse: Ellipse | None
    posterior: bool
    satterthwaite: Satterthwaite | None = None

    @property
    def se(self) -> Array:
        """The standard errors."""
        return np.linalg.norm(self.values[1:], axis=0) * (1 if self.ellipse else np.nan)

    @property
    def df(self) -> Any:
        """The degrees of freedom of Student's t for an estimate over its standard error."""
        if self.satterthwaite:
            changes = self.values[1:].reshape(len(self.values) - 1, -1)
            return self.satterthwaite(changes).reshape(self.values.shape[1:])
        return self.ellipse.df if self.ellipse else np.inf

    @property
    def p(self) -> Array:
        """The two-sided p-values of 0."""
        return 2 * special.stdtr(self.df, -abs(self.values[0] / self.se))

    @property
    def evidence(self) -> dict[str, Array]:
        return super().evidence if self.posterior else {"p": self.p}

    @property
    def chance_positive(self) -> Array:
        return special.stdtr(self.df, self.values[0] / np.nan_to_num(self.se))

    def __mul__(self, other: Self) -> Self:
        values = self.values * other.values[0]
        values[1:] += self.values[0] * other.values[1:]
        return replace(self, values=values)

    def on(self, scale: Scale) -> Self:
        changes = self.values[1:] * scale.derivative(self.values[0])
        return replace(self, values=np.concatenate([scale.link(self.values[:1]), changes]))

    def summary(self, level: float, scale: Scale = IDENTITY) -> dict[str, Array]:
        estimate, se, df = self.values[0], self.se, self.df
        reach = (
            special.stdtrit(df, (1 + level) / 2) * se * np.where(se, scale.derivative(estimate), 0)
        )
        lower, upper = (scale.inverse(scale.link(estimate) + side * reach) for side in (-1, 1))
        if not self.posterior:
            return {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        # Student's t has a mean beyond 1 degree of freedom, and a variance beyond 2.
        mean = estimate * (1 if df > 1 else np.nan)
        sd = se * ((1 - 2 / df) ** -0.5 if df > 2 else np.inf)
        return {"estimate": mean, "sd": sd, "lower": lower, "upper": upper}


@dataclass(frozen=True, eq=False)
class Drawn(Estimates):
    """The quantities at each of a posterior's draws.

    Attributes
    ----------
    has_mean
        Whether their posterior means are known to exist. Otherwise the draws' tails decide.
    """

    has_mean: bool

    @property
    def chance_positive(self) -> Array:
        return (self.values > 0).mean(axis=0)

    def __mul__(self, other: Self) -> Self:
        return replace(self, values=self.values * other.values)

    def on(self, scale: Scale) -> Self:
        return replace(self, values=scale.link(self.values))

    def summary(self, level: float, scale: Scale = IDENTITY) -> dict[str, Array]:
        mean, sd = self.values.mean(axis=0), self.values.std(axis=0, ddof=1)
        if not self.has_mean:
            missing = lacks_mean(self.values)
            mean[missing] = sd[missing] = np.nan
        ends = tails(self.values.reshape(len(self.values), -1), level)
        lower, upper = ends.reshape(2, *mean.shape)
        return {"estimate": mean, "sd": sd, "lower": lower, "upper": upper}
