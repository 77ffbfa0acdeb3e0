"""Any PyMC distribution as a prior. It is held as a name and numbers, so a file holds no code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from sys import float_info
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.priors.base import Density, Prior, Scales

if TYPE_CHECKING:
    from bayeslin.priors.pymc_law import Law

_DEEPEST = 6  # A mixture of truncated distributions with vectors for parameters is not this deep.
_FLATTEST = 1e-2  # A parabola's least curvature, as a share of a normal's of the same width.


@dataclass(frozen=True, repr=False, init=False)
class PyMC(Prior):
    """A continuous PyMC distribution on each parameter that it covers, in the data's units.

    ``pm.LogNormal.dist(0, 1)`` is accepted wherever a prior is, and becomes one of these.

    Parameters
    ----------
    distribution
        The name of the distribution in PyMC.
    **parameters
        The arguments of its ``dist``: numbers, lists with a number for each parameter that it
        covers, or for ``Truncated`` and ``Mixture``, other distributions.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> positive = bl.priors.PyMC("LogNormal", mu=-2, sigma=1)
    >>> model = bl.Model("stack_loss ~ .", plant, prior_on={"acid_conc": positive})
    >>> round(float(model.map().coef["acid_conc"]), 2)
    0.04
    """

    distribution: str
    parameters: tuple[tuple[str, Any], ...]

    name: ClassVar[str] = "pymc"

    def __new__(cls, /, *_: object, **__: object) -> Self:
        """Take any parameter's name, since PyMC knows which are right."""
        return object.__new__(cls)

    def __init__(self, /, distribution: Any = None, **parameters: Any) -> None:
        if not isinstance(distribution, str):
            raise SpecError(
                "The pymc prior needs the name of a 'distribution', as in "
                "{'name': 'pymc', 'distribution': 'LogNormal', 'mu': 0, 'sigma': 1}."
            )
        given = sorted(item for item in parameters.items() if item[1] is not None)
        object.__setattr__(self, "distribution", distribution)
        object.__setattr__(self, "parameters", tuple((k, _frozen(k, v)) for k, v in given))

    def to_dict(self) -> dict[str, Any]:
        plain = {name: _plain(value) for name, value in self.parameters}
        return {"name": self.name, "distribution": self.distribution, **plain}

    @property
    def on_contrasts(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return self.distribution

    @property
    def text(self) -> str:
        """The distribution as PyMC would write it."""
        given = ", ".join(f"{name} {_text(value)}" for name, value in self.parameters)
        return f"{self.distribution}({given})"

    @property
    def penalty_text(self) -> str:
        return f"Σ -log {self.text}"

    def entry(self, position: int) -> "PyMC":
        """Return the distribution of one entry, where the parameters are vectors."""

        def pick(value: Any) -> Any:
            if isinstance(value, tuple):
                return value[position % len(value)]
            return value.entry(position) if isinstance(value, PyMC) else value

        return PyMC(self.distribution, **{name: pick(value) for name, value in self.parameters})

    def resolve(self, scales: Scales) -> Density:
        from bayeslin.priors import pymc_law

        count, shape = len(scales.weak), pymc_law.shape_of(self)
        if shape not in ((), (1,), (len(scales.names) or count,)):
            raise SpecError(
                f"The prior {self.text} has the shape {shape}, but covers "
                f"{len(scales.names) or count:,}. Give each of its parameters one number, or one "
                "for each."
            )
        whole, parts = self, [self.entry(at) if shape else self for at in range(count)]
        if any(pymc_law.law(part).upper <= 0 for part in parts) and scales.positive:
            raise SpecError(f"The prior {self.text} is negative, and its parameter cannot be.")
        if any(pymc_law.law(part).lower < 0 for part in parts) and scales.positive:
            whole, *parts = (PyMC("Truncated", dist=each, lower=0) for each in (whole, *parts))
        laws = [pymc_law.law(part) for part in parts]
        lower, upper = np.reshape([(law.lower, law.upper) for law in laws], (-1, 2)).T
        return PyMCDensity(whole, np.array(parts), scales.positive, lower=lower, upper=upper)


@dataclass(frozen=True, eq=False)
class PyMCDensity(Density):
    """A density that PyTensor evaluates and differentiates. Nothing is known of its shape.

    Attributes
    ----------
    whole, parts
        The prior on all the parameters together, and on each.
    positive
        Whether the parameters cannot be negative under any prior.
    """

    whole: PyMC
    parts: Array
    positive: bool

    proper: ClassVar[bool] = True
    irregular: ClassVar[bool] = True

    def _laws(self) -> list["Law"]:
        from bayeslin.priors.pymc_law import law

        return [law(part) for part in np.atleast_1d(self.parts)]

    def _read(self, fact: str) -> Array:
        return np.reshape([getattr(law, fact) for law in self._laws()], np.shape(self.parts))

    def _each(self, evaluate: Callable[["Law", Array], Array], values: Array) -> Array:
        laws = self._laws()
        values = values + np.zeros(len(laws))
        if len(set(laws)) == 1:
            return evaluate(laws[0], values)
        return np.stack([evaluate(law, values[..., at]) for at, law in enumerate(laws)], axis=-1)

    @property
    def no_mode(self) -> str | None:
        # A likelihood usually vanishes with its positive parameter, which outweighs a pole at 0.
        poles = [at for law in self._laws() for at in law.poles if at or not self.positive]
        if not poles:
            return None
        return (
            f"There is no mode: the density of the prior {self.whole.text} grows without limit "
            f"at {poles[0]:g}. Use sample(), or a prior whose density is finite there."
        )

    @property
    def tail_power(self) -> float:
        return float(self._read("tail_power").min())

    @property
    def centre(self) -> Array:
        return self._read("median")

    @property
    def width(self) -> Array:
        return self._read("width")

    @property
    def peaks(self) -> list[Array]:
        return [law.peaks for law in self._laws()]

    def penalty(self, values: Array) -> Array:
        return self._each(lambda law, at: law.penalty(at), values)

    def gradient(self, values: Array) -> Array:
        return self._each(lambda law, at: law.derivative(1, at), values)

    def curvature(self, values: Array) -> Array:
        return self._each(lambda law, at: law.derivative(2, at), values)

    def precision(self, values: Array) -> Array:
        """No parabola about one centre touches it everywhere, so this gives only the size."""
        return self.width**-2.0

    def parabola(self, values: Array) -> tuple[Array, Array]:
        precision = np.maximum(np.abs(self.curvature(values)), _FLATTEST / self.width**2)
        return precision, values - self.gradient(values) / precision

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        return np.column_stack([law.draw(rng, count) for law in self._laws()])

    def describe(self, position: int) -> str:
        return str(self.parts[position].text)

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        from bayeslin.priors import pymc_law

        parts = np.atleast_1d(self.parts)
        return pymc_law.declared(parts[0] if len(set(parts)) == 1 else self.whole, name, **shape)


def _frozen(name: str, value: Any, depth: int = 0) -> Any:
    """Return a parameter as a number, a distribution, or tuples of those."""
    if type(value) in (int, float) and abs(value) <= float_info.max:
        return float(value)
    if depth < _DEEPEST:
        if isinstance(value, PyMC | Mapping) or hasattr(value, "owner"):
            if isinstance(inner := Prior.parse(value), PyMC):
                return inner
        elif hasattr(value, "tolist"):
            return _frozen(name, value.tolist(), depth + 1)
        elif isinstance(value, list | tuple) and value:
            return tuple(_frozen(name, each, depth + 1) for each in value)
    raise SpecError(
        f"The pymc prior's '{name}' must be a finite number, a list of them or another PyMC "
        f"distribution, not {value!r}."
    )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.to_dict() if isinstance(value, PyMC) else value


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return value.text if isinstance(value, PyMC) else f"{value:.4g}"
