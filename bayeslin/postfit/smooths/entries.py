"""Where each smooth's parameters lie in a fit's reported vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.formula.smooth_coding import Curve
from bayeslin.objective.layout import Layout


@dataclass(frozen=True, eq=False)
class SmoothEntries:
    """One smooth of a model.

    Attributes
    ----------
    grouping, curve
        Its penalised part as the model names it, and its basis.
    linear, effects
        The entries of its unpenalised and of its penalised coefficients, as (classes, columns).
    sds
        The entries of its effects' standard deviation, one for each class.
    """

    grouping: Grouping
    curve: Curve
    linear: Array
    effects: Array
    sds: Array

    @property
    def coefficients(self) -> Array:
        """The entries that multiply `Curve.columns`, as (classes, columns)."""
        return np.hstack([self.linear, self.effects])

    def standardised(self, vectors: Array, estimate: Array) -> Array:
        """Return the effects of (..., entries) over the estimate's sd, or 0 where that is 0."""
        sd = estimate[..., np.repeat(self.sds, self.effects.shape[1])]
        return vectors[..., self.effects.ravel()] / np.where(sd > 0, sd, np.inf)


def smooth_entries(encoder: Any, layout: Layout) -> dict[str, SmoothEntries]:
    """Return the smooths of a model's formulas, by name."""
    found: dict[str, SmoothEntries] = {}
    for grouping in getattr(encoder, "groupings", ()):
        if not grouping.is_basis:
            continue
        name, extra = grouping.name, grouping.extra
        own = encoder.submodels[extra] if extra else encoder
        curve, coef = own.curves[name.removeprefix(f"{extra}: ")], f"coef_{extra}".rstrip("_")
        terms = layout.coords[layout.dims[coef][0]]
        sds, effects, coefs = (
            np.arange(layout.spans[array].start, layout.spans[array].stop)
            for array in (f"sd_{name}", f"effects_{name}", coef)
        )
        linear = coefs.reshape(len(sds), -1)[:, [terms.index(term) for term in curve.linear]]
        found[name] = SmoothEntries(grouping, curve, linear, effects.reshape(len(sds), -1), sds)
    return found
