"""Any PyMC distribution as a likelihood."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods import custom_probes as probes
from bayeslin.likelihoods.base import Extra, Extras, Likelihood, Roles, RowExpansion, Score
from bayeslin.likelihoods.cones import one_sided
from bayeslin.likelihoods.modelled import with_formulas
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.likelihoods.support import numbers, require

CUSTOM = "custom"  # Its name, which the registry does not list: a name alone cannot make one.
_RESERVED = ("eta", "coef", "term", "row", "chain", "draw", "X", "distribution", "held")


class Code(str):
    """A user's function, and all that is derived from it. As text, it is only PyMC's name for it.

    So a spec's dict can hold it, and what is written to a file is a word and no code.
    """

    function: Callable[..., Any]
    supports: dict[str, str]
    density: Any
    location: bool
    scale: str | None

    def __new__(cls, function: Callable[..., Any], supports: dict[str, str]) -> Self:
        from bayeslin.likelihoods.custom_density import RowDensity

        density = RowDensity(function, list(supports))
        probes.require_smooth(density, supports)
        self = super().__new__(cls, density.title)
        self.function, self.supports, self.density = function, supports, density
        self.location, self.scale = probes.location_and_scale(density, supports)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.function, self.supports)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @cached_property
    def fingerprint(self) -> list[float]:
        """The density at a few points."""
        return probes.fingerprint(self.density, self.supports)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What a likelihood declares of itself, as evaluating the density shows it."""
        positive = not self.location and probes.is_non_negative(self.density, self.supports)
        by_eta = positive and not self.supports and probes.has_rising_mean(self.density)
        return {
            "location": self.location,
            "discrete": self.density.discrete,
            "support": (0.0 if positive else -np.inf, np.inf),
            "predicts": Predicts.MEAN if by_eta else Predicts.GENERAL_MEAN,
        }


@dataclass(frozen=True, repr=False, eq=False)
class Custom(Likelihood):
    """Any smooth, univariate PyMC distribution, as a function of the linear predictor.

    PyTensor differentiates it once, and bayeslin's own solvers and samplers run it. It is not taken
    to be convex, nor its MLE to exist. A saved fit holds no code, so it takes the likelihood again:
    ``bl.load(path, likelihood=...)``.

    Parameters
    ----------
    distribution
        Takes the tensor ``eta`` and each extra by name, and returns an unnamed distribution.
    extras
        Each other parameter's support: "positive", "non-negative", "share" (from 0 to 1) or "real".
    **fixed
        For any of the extras, a number to hold it at or a formula to model it by.

    Examples
    --------
    >>> import pymc as pm
    >>> gumbel = bl.likelihoods.Custom(
    ...     lambda eta, scale: pm.Gumbel.dist(eta, scale), extras={"scale": "positive"}
    ... )
    >>> plant = bl.datasets.load("stackloss")
    >>> fit = bl.Model("stack_loss ~ air_flow", plant, likelihood=gumbel).mle()
    >>> float(fit.coef["air_flow"].round(1))
    0.7
    """

    distribution: Code
    held: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def is_formula(cls, name: str, value: object) -> bool:
        return isinstance(value, str) and "~" in value

    @classmethod
    def construct(
        cls, distribution: Any = None, extras: Any = None, held: Any = (), **fixed: Any
    ) -> Likelihood:
        if isinstance(distribution, str) and not isinstance(distribution, Code):
            raise SpecError(
                f"This model has a Custom {distribution} likelihood, and a file holds no code. "
                "Pass it again, as in bl.load(path, likelihood=bl.likelihoods.Custom(...))."
            )
        if not isinstance(distribution, Code):
            if not callable(distribution):
                raise SpecError(
                    "Custom takes a function of eta and the extras, such as "
                    f"lambda eta: pm.Logistic.dist(eta, 1), not {distribution!r}."
                )
            distribution = Code(distribution, _checked(extras))
        for name in fixed:
            check_choice("extra", name, distribution.supports)
            if cls.is_formula(name, fixed[name]) and distribution.supports[name] == "real":
                raise SpecError(f"A formula models a log or a logit, and '{name}' is any real.")
        if any(cls.is_formula(*each) for each in fixed.items()):
            return with_formulas(cls, (distribution, None, held), fixed)
        settings = {name: at for name, at in (dict(held) | fixed).items() if at is not None}
        made: Custom = type.__call__(cls, distribution, tuple(settings.items()))
        return made

    def __post_init__(self) -> None:
        code = self.distribution
        extras = (
            Extra(name, support, is_scale=name == code.scale)  # type: ignore[arg-type]
            for name, support in code.supports.items()
        )
        self._state(name=CUSTOM, parameters=tuple(extras), **code.facts)
        self._state(**dict.fromkeys(code.supports) | dict(self.held))
        ranges: dict[str, Any] = {
            "positive": {"above": 0},
            "non-negative": {"least": 0},
            "real": {},
        }
        for name, _ in self.held:
            self._check_number(name, **ranges.get(code.supports[name], {"least": 0, "below": 1}))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Custom) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.distribution, self.held))

    def __repr__(self) -> str:
        held = "".join(f", {name}={value!r}" for name, value in self.held)
        return f"Custom(<{self.distribution}>, extras={self.distribution.supports}{held})"

    def to_dict(self) -> dict[str, Any]:
        code = self.distribution
        known = {"extras": dict(code.supports), "fingerprint": code.fingerprint}
        return {"name": CUSTOM, "distribution": code, **known, **dict(self.held)}

    @property
    def title(self) -> str:
        return f"Regression with a custom {self.distribution} likelihood"

    @property
    def loss_text(self) -> str:
        return f"-log {self.distribution}(y | {', '.join(['η', *self.distribution.supports])})"

    @property
    def remarks(self) -> tuple[str, ...]:
        if self._density.has_mean or not self.location:
            return ()
        return (f"A {self.distribution} response has no mean, so predictions are of its centre.",)

    @property
    def _density(self) -> Any:
        return self.distribution.density

    def _arguments(self, eta: Any, extras: Extras) -> list[Any]:
        return [eta, *(extras[name] for name in self.distribution.supports)]

    def observe(self, response: pd.Series, roles: Roles) -> dict[str, Array]:
        if self.discrete:
            values = numbers(response, "whole numbers", lambda v: v == np.floor(v))
        else:
            values = numbers(response)
        if len(values) and not self.location:
            inside = probes.possible(self._density, self.distribution.supports, values)
            require(response, inside, f"values that a {self.distribution} distribution can take")
        return {"y": values}

    def _null_fit(self, y: Observed) -> tuple[float, dict[str, Any], float]:
        return probes.null_fit(self._density, self.distribution.supports, self.fixed, y)

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return y.derived(self._null_fit)[:2]

    def predictor_unit(self, y: Observed) -> float:
        """A link's scale is 1. A predictor in larger units shows them in a row's information."""
        return 1.0 if self.location else max(1.0, y.derived(self._null_fit)[2])

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return self._density.derivatives(0, y["y"], *self._arguments(eta, extras))[0]

    def loss(self, eta: Array, y: Observed, extras: Extras) -> Array:
        """An infinite density is a formula's overflow, such as a truncation's far in a tail."""
        loss = super().loss(eta, y, extras)
        return np.where(np.isneginf(loss), np.inf, loss)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        first = self._density.derivatives(1, y["y"], *self._arguments(eta, extras))[1:]
        by_name = zip(self._density.names, first, strict=True)
        return {name: at for name, at in by_name if name not in self.fixed}

    def row_expansion(self, eta: Array, y: Observed, extras: Extras) -> RowExpansion:
        names, fixed = self._density.names, self.fixed.keys()
        value, *rest = self._density.derivatives(2, y["y"], *self._arguments(eta, extras))
        first = zip(names, rest[: len(names)], strict=True)
        second = zip(combinations_with_replacement(names, 2), rest[len(names) :], strict=True)
        score = {name: at for name, at in first if name not in fixed}
        return value, score, {pair: at for pair, at in second if fixed.isdisjoint(pair)}

    def recession(self, y: Observed) -> sparse.csr_array | None:
        if self.location:  # A density of y - eta vanishes as eta runs off either way.
            return None
        return one_sided(*probes.escapes(self._density, self.distribution.supports, y["y"]))

    def spare_rows(self, y: Observed) -> Array | None:
        return np.ones(len(y), bool) if self.distribution.scale else None

    def mean(self, eta: Array, y: Observed, extras: Extras) -> Array:
        if self._density.has_mean:
            return self._density.mean(*self._arguments(eta, extras))
        return eta if self.location else super().mean(eta, y, extras)

    def simulate(self, rng: np.random.Generator, eta: Array, y: Observed, extras: Extras) -> Array:
        try:
            return self._density.draw(rng, *self._arguments(eta, extras))
        except NotImplementedError:
            raise SpecError(
                f"PyMC cannot draw from this {self.distribution} distribution. Give it a `random` "
                "or a `dist` function."
            ) from None

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        return self._density.on_tensors(value, *self._arguments(eta, extras))


def _checked(extras: Any) -> dict[str, str]:
    """Return each extra's support."""
    extras = {} if extras is None else extras
    if not isinstance(extras, Mapping):
        raise SpecError(
            f"'extras' maps names to supports, as {{'scale': 'positive'}} does, not {extras!r}."
        )
    for name, support in extras.items():
        if (
            not (isinstance(name, str) and name.isidentifier())
            or name in _RESERVED
            or hasattr(Custom, name)
            or name in ("name", "predicts")
        ):
            raise SpecError(f"An extra cannot be called {name!r}. Give it another name.")
        check_choice(f"support of '{name}'", support, probes.TYPICAL)
    return dict(extras)


def from_dict(plain: Mapping[str, Any]) -> Custom:
    """Undo `Custom.to_dict`."""
    return Custom(**{key: at for key, at in plain.items() if key not in ("name", "fingerprint")})


def supplied(record: Any, likelihood: Any) -> Any:
    """Return a saved fit's record with the user's likelihood wherever the file only names it."""
    if likelihood is None:
        return record
    likelihood = getattr(likelihood, "unmodelled", likelihood)
    if not isinstance(likelihood, Custom):
        raise SpecError(f"'likelihood' is for a bl.likelihoods.Custom, not {likelihood!r}.")
    code, found = likelihood.distribution, []

    def filled(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        if part.get("name") != CUSTOM or "fingerprint" not in part:
            return {key: filled(value) for key, value in part.items()}
        same = [*part["extras"].items()] == [*code.supports.items()]
        if not (same and np.allclose(part["fingerprint"], code.fingerprint, rtol=1e-6, atol=1e-12)):
            raise SpecError(
                f"The fit was made with another density: a {part['distribution']} with the extras "
                f"{part['extras']}. Pass the likelihood that it was fitted with."
            )
        found.append(part)
        return part | {"distribution": code}

    record = filled(record)
    if not found:
        raise SpecError("The fit has no Custom likelihood. Load it without 'likelihood'.")
    return record
