"""One row's density under a PyMC distribution, with its derivatives. Importing this loads PyMC."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import collect_default_updates, compile, reseed_rngs, rvs_in_graph
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace, rewrite_graph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from scipy.special import ndtr

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError, listing
from bayeslin.likelihoods.custom_graph import RowFunction, inlined, on_rows

_EXAMPLE = (
    "as in Custom(lambda eta, scale: pm.Gumbel.dist(eta, scale), extras={'scale': 'positive'})"
)
# Where PyMC knows no mean, it is integrated between these quantiles of so many draws of each row.
_LEVELS, _DRAWS_A_ROW = np.r_[0, ndtr(np.linspace(-3.7, 3.7, 127)), 1], 1 << 14


class RowDensity:
    """The graphs of ``function(eta, **extras)``. Methods take eta and then each extra.

    Attributes
    ----------
    names
        "eta", and the extras' names.
    title, discrete
        PyMC's name for the distribution, and whether it is of whole numbers.
    """

    @pytensor.config.change_flags(floatX="float64")
    def __init__(self, function: Callable[..., Any], extras: Sequence[str]) -> None:
        self._function, self.names = function, ("eta", *extras)
        self._parameters = [pt.dscalar(name) for name in self.names]
        self._variable = variable = self._called(self._parameters)
        self.title = getattr(variable.owner.op, "_print_name", ["custom"])[0].replace(
            "CustomDist_", ""
        )
        self.discrete = not variable.dtype.startswith("float")
        self._y = pt.scalar("y", dtype=variable.dtype)
        try:
            self.graph = _simplified(pm.logp(variable, self._y, warn_rvs=False))
        except (NotImplementedError, RuntimeError) as error:
            raise SpecError(
                f"PyMC has no log density for what the function returns ({error}). Return a "
                f"distribution, {_EXAMPLE}."
            ) from None
        if rvs_in_graph(self.graph):
            raise SpecError(
                "The distribution has a random parameter of its own. Make that an extra, and give "
                "it its prior through prior_on."
            )
        used = set(ancestors([self.graph]))
        if unused := [each.name for each in self._parameters if each not in used]:
            raise SpecError(
                f"The density does not depend on {listing(unused)}. Use it, or leave it out."
            )
        self._functions = self._differentiated()
        self._lock = Lock()

    def _called(self, parameters: Sequence[Tensor]) -> Tensor:
        try:
            with pm.Model(model=None) as scope:
                variable = self._function(
                    parameters[0], **dict(zip(self.names[1:], parameters[1:], strict=True))
                )
        except Exception as error:
            raise SpecError(
                f"Calling the function with {listing(self.names)} failed: {error}. It takes eta "
                f"and each of `extras` as tensors, and returns a distribution, {_EXAMPLE}."
            ) from error
        if (
            scope.named_vars
            or not isinstance(variable, pt.TensorVariable)
            or not rvs_in_graph(variable)
        ):
            raise SpecError(f"The function must return an unnamed PyMC distribution, {_EXAMPLE}.")
        if variable.ndim != parameters[0].ndim:
            raise SpecError(
                "The distribution must be of one number for each row, and this one is of an array. "
                "Use a univariate distribution with no shape, and no array among its parameters."
            )
        return variable

    def _differentiated(self) -> list[RowFunction]:
        """Return the functions of the log density with its derivatives up to orders 0, 1 and 2."""
        options = {"disconnected_inputs": "ignore"}
        (y, *parameters), (graph,) = on_rows([self._y, *self._parameters], [self.graph])
        try:
            first = pytensor.grad(graph.sum(), parameters, **options)
            second = [
                pytensor.grad(first[i].sum(), parameters[j], **options)
                for i, j in combinations_with_replacement(range(len(first)), 2)
            ]
        except (NullTypeGradError, NotImplementedError) as error:
            raise SpecError(
                f"PyTensor cannot differentiate this {self.title} density twice, which Newton's "
                f"method needs ({str(error).strip()[:200]}). Fix that parameter at a number, or "
                "extend to_pymc()'s model and sample it in PyMC."
            ) from None
        orders = [graph], [graph, *first], [graph, *first, *second]
        return [RowFunction([y, *parameters], _simplified(outputs)) for outputs in orders]

    def derivatives(self, order: int, y: Any, *parameters: Any) -> list[Array]:
        """Return the log density, its first derivatives, and then the second for each pair."""
        return self._functions[order](y, *parameters)

    def log_density(self, y: Any, *parameters: Any) -> Array:
        """Return the log density, which is -inf wherever it has no value."""
        value = self.derivatives(0, y, *parameters)[0]
        return np.where(np.isfinite(value), value, -np.inf)

    def on_tensors(self, value: Tensor, *parameters: Any) -> Tensor:
        """Return the log density of a vector of rows as a graph."""
        swaps: Mapping[Tensor, Any] = dict(
            zip([self._y, *self._parameters], [value, *parameters], strict=True)
        )
        return vectorize_graph(
            self.graph, {old: pt.as_tensor(new).astype(old.dtype) for old, new in swaps.items()}
        )

    def draw(self, rng: np.random.Generator, *parameters: Any) -> Array:
        """Draw one response for each entry."""
        arrays = np.broadcast_arrays(*parameters)
        with self._lock, np.errstate(all="ignore"):
            sampler, generators = self._sampler
            reseed_rngs(generators, int(rng.integers(2**63)))
            return np.reshape(sampler(*(np.ravel(at) for at in arrays)), arrays[0].shape)

    @cached_property
    @pytensor.config.change_flags(floatX="float64")
    def _sampler(self) -> tuple[Callable[..., Array], list[Any]]:
        rows = [pt.dvector(name) for name in self.names]
        try:
            inputs, variable = rows, self._called(rows)
        except SpecError:  # The function is written for one row, as a mixture's often is.
            inputs, variable = self._parameters, self._variable
        function = compile(
            inputs, variable, mode=Mode("py", "fast_compile"), allow_input_downcast=True
        )
        generators = list(collect_default_updates(inputs=inputs, outputs=[variable]))
        return function if inputs is rows else np.vectorize(function, [variable.dtype]), generators

    @cached_property
    def has_mean(self) -> bool:
        """Whether the distribution has a mean, as far as PyMC knows."""
        try:
            _ = self._mean
        except UndefinedMomentException:
            return False
        return True

    @cached_property
    def _mean(self) -> RowFunction | None:
        try:
            return RowFunction(self._parameters, [_simplified(mean(self._variable))])
        except NotImplementedError:
            return None

    @cached_property
    def _log_cdf(self) -> RowFunction | None:
        try:
            graph = _simplified(pm.logcdf(self._variable, self._y, warn_rvs=False))
        except NotImplementedError:
            return None
        return RowFunction([self._y, *self._parameters], [graph])

    def mean(self, *parameters: Any) -> Array:
        """Return the mean, with the rows along the last axis: PyMC's formula, or by quadrature."""
        if self._mean:
            return self._mean(*parameters)[0]
        arrays = np.array(np.broadcast_arrays(*parameters))
        by_row = np.moveaxis(arrays.reshape(len(arrays), -1, arrays.shape[-1]), -1, 0)
        return np.transpose([self._integrated(*row) for row in by_row]).reshape(arrays.shape[1:])

    def _integrated(self, *parameters: Array) -> Array:
        """Return one row's mean at a vector of points, between nodes that cover them all."""
        repeated = (np.resize(at, max(_DRAWS_A_ROW, len(at))) for at in parameters)
        drawn = self.draw(np.random.default_rng(0), *repeated)
        nodes = np.unique(np.quantile(drawn, _LEVELS, method="nearest"))
        nodes = (
            np.unique(np.linspace(nodes[:-1], nodes[1:], 3).astype(nodes.dtype))
            if len(nodes) > 1
            else nodes
        )
        if self._log_cdf is None:
            widths = np.gradient(nodes) if len(nodes) > 1 else np.ones(1)
            shares = np.exp(self.log_density(nodes[:, None], *parameters)) * widths[:, None]
            return nodes @ shares / shares.sum(axis=0)
        if not self.discrete:  # A censored distribution has mass at its upper end itself.
            nodes = np.sort(np.r_[nodes, nodes[-1] - 1e-9 * np.ptp(nodes)])
        below = np.exp(self._log_cdf(nodes[:, None], *parameters)[0])
        middles = np.r_[nodes[0], (nodes[:-1] + self.discrete + nodes[1:]) / 2, nodes[-1]]
        return middles @ np.diff(below, axis=0, prepend=0, append=1)


def _simplified(graph: Any) -> Any:
    """Return graphs in their stable forms, in which a parameter out of range gives -inf."""
    with warnings.catch_warnings(), pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        warnings.simplefilter("ignore")
        checks = in2out(local_check_parameter_to_ninf_switch)
        graph = rewrite_graph(clone_replace(graph), include=(), custom_rewrite=checks, clone=False)
        return inlined(rewrite_graph(graph, include=("canonicalize", "stabilize"), clone=False))
