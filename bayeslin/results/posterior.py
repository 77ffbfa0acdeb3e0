"""A posterior distribution, held as draws."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.results.belief import Belief, Ellipse, check_level, tails
from bayeslin.results.fit import Fit
from bayeslin.results.tables import Report
from bayeslin.samplers import diagnostics
from bayeslin.samplers.base import Draws, Evidence
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.threads import computing

LARGEST_CLOSED_FORM = 1000  # In parameters. Beyond it the draws are cheaper to use and to keep.


class Diagnostics(str):
    """How the sampling went, in plain words. It is a string that carries its numbers.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail : float
        The worst of each, over the parameters.
    divergences : int
        How many transitions diverged.
    passed : bool
        Whether the draws passed their engine's checks.
    table : DataFrame
        R-hat and both effective sample sizes of every parameter.
    """

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int
    passed: bool
    table: pd.DataFrame

    @classmethod
    def of(cls, draws: Draws, mixing: Mixing, labels: list[str]) -> Self:
        """Describe some draws."""
        fault = f" The draws failed their checks: {draws.fault}." if draws.fault else ""
        self = cls(f"{draws.account} {mixing}.{fault}")
        columns = {name: getattr(mixing, name) for name in ("r_hat", "ess_bulk", "ess_tail")}
        self.table = pd.DataFrame(columns, labels, copy=True)
        self.r_hat = float(self.table["r_hat"].max())
        self.ess_bulk, self.ess_tail = map(float, self.table[["ess_bulk", "ess_tail"]].min())
        self.divergences = int(np.sum(draws.statistics.get("diverging", 0)))
        self.passed = not draws.fault
        return self

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Fit):
    """Draws from the posterior, and its exact moments where it has a closed form.

    Attributes
    ----------
    draws
        The sampler's output.
    """

    draws: Draws

    @property
    def engine(self) -> str:
        """The sampler that drew it."""
        return self.draws.engine

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        if self.draws.moments:
            with computing():
                return self.draws.moments()
        return self._pooled.mean(axis=0), self._pooled.std(axis=0, ddof=1)

    @property
    def _pooled(self) -> Array:
        return self.draws.reported.reshape(-1, self.blueprint.layout.size)

    @property
    def vector(self) -> Array:
        return self._moments[0].copy()

    @property
    def spread(self) -> Array:
        """The posterior sd of every parameter."""
        return self._moments[1].copy()

    @property
    def sd(self) -> pd.Series | pd.DataFrame:
        """The coefficients' posterior standard deviations."""
        return self.blueprint.layout.coef(self.spread)

    @cached_property
    def mixing(self) -> Mixing:
        """R-hat and the bulk and tail effective sample sizes of every parameter."""
        return self.draws.mixing or diagnostics.measure(self.draws.reported)

    @property
    def diagnostics(self) -> Diagnostics:
        """What ran and how well, in plain words, with the numbers as attributes."""
        return Diagnostics.of(self.draws, self.mixing, self.blueprint.layout.labels)

    @property
    def idata(self) -> Any:
        """A copy of the draws in the installed ArviZ's own container. Keep it to extend it."""
        from bayeslin.bridges.arviz_data import container

        layout = self.blueprint.layout
        groups = {
            "posterior": layout.split(self.draws.reported.copy()),
            "sample_stats": {name: at.copy() for name, at in self.draws.statistics.items()},
        }
        return container(groups, layout.coords, layout.dims)

    @cached_property
    def evidence(self) -> Evidence:
        """The log marginal likelihood with its standard error."""
        if self.draws.evidence is None:
            raise SpecError(
                "This posterior cannot give its evidence. If it was loaded from a file, read "
                "log_evidence before saving it, and the file will keep the value."
            )
        with computing():
            return self.draws.evidence()

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood. A flat prior counts as density 1."""
        return float(self.evidence.value)

    @property
    def closed_form(self) -> dict[str, Any] | None:
        """The posterior's own parameters by name, if it is conjugate.

        A regression has the updated "mean", "precision", "shape" and "rate". With sigma fixed, the
        coefficients are Normal(mean, precision^-1). Otherwise tau = 1 / sigma² is Gamma(shape,
        rate), and given tau they are Normal(mean, (tau · precision)^-1).
        """
        if self.draws.closed_form is None:
            return None
        form = {name: np.copy(at)[()] for name, at in self.draws.closed_form().items()}
        if "precision" in form:
            terms = self.coef.index
            form["mean"] = pd.Series(form["mean"], terms)
            form["precision"] = pd.DataFrame(form["precision"], terms, terms)
        return form

    @cached_property
    def _ellipse(self) -> Ellipse | None:
        if self.draws.closed_form is None or self.blueprint.layout.size > LARGEST_CLOSED_FORM:
            return None
        with computing():
            form = self.draws.closed_form()
            return Ellipse.conjugate(form) if "precision" in form else None

    @property
    def interval_kind(self) -> str:
        return "equal-tailed credible"

    def belief(self, *, spread: bool = False) -> Belief:
        draws, ellipse = np.asfortranarray(self._pooled), self._ellipse if spread else None
        return Belief(self.blueprint.layout, self.vector, draws, ellipse, self.interval_kind)

    def thinned(self, draws: int) -> Self:
        """Return the posterior with this many evenly spaced draws a chain, to predict sooner.

        Its `coef` and `sd` stay those of all the draws.
        """
        length = self.draws.reported.shape[1]
        if not isinstance(draws, Integral) or not 0 < draws <= length:
            raise SpecError(f"'draws' must be a whole number from 1 to {length:,}, not {draws!r}.")
        kept = np.arange(draws) * length // draws
        fewer = replace(
            self.draws,
            reported=self.draws.reported[:, kept],
            statistics={name: at[:, kept] for name, at in self.draws.statistics.items()},
            mixing=None,
            moments=partial(tuple, self._moments),
        )
        return replace(self, draws=fewer)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        lower, upper = tails(self._pooled, check_level(level))
        columns = {"mean": self.vector, "sd": self.spread, "lower": lower, "upper": upper}
        checks = {"r_hat": self.mixing.r_hat, "ess": self.mixing.ess_bulk}
        return pd.DataFrame(columns | checks, self.blueprint.layout.labels)

    def summary(self, level: float = 0.95) -> Report:
        frame = self.to_frame(level)
        intervals = f"{100 * level:g}% intervals: {self.interval_kind}."
        return Report(self.blueprint.heading, frame, (*self.remarks, intervals, self.account))

    @property
    def account(self) -> str:
        """How many draws there are, and their diagnostics."""
        chains, length = self.draws.reported.shape[:2]
        return f"Posterior by {self.engine}, {chains} × {length:,} draws. {self.diagnostics}"
