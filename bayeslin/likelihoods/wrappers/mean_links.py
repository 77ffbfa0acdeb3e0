"""Other links between the predictor and a family's mean than the one that it is written in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Ratio
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.wrapper import Wrapper


class _MeanLink(NamedTuple):
    """The mean as a function of eta, which jets and tensors can take too, and its inverse."""

    mean: Callable[[Any], Any]
    predictor: Callable[[Any], Any]
    text: str


_LINKS = {
    "identity": _MeanLink(lambda eta: eta, lambda mean: mean, "η"),
    "log": _MeanLink(lambda eta: eta.exp(), np.log, "exp(η)"),
    "inverse": _MeanLink(lambda eta: 1 / eta, lambda mean: 1 / mean, "1/η"),
    "sqrt": _MeanLink(lambda eta: eta * eta, np.sqrt, "η²"),
}
_NEAR_ZERO = 1e-100  # Stands for the edge of the predictor's range in a prediction from beyond it.


@dataclass(frozen=True, repr=False)
class Relinked(Wrapper, Distribution):
    """A family whose mean is another function of the predictor.

    Under every link but the log, the predictor must be positive in each of the fitted rows.
    """

    link: str

    predicts: ClassVar[Predicts] = Predicts.GENERAL_MEAN

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_word("link", self.family.links)
        self._state(
            adjective=f"under the {self.link} link",
            location=False,
            rises=self.link != "inverse",
            predictor_range=(-np.inf if self.link == "log" else 0, np.inf),
            parameters=tuple(replace(extra, is_scale=False) for extra in self.parameters),
            separation="some rows are all 0 or less and are separated from the rest",
        )

    @property
    def loss_text(self) -> str:
        return f"-log p(y; mean {_LINKS[self.link].text})"

    @property
    def ratio(self) -> Ratio | None:
        return Ratio("mean ratio", "the mean") if self.link == "log" else None

    @property
    def _from_log(self) -> bool:
        """Whether the family's own predictor is the log of its mean, and not the mean itself."""
        return self.family.links[0] == "log"

    def _inner(self, eta: Array, order: int = 0) -> Jet:
        """Return the family's own predictor, which is NaN where eta is out of range."""
        inside = np.where(eta > self.predictor_range[0], eta, np.nan)
        mean = _LINKS[self.link].mean(Jet.variable("eta", inside, order))
        return mean.log() if self._from_log else mean

    def _clipped(self, eta: Array) -> Array:
        """Return a new row's predictor, held within its range."""
        return np.maximum(eta, self.predictor_range[0] + _NEAR_ZERO)

    def _pymc_inner(self, eta: Tensor) -> Tensor:
        mean = _LINKS[self.link].mean(eta if self.link == "log" else eta.clip(_NEAR_ZERO, np.inf))
        return mean.log() if self._from_log else mean

    def start(self, y: Observed) -> tuple[Any, Extras]:
        mean = y.mean(np.abs(y["y"])) or 1.0
        return _LINKS[self.link].predictor(mean), self.family.start(y)[1]

    def predictor_unit(self, y: Observed) -> float:
        return 1.0 if self.link == "log" else float(self.start(y)[0])

    def jet(self, eta: Array, y: Observed, extras: Extras, order: int) -> Jet:
        inner = self._inner(eta, order)
        return _possible(self.family.jet(inner.value, y, extras, order).substitute("eta", inner))

    def log_between(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, order: int = 0
    ) -> Jet:
        inner = self._inner(eta, order)
        chance = self.family.log_between(low, high, inner.value, y, extras, order)
        return _possible(chance.substitute("eta", inner))

    def partial_mean(
        self, low: Any, high: Any, eta: Array, y: Observed, extras: Extras, log_total: Any = 0.0
    ) -> Array:
        inner = self._inner(self._clipped(eta)).value
        return self.family.partial_mean(low, high, inner, y, extras, log_total)

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return _LINKS[self.link].mean(Jet(self._clipped(eta))).value

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        return self.family.simulate(rng, self._inner(self._clipped(eta)).value, y, extras)

    def escapes(self, y: Observed) -> tuple[Array, Array]:
        """Only a mean that nears 0 as the predictor runs off can keep improving a row."""
        nothing, at_most_zero = np.zeros(len(y), bool), y["y"] <= 0
        return (nothing, at_most_zero) if self.link == "log" else (nothing, nothing)

    def recession(self, y: Observed) -> sparse.csr_array | None:
        return one_sided(*self.escapes(y)) if self.link == "log" else None

    def confining_rows(self, y: Observed) -> Array | None:
        """A Gaussian's loss stays bounded as its mean nears 0, so no row confines the predictor."""
        return None if self._from_log else np.zeros(len(y), bool)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        density = self.family.pymc_log_density(value, self._pymc_inner(eta), y, extras)
        return self._pymc_possible(density, eta)

    def pymc_log_between(
        self, low: Any, high: Any, eta: Tensor, y: Observed, extras: Extras
    ) -> Tensor:
        chance = self.family.pymc_log_between(low, high, self._pymc_inner(eta), y, extras)
        return self._pymc_possible(chance, eta)

    def _pymc_possible(self, log_p: Tensor, eta: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.switch(eta > self.predictor_range[0], log_p, -np.inf)


def _possible(log_p: Jet) -> Jet:
    """Give no probability to the rows whose predictor is out of range."""
    return replace(log_p, value=np.where(np.isnan(log_p.value), -np.inf, log_p.value))
