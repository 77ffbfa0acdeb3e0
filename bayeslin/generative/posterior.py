"""A posterior that is known exactly, and makes its draws only when they are read."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeslin.arrays import Array
from bayeslin.generative.blueprint import GenerativeBlueprint
from bayeslin.limits import require_memory
from bayeslin.results.belief import Belief
from bayeslin.results.posterior import Posterior
from bayeslin.results.tables import Report
from bayeslin.samplers.base import Draws, Evidence, Request
from bayeslin.threads import computing

_MOST_PRINTED = 2000  # Beyond this many parameters, printing a posterior draws nothing.


@dataclass(frozen=True, eq=False, repr=False)
class DeferredDraws(Draws):
    """Draws that `make` makes when `reported` is first read."""

    make: Callable[[], Array] = field(kw_only=True)
    reported: Any = field(init=False, default=cached_property(lambda self: self.make()))

    __repr__ = object.__repr__


@dataclass(frozen=True, eq=False, repr=False)
class ExactPosterior(Posterior):
    """A posterior whose moments, evidence and predictions need no draws."""

    @classmethod
    def of(cls, blueprint: GenerativeBlueprint, request: Request) -> Self:
        """Return the posterior that a blueprint holds."""
        shape, seed = (request.chains, request.draws), int(request.rng.integers(2**63))
        draws = DeferredDraws(
            "conjugate",
            "Exact, independent draws.",
            make=partial(draw, blueprint, shape, seed),
            moments=partial(moments, blueprint),
            evidence=partial(evidence, blueprint),
            closed_form=partial(closed_form, blueprint),
        )
        return cls(blueprint, None, draws)

    def belief(self, *, spread: bool = False) -> Belief:
        if spread:
            return super().belief(spread=True)
        return Belief(self.blueprint.layout, self._moments[0], kind=self.interval_kind)

    def thinned(self, draws: int) -> Self:
        made = Draws(**{item.name: getattr(self.draws, item.name) for item in fields(Draws)})
        return Posterior.thinned(replace(self, draws=made), draws)

    def _report(self) -> Report:
        layout = self.blueprint.layout
        if layout.size <= _MOST_PRINTED:
            return self.summary()
        frame = pd.DataFrame({"mean": self.vector, "sd": self.spread}, layout.labels)
        note = "The moments are exact. summary() makes the draws, for intervals."
        return Report(self.blueprint.heading, frame, (*self.remarks, note))


def draw(blueprint: GenerativeBlueprint, shape: tuple[int, int], seed: int) -> Array:
    """Return independent draws of the reported vector, as (chains, draws, entries)."""
    count, size, rng = shape[0] * shape[1], blueprint.layout.size, np.random.default_rng(seed)
    require_memory(
        48.0 * count * size,
        f"{count:,} draws of {size:,} parameters",
        "Ask sample() for fewer. coef, sd, log_evidence, predict_proba, classify, score and "
        "predict(level=None) are exact, and use no draws.",
    )
    with computing():
        values = (posterior.draw(rng, count) for posterior in blueprint.posteriors)
        return blueprint.vectors(values, (count,)).reshape(*shape, size)


def moments(blueprint: GenerativeBlueprint) -> tuple[Array, Array]:
    """Return the exact mean and sd of the reported vector."""
    means, sds = zip(*(posterior.moments() for posterior in blueprint.posteriors), strict=True)
    return blueprint.vectors(means), blueprint.vectors(sds)


def evidence(blueprint: GenerativeBlueprint) -> Evidence:
    """Return the exact log evidence."""
    return Evidence(sum(posterior.log_evidence() for posterior in blueprint.posteriors))


def closed_form(blueprint: GenerativeBlueprint) -> dict[str, Array | float]:
    """Return each part's posterior parameters, under names such as "binary_concentration"."""
    return {
        f"{part}_{name}": array
        for part, posterior in zip(blueprint.part_names, blueprint.posteriors, strict=True)
        for name, array in posterior.parameters().items()
    }
