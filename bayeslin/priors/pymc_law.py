"""Reads, builds and differentiates PyMC's distributions. Importing this loads PyMC.

A prior's graph is small, so NumPy evaluates it node by node, and no compiler is waited for.
"""

import inspect
import threading
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import rvs_in_graph
from pytensor.compile.mode import Mode

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError, listing, unknown
from bayeslin.priors.base import Prior
from bayeslin.priors.gaussian import Gaussian
from bayeslin.priors.pymc_prior import PyMC

_NUMPY = Mode(linker="py", optimizer="fast_compile")
_ONE_AT_A_TIME = threading.Lock()  # A PyTensor function keeps its working arrays between calls.
# The inner graphs of distributions such as `Truncated` take their mode from the configuration.
_in_numpy = pytensor.config.change_flags(floatX="float64", mode="FAST_COMPILE")

# Only these names are ever called. The ones left out take functions for parameters.
_DISTRIBUTIONS = {
    name: kind
    for name in pm.distributions.__all__
    if hasattr(kind := getattr(pm.distributions, name), "dist")
    and name not in ("CustomDist", "DensityDist", "Simulator")
}
# Where a distribution's graph holds other parameters than its `dist` takes, these lead back.
_ARGUMENTS: dict[str, Callable[..., dict[str, Any]]] = {
    "Exponential": lambda mu: {"scale": mu},
    "Gamma": lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale},
    "HalfNormal": lambda loc, sigma: {"sigma": sigma},
}
_SURVEYED = 2000  # The draws that show where a distribution's mass, peaks and any kinks lie.
_SDS_IN_IQR = 1.349
_NEAR_END = 1e-12  # In widths. Derivatives that are undefined at an end are taken this far inside.
_KINK = 1e-2  # A jump in the gradient of this share of its size is no error of the trapezoid rule.
_POLE = 1e-3  # A finite log density changes by less than this over the last millionth of a width.
_FAR = np.array([1e6, 1e12])  # In widths. A power law has the same exponent at both distances.


def prior_from(variable: Tensor) -> Prior:
    """Return the prior that a distribution made by ``.dist`` stands for."""
    op = variable.owner and variable.owner.op
    if isinstance(op, TruncatedRV):
        *inner, lower, upper = variable.owner.inputs
        whole = op.base_rv_op.make_node(*inner).default_output()
        return PyMC("Truncated", dist=whole, lower=_number(lower), upper=_number(upper))
    if isinstance(op, pm.Mixture.rv_type):
        _, weights, *components = variable.owner.inputs
        parts = components if len(components) > 1 else components[0]
        return PyMC("Mixture", w=_number(weights), comp_dists=parts)
    for name, kind in _DISTRIBUTIONS.items():
        if type(op) is getattr(kind, "rv_type", None) and hasattr(kind, "logp"):
            _require_scalar_density(name, variable, may_be_joint=name == "MvNormal")
            names = list(inspect.signature(kind.logp).parameters)[1:]
            inputs = op.dist_params(variable.owner)
            given = dict(zip(names, map(_number, inputs), strict=True))
            if name == "MvNormal":
                return Gaussian(mean=given["mu"], cov=given["cov"])
            return PyMC(name, **_ARGUMENTS.get(name, dict)(**given))
    raise SpecError(
        "A PyMC prior must be one of PyMC's named distributions, made by .dist() with numbers, "
        "since it is saved as that name and those numbers. For one that PyMC builds from others, "
        "give the name: {'name': 'pymc', 'distribution': 'LogitNormal', 'mu': 0, 'sigma': 1}."
    )


def _number(parameter: Tensor) -> Any:
    """Return a constant parameter's value, or None for an absent bound."""
    if rvs_in_graph([parameter]):
        raise SpecError(
            "A PyMC prior's parameters must be numbers, not random variables. To learn a scale, "
            "use lam='learn' or a group term, or extend the model from to_pymc()."
        )
    try:
        value = np.asarray(parameter.eval(mode=_NUMPY))
    except (ParameterValueError, pytensor.graph.utils.MissingInputError) as error:
        raise SpecError(f"A PyMC prior's parameters are not valid numbers: {error}") from None
    if np.isinf(value).all():
        return None
    return value.astype(float).reshape(() if value.size == 1 and value.ndim < 2 else value.shape)


def _accepted(kind: Any) -> list[str]:
    """Return the names of a distribution's own parameters."""
    every = inspect.signature(kind.dist).parameters.values()
    own = (each.name for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [name for name in own if name not in ("size", "shape", "max_n_steps")]


def _require_scalar_density(name: str, variable: Tensor, may_be_joint: bool = False) -> None:
    if not variable.dtype.startswith("float"):
        raise SpecError(
            f"PyMC's {name} is discrete, and a parameter needs a continuous prior. To allow exact "
            "zeros, use prior='l0'."
        )
    if getattr(variable.owner.op, "ndim_supp", 0) and not may_be_joint:
        raise SpecError(
            f"PyMC's {name} has the wrong shape: it is a distribution of a whole vector or matrix, "
            "and a PyMC prior is on each parameter alone. For correlated coefficients, use "
            "{'name': 'gaussian', 'mean': vector, 'cov': matrix}."
        )


def _arguments(prior: PyMC) -> tuple[Any, dict[str, Any]]:
    """Return PyMC's class for a prior, and the arguments to call it with."""
    name = prior.distribution
    if name not in _DISTRIBUTIONS:
        raise SpecError(unknown("PyMC distribution", name, _DISTRIBUTIONS))
    if name in ("Flat", "HalfFlat"):
        raise SpecError(f"For PyMC's {name}, use the 'uniform' prior, which takes a 'lower'.")
    kind = _DISTRIBUTIONS[name]
    if wrong := [key for key, _ in prior.parameters if key not in _accepted(kind)]:
        raise SpecError(f"PyMC's {name} takes {listing(_accepted(kind))}, not {listing(wrong)}.")

    def argument(value: Any) -> Any:
        if isinstance(value, PyMC):
            return _built(value)
        nested = isinstance(value, tuple) and isinstance(value[0], PyMC)
        return list(map(argument, value)) if nested else np.array(value, float)

    return kind, {key: argument(value) for key, value in prior.parameters}


@_in_numpy
def _built(prior: PyMC) -> Tensor:
    try:
        kind, arguments = _arguments(prior)
        return kind.dist(**arguments)
    except SpecError:
        raise
    except (TypeError, ValueError, NotImplementedError, AssertionError) as error:
        raise SpecError(f"PyMC cannot make the prior {prior.text}: {error}") from None


def declared(prior: PyMC, name: str, **shape: Any) -> Tensor:
    """Declare a variable with this prior in the current PyMC model."""
    kind, arguments = _arguments(prior)
    return kind(name, **arguments, **shape)


@lru_cache(256)
def shape_of(prior: PyMC) -> tuple[int, ...]:
    """Return the shape of one draw, having refused what is no density of single numbers."""
    variable = _built(prior)
    _require_scalar_density(prior.distribution, variable)
    return tuple(variable.type.shape)


@lru_cache(256)
def law(prior: PyMC) -> "Law":
    """Return a prior on one number, compiled and checked."""
    try:
        return Law(prior)
    except ParameterValueError as error:
        needed = str(error).splitlines()[0]
        raise SpecError(f"The prior {prior.text} is not valid: it needs {needed}.") from None
    except (NotImplementedError, pytensor.gradient.NullTypeGradError) as error:
        raise SpecError(
            f"The prior {prior.text} cannot serve: it needs a log density that PyTensor can "
            f"differentiate twice, and draws. {str(error).splitlines()[0] if str(error) else ''}"
        ) from None


class Law:
    """A distribution of one number, as NumPy functions and some facts.

    Attributes
    ----------
    lower, upper
        The ends of its support.
    median, width
        Its middle, and the sd of a normal with the same quartiles.
    """

    @_in_numpy
    def __init__(self, prior: PyMC) -> None:
        self._variable, value = _built(prior), pt.dvector()
        graphs = [-pm.logp(self._variable, value)]
        for _ in range(2):
            graphs.append(pt.grad(graphs[-1].sum(), value, disconnected_inputs="ignore"))
        self._functions = [
            pytensor.function([value], graph, mode=_NUMPY, on_unused_input="ignore")
            for graph in graphs
        ]
        self.penalty(np.ones(1))  # This raises if the parameters are not valid.
        self._draws = np.sort(self.draw(np.random.default_rng(0), _SURVEYED))
        low, self.median, high = np.quantile(self._draws, [0.25, 0.5, 0.75])
        self.width = (high - low) / _SDS_IN_IQR
        self.lower, self.upper = self._support(prior)
        self._require_smooth(prior)

    def _evaluate(self, order: int, values: Array) -> Array:
        with _ONE_AT_A_TIME, np.errstate(all="ignore"):
            found = self._functions[order](np.ravel(values).astype(float))
        return np.reshape(found, np.shape(values))

    def penalty(self, values: Array) -> Array:
        """Return minus the log density, with its constant."""
        found = self._evaluate(0, values)
        return np.where(np.isnan(found), np.inf, found)

    def derivative(self, order: int, values: Array) -> Array:
        """Return the first or the second derivative of `penalty`."""
        ends = np.array([self.lower, self.upper])
        inside = ends + np.array([1, -1]) * _NEAR_END * self.width
        at_end = (values <= ends[0]) | (values >= ends[1])
        return self._evaluate(order, np.where(at_end, np.clip(values, *inside), values))

    @_in_numpy
    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return independent draws."""
        many = change_dist_size(self._variable, (count,))
        with np.errstate(all="ignore"):
            return np.asarray(pm.draw(many, random_seed=rng, mode=_NUMPY), float)

    def _support(self, prior: PyMC) -> tuple[float, float]:
        """Return where the transform that PyMC would sample in sends the ends of the real line."""
        with pm.Model(model=None) as model:
            variable = declared(prior, "v")
        transform = model.rvs_to_transforms[variable]
        if transform is None:
            return -np.inf, np.inf
        if transform.name == "circular":
            return -np.pi, np.pi
        with np.errstate(all="ignore"):
            ends = transform.backward(pt.as_tensor([-np.inf, np.inf]), *variable.owner.inputs)
            lower, upper = np.sort(ends.eval(mode=_NUMPY))
        return float(lower), float(upper)

    def _require_smooth(self, prior: PyMC) -> None:
        """Refuse a gradient that changes between neighbouring draws by more than its derivative."""
        at = self._draws[(self._draws > self.lower) & (self._draws < self.upper)]
        first, second, steps = self.derivative(1, at), self.derivative(2, at), np.diff(at)
        with np.errstate(all="ignore"):
            jump = np.abs(np.diff(first) - (second[1:] + second[:-1]) / 2 * steps)
            size = 1 / self.width + np.abs(first[1:])
            kinked = jump > np.abs(np.diff(second)) * steps + _KINK * size
        # Far apart in a tail or between two peaks, neighbours say nothing of what lies between.
        kinked &= steps < self.width / 20
        if kinked.any() or not self.width > 0:
            where = at[kinked.argmax()] if kinked.any() else self.median
            raise SpecError(
                f"The prior {prior.text} is not differentiable near {where:.2g}, so its mode "
                "cannot be found from gradients. Use a smooth distribution, or for a kink at 0, "
                "the 'laplace' prior."
            )

    @cached_property
    def poles(self) -> list[float]:
        """The ends at which the density is infinite."""
        found = []
        for way, end in ((1, self.lower), (-1, self.upper)):
            nearer, near = self.penalty(end + way * self.width * _NEAR_END ** np.array([1, 0.5]))
            if np.isfinite(end) and nearer < near - _POLE:
                found.append(end)
        return found

    @cached_property
    def peaks(self) -> Array:
        """Roughly where the density has its local maxima."""
        heights = np.r_[np.inf, self.penalty(self._draws), np.inf]
        return self._draws[(heights[1:-1] < heights[:-2]) & (heights[1:-1] < heights[2:])]

    @cached_property
    def tail_power(self) -> float:
        """The a for which the heavier tail's density falls as r^-(a + 1); inf if faster."""
        powers = [np.inf]
        for way, end in ((-1, self.lower), (1, self.upper)):
            offsets = way * _FAR * self.width
            near, far = offsets * self.derivative(1, self.median + offsets) - 1
            if np.isinf(end) and far > 0 and np.isclose(near, far, rtol=1e-3):
                powers.append(round(float(far), 6))
        return min(powers)
