"""How the sampling went, for people and for programs."""

from typing import Self

import numpy as np
import pandas as pd

from bayeslin._utils.report import wrapped
from bayeslin.samplers.base import Draws
from bayeslin.samplers.diagnostics import Mixing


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

    Examples
    --------
    >>> data = bl.datasets.load("anes96")
    >>> posterior = bl.Model("vote ~ age", data, likelihood="bernoulli").sample(seed=1)
    >>> posterior.diagnostics.passed, posterior.diagnostics.divergences
    (True, 0)
    >>> list(posterior.diagnostics.table.columns)
    ['r_hat', 'ess_bulk', 'ess_tail']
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
        self.divergences = int(np.sum((draws.population or draws).statistics.get("diverging", 0)))
        self.passed = not draws.fault
        return self

    def __repr__(self) -> str:
        return wrapped(self)
