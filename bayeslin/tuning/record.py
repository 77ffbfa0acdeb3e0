"""The record of how `lam` was chosen."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin.plots import canvas

_CURVES = ("lams", "scores", "se")


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """A penalty that was chosen from the data, with the curve that it was chosen on.

    Attributes
    ----------
    lam
        The value chosen.
    method
        How, in words, such as "10-fold cross-validation".
    measure
        What `scores` holds, such as "log evidence".
    lams, scores, se
        The values tried, strongest first, the score of each, and a held-out score's standard error.
    held
        The free scale, by name, at the estimate where the MAP holds it. Empty if there is none.
    effective
        The penalty at a scale of 1 that gives the same coefficients, if there is a held scale and
        such a penalty: lam · sigma² for Gaussian noise.
    notes
        What the user should know about the choice.

    Examples
    --------
    >>> crime = bl.datasets.load("statecrime")
    >>> prior = {"name": "laplace", "lam": "cv"}
    >>> model = bl.Model("murder ~ poverty + single", crime, prior=prior)
    >>> model.tuning.method
    '10-fold cross-validation'
    """

    lam: float
    method: str
    measure: str
    lams: Array
    scores: Array
    se: Array | None = None
    held: Mapping[str, float] = field(default_factory=dict)
    effective: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def curve(self) -> pd.DataFrame:
        """The scores by `lam`."""
        columns = {self.measure: self.scores} | ({} if self.se is None else {"se": self.se})
        return pd.DataFrame(columns, pd.Index(self.lams, name="lam"))

    def __repr__(self) -> str:
        text = f"lam = {self.lam:.4g}, chosen by {self.method}."
        for name, value in self.held.items():
            text += f" The MAP holds {name} at its estimate, {value:.4g}"
            effective = self.effective and f", so the effective penalty is {self.effective:.4g}"
            text += f"{effective or ''}."
        return textwrap.fill(" ".join([text, *self.notes]), 100, break_on_hyphens=False)

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve, with a band of one standard error and the choice.

        Parameters
        ----------
        ax
            The axes to draw on: by default new ones.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> crime = bl.datasets.load("statecrime")
        >>> prior = {"name": "laplace", "lam": "cv"}
        >>> model = bl.Model("murder ~ poverty + single", crime, prior=prior)
        >>> model.tuning.plot().get_ylabel()
        'held-out mean squared error'
        """
        ax = canvas.prepare(ax, f"Chosen by {self.method}", "lam", self.measure)
        ax.set_xscale("log")
        (line,) = ax.plot(self.lams, self.scores, **canvas.line(canvas.other(0)))
        if self.se is not None:
            band = self.scores - self.se, self.scores + self.se
            ax.fill_between(self.lams, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.axvline(self.lam, color="0.3", linestyle="--", label=f"lam = {self.lam:.4g}")
        ax.legend(frameon=False)
        return ax

    def to_dict(self) -> dict[str, Any]:
        """Return the record as plain values that JSON can hold."""
        plain: dict[str, Any] = vars(self) | {"held": dict(self.held), "notes": list(self.notes)}
        return plain | {name: plain[name].tolist() for name in _CURVES if plain[name] is not None}

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        curves = {name: np.array(plain[name], float) for name in _CURVES if plain[name] is not None}
        settings: dict[str, Any] = {**plain, **curves, "notes": tuple(plain["notes"])}
        return cls(**settings)
