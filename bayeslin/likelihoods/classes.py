"""What the classifiers share: their labels, their link, and separation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import DataError, listing
from bayeslin.likelihoods import support
from bayeslin.likelihoods.base import Extras, Likelihood, Ratio, Roles
from bayeslin.likelihoods.cones import differences, one_sided
from bayeslin.likelihoods.links import LINKS, Link, make_link


@dataclass(frozen=True, repr=False)
class Linked(Likelihood):
    """A family whose probabilities come from one of the links."""

    link: str = "logit"
    nu: float | None = field(default=None, kw_only=True)

    takes_log_link: ClassVar[bool] = False
    discrete: ClassVar[bool] = True
    separation: ClassVar[str] = "the classes are separated"

    def __post_init__(self) -> None:
        self._check_word("link", [name for name in LINKS if name != "log" or self.takes_log_link])
        self._check_number("nu", above=0, also=[None])
        self._state(predictor_range=self.cdf.domain)

    @cached_property
    def cdf(self) -> Link:
        """The link's distribution function."""
        return make_link(self.link, self.nu)

    @property
    def convex(self) -> bool:
        return self.cdf.tail_power == np.inf

    @property
    def ratio(self) -> Ratio | None:
        return {
            "logit": Ratio("odds ratio", "the odds of the event"),
            "log": Ratio("risk ratio", "the probability of the event"),
            "cloglog": Ratio("hazard ratio", "the hazard"),
        }.get(self.link)

    @property
    def tail_power(self) -> float:
        return self.cdf.tail_power

    @property
    def pilots(self) -> tuple[Likelihood, ...]:
        return () if self.convex else (replace(self, link="logit", nu=None),)

    def log_probabilities(self, eta: Array, extras: Extras) -> Array:
        """Return the log probabilities that one trial fails and that it succeeds."""
        return np.stack([self.cdf.mirror.log_cdf(-eta), self.cdf.log_cdf(eta)], axis=-2)

    def probabilities(self, eta: Array, extras: Extras) -> Array:
        return by_class([self.cdf.mirror.probability(-eta), self.cdf.probability(eta)])


def by_class(parts: list[Array]) -> Array:
    """Stack (..., rows) arrays as (..., classes, rows), each whole and in its own memory order."""
    return np.moveaxis(np.array([part.T for part in parts]).T, -1, -2)


@dataclass(frozen=True, repr=False)
class Classifier(Likelihood):
    """A family whose response is a label, coded by its position in `levels`."""

    levels: tuple[Any, ...] | None = field(default=None, kw_only=True)

    classifies: ClassVar[bool] = True
    discrete: ClassVar[bool] = True
    separation: ClassVar[str] = "the classes are separated"

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", support.stated_levels(self.levels))

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.levels or ()

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return {"y": support.codes(response, self.classes)}

    def shares(self, y: Observed) -> Array:
        """Return each class's share of the rows, kept away from 0 and 1."""
        counts = np.bincount(y["y"], y.weights, len(self.classes)) + y.count / len(y) / 2
        return counts / counts.sum()

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        below = np.cumsum(np.exp(self.log_probabilities(eta, extras))[..., :-1, :], axis=-2)
        return (rng.random(below[..., :1, :].shape) > below).sum(axis=-2)


@dataclass(frozen=True, repr=False)
class TwoClasses(Classifier):
    """Two classes and one predictor, which rises with the second of `levels`: the event."""

    event: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        Classifier.__post_init__(self)
        object.__setattr__(self, "event", support.plain(self.event))

    @property
    def remarks(self) -> tuple[str, ...]:
        return (f"The event is {listing(self.classes[1:])}, against {listing(self.classes[:1])}.",)

    def bind(self, response: pd.Series) -> Self:
        levels = self.levels or support.find_levels(response)
        if len(levels) == 1:
            levels = _both_levels(response, levels[0], self.event)
        if len(levels) != 2:
            commonest = response.value_counts().index[:2]
            rule = (
                f"two classes for the {self.name} likelihood, such as {listing(commonest.tolist())}"
            )
            support.require(response, response.isin(commonest).to_numpy(), rule)
            raise DataError(
                f"The {self.name} likelihood needs two classes, but the levels of "
                f"'{response.name}' are {listing(levels)}. Give levels=[other, event]."
            )
        if self.event is not None and support.position("event", self.event, levels) == 0:
            levels = levels[::-1]
        return replace(self, levels=levels)

    def recession(self, y: Observed) -> sparse.csr_array:
        return one_sided(may_rise=y["y"] == 1, may_fall=y["y"] == 0)


def _both_levels(response: pd.Series, only: Any, event: Any) -> tuple[Any, ...]:
    """Name the class that no row has, where the data or the event says what it is."""
    if isinstance(response.dtype, pd.CategoricalDtype) and len(response.cat.categories) == 2:
        return tuple(response.cat.categories.tolist())
    if only in (0, 1):
        return type(only)(0), type(only)(1)
    return (only,) if event in (None, only) else (only, event)


def signs(y: Observed) -> Array:
    """Return +1 for the event and -1 for the other class."""
    return 2.0 * y["y"] - 1


@dataclass(frozen=True, repr=False)
class SeveralClasses(Classifier):
    """Any number of classes, some of which may be declared and yet have no rows.

    The likelihood is largest when such a class has a probability of 0, so the model is that of the
    other classes, and the empty ones keep their places in what it predicts. `bind` finds them.
    """

    empty: tuple[Any, ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        Classifier.__post_init__(self)
        object.__setattr__(self, "empty", support.stated_levels(self.empty))

    @cached_property
    def fitted_classes(self) -> tuple[Any, ...]:
        return tuple(label for label in self.classes if label not in (self.empty or ()))

    @property
    def remarks(self) -> tuple[str, ...]:
        if not self.empty:
            return ()
        return (f"No row has the class {listing(self.empty)}, so its probability is 0.",)

    @cached_property
    def _is_fitted(self) -> Array:
        return np.array([label in self.fitted_classes for label in self.classes])

    def declaring(self, response: pd.Series, levels: Sequence[Any] | None) -> Self:
        """Return the likelihood bound to these levels, or to those that occur if they are None."""
        found = support.several_levels(response, levels)
        empty = tuple(label for label in levels or () if label not in found)
        return replace(self, levels=tuple(levels or found), empty=empty or None)

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        return {"y": np.flatnonzero(self._is_fitted)[support.codes(response, self.fitted_classes)]}

    def positions(self, y: Observed) -> Array:
        """Return each row's position among `fitted_classes`."""
        return (self._is_fitted.cumsum() - 1)[y["y"]] if self.empty else y["y"]

    def pymc_positions(self, value: Tensor) -> Tensor:
        """Return `positions` as a PyTensor graph."""
        import pytensor.tensor as pt

        return pt.as_tensor(self._is_fitted.cumsum() - 1)[value] if self.empty else value

    def shares(self, y: Observed) -> Array:
        return super().shares(y)[self._is_fitted]

    def with_empty(self, per_class: Array, fill: float) -> Array:
        """Widen (..., fitted classes, rows) to all the classes."""
        if not self.empty:
            return per_class
        wide = np.full((*per_class.shape[:-2], len(self.classes), per_class.shape[-1]), fill)
        wide[..., self._is_fitted, :] = per_class
        return wide


@dataclass(frozen=True, repr=False)
class ManyClasses(SeveralClasses):
    """One predictor a class, of which only the differences matter."""

    reference: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "reference", support.plain(self.reference))

    @property
    def predictor_shape(self) -> tuple[int, ...]:
        return (len(self.fitted_classes),)

    @property
    def reference_class(self) -> int:
        if self.reference is None:
            return 0
        return support.position("reference class", self.reference, self.fitted_classes)

    @property
    def remarks(self) -> tuple[str, ...]:
        reference = listing([self.fitted_classes[self.reference_class]])
        contrasts = f"Coefficients are contrasts with the reference class, {reference}."
        return contrasts, *super().remarks

    def bind(self, response: pd.Series) -> Self:
        return self.declaring(response, support.several_levels(response, self.levels))

    def truth(self, y: Observed) -> Array:
        """Return a (classes, rows) mask of each row's own class."""
        return np.arange(len(self.fitted_classes))[:, None] == self.positions(y)

    def own_class(self, per_class: Array, y: Observed) -> Array:
        """Pick from (..., classes, rows) each row's entry for its own class."""
        flat = per_class.reshape(*per_class.shape[:-2], -1)
        return np.take(flat, self.positions(y) * len(y) + np.arange(len(y)), axis=-1)

    def recession(self, y: Observed) -> sparse.csr_array:
        rival, row = np.nonzero(~self.truth(y))
        rows, own = len(y), self.positions(y)[row]
        return differences(own * rows + row, rival * rows + row, len(self.fitted_classes) * rows)
