"""A posterior that is known exactly, and makes its draws only when they are read."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.limits import require_memory
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution
from bayeslin.results.posterior import Posterior
from bayeslin.samplers.base import Draws, Evidence, Request

if TYPE_CHECKING:
    from bayeslin.generative.model_info import GenerativeInfo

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
    def of(cls, info: "GenerativeInfo", request: Request, evidence: Callable[[], Evidence]) -> Self:
        """Return the posterior that a model info holds."""
        shape, seed = (request.chains, request.draws), int(request.rng.integers(2**63))
        draws = DeferredDraws(
            "conjugate",
            "Exact, independent draws.",
            make=partial(draw, info, shape, seed),
            moments=partial(moments, info),
            evidence=evidence,
            closed_form=partial(closed_form, info),
        )
        return cls(info, None, draws)

    def _distribution(self, *, spread: bool = False) -> ParameterDistribution:
        if spread:
            return super()._distribution(spread=True)
        return ParameterDistribution(self._info.layout, self._moments[0], kind=self._interval_kind)

    def thinned(self, draws: int) -> Self:
        made = Draws(**{item.name: getattr(self._draws, item.name) for item in fields(Draws)})
        return Posterior.thinned(replace(self, _draws=made), draws)

    def _report(self) -> Report:
        layout = self._info.layout
        if layout.size <= _MOST_PRINTED:
            return self.summary()
        frame = pd.DataFrame({"mean": self._vector, "sd": self._spread}, layout.labels)
        note = "The moments are exact. summary() makes the draws, for intervals."
        return Report(self._info.heading, frame, (*self._remarks, note), label=self._labels)


def draw(info: "GenerativeInfo", shape: tuple[int, int], seed: int) -> Array:
    """Return independent draws of the reported vector, as (chains, draws, entries)."""
    count, size, rng = shape[0] * shape[1], info.layout.size, np.random.default_rng(seed)
    require_memory(
        48.0 * count * size,
        f"{count:,} draws of {size:,} parameters",
        "Ask sample() for fewer. coef, sd, log_evidence, predict_proba, classify, score and "
        "predict(level=None) are exact, and use no draws.",
    )
    with computing():
        values = (posterior.draw(rng, count) for posterior in info.posteriors)
        return info.vectors(values, (count,)).reshape(*shape, size)


def moments(info: "GenerativeInfo") -> tuple[Array, Array]:
    """Return the exact mean and sd of the reported vector."""
    means, sds = zip(*(posterior.moments() for posterior in info.posteriors), strict=True)
    return info.vectors(means), info.vectors(sds)


def evidence(info: "GenerativeInfo") -> Evidence:
    """Return the exact log evidence."""
    return Evidence(sum(posterior.log_evidence() for posterior in info.posteriors))


def no_evidence() -> Evidence:
    """Refuse the evidence of a generalised posterior."""
    raise SpecError(
        "Sampling weights give no likelihood, and so no evidence. Compare score() on held-out "
        "rows, or give weight_type='frequency' if the weights count copies."
    )


def closed_form(info: "GenerativeInfo") -> dict[str, Array | float]:
    """Return each part's posterior parameters, under names such as "binary_concentration"."""
    return {
        f"{part}_{name}": array
        for part, posterior in zip(info.part_names, info.posteriors, strict=True)
        for name, array in posterior.parameters().items()
    }
