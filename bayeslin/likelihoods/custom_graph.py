"""Runs a PyTensor graph of one row on arrays of rows, in NumPy. Importing this loads PyTensor.

A compiled PyTensor function takes seconds to build and cannot be shared between threads. A row's
density is almost all elementwise operations, for which NumPy's own are as quick.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import (
    FunctionGraph,
    node_rewriter,
    rewrite_graph,
    vectorize_graph,
)
from pytensor.graph.basic import Constant
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.likelihoods.special import log1mexp


def _switch(condition: Array, chosen: Array, otherwise: Array) -> Array:
    """A check on the parameters nearly always passes, and then needs no pass over the rows."""
    return chosen if np.all(condition) else np.where(condition, chosen, otherwise)


# The scalar operations that name no NumPy function, or one that takes fewer arguments.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(np.add, sorted(terms, key=np.size)),
    "Mul": lambda *factors: reduce(np.multiply, sorted(factors, key=np.size)),
    "Switch": _switch,
    "Second": lambda _, value: value,
    "Identity": lambda value: value,
    "Clip": np.clip,
    "Softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "Log1mexp": lambda x: log1mexp(-x),
    "TriGamma": partial(special.polygamma, 1),
    "PolyGamma": special.polygamma,
}


def on_rows(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Return a scalar graph as it is if it is elementwise, or else as a graph of vectors of rows.

    A mixture's is not elementwise, since it sums over its components.
    """
    computed = (each for each in ancestors(outputs) if each.owner)
    if inputs[0].ndim or all(isinstance(at.owner.op, Elemwise) and not at.ndim for at in computed):
        return list(inputs), list(outputs)
    rows = {each: pt.vector(dtype=each.dtype) for each in inputs}
    return list(rows.values()), vectorize_graph(list(outputs), rows)


@node_rewriter([OpFromGraph])
def _inline(_: Any, node: Any) -> Any:
    inner = node.op.fgraph
    made = dict(zip(inner.inputs, node.inputs, strict=True))
    for step in inner.toposort():
        outputs = step.op.make_node(*(made.get(at, at) for at in step.inputs)).outputs
        made |= zip(step.outputs, outputs, strict=True)
    return [made.get(output, output) for output in inner.outputs]


def inlined(graph: Any) -> Any:
    """Return graphs with the operations that hold a graph, which would compile it, opened up."""
    return rewrite_graph(graph, include=(), custom_rewrite=in2out(_inline), clone=False)


class RowFunction:
    """Some scalar outputs of scalar inputs, evaluated on arrays that broadcast together."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._inputs, outputs = on_rows(inputs, outputs)
        self._elementwise, graph = not self._inputs[0].ndim, FunctionGraph(self._inputs, outputs)
        self._graph, nodes = graph, graph.toposort()
        last_use = {variable: node for node in nodes for variable in node.inputs}
        spent = [
            {at for at in node.inputs if last_use[at] is node} - {*graph.outputs} for node in nodes
        ]
        self._steps = list(zip(nodes, map(self._operation, nodes), spent, strict=True))
        self._constants = {at: at.data for at in graph.variables if isinstance(at, Constant)}

    def __call__(self, *arrays: Any) -> list[Array]:
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        given = [np.asarray(at, each.dtype) for at, each in zip(arrays, self._inputs, strict=True)]
        if not self._elementwise:
            given = [np.broadcast_to(at, shape).ravel() for at in given]
        known = self._constants | dict(zip(self._graph.inputs, given, strict=True))
        with np.errstate(all="ignore"):  # Both branches of a switch are computed.
            for node, operation, spent in self._steps:
                known.update(
                    zip(node.outputs, operation(*(known[at] for at in node.inputs)), strict=True)
                )
                for variable in spent:
                    del known[variable]
        results = [np.asarray(known[output], float) for output in self._graph.outputs]
        if not self._elementwise:
            return [
                np.broadcast_to(at, np.prod(shape, dtype=int)).reshape(shape).copy()
                for at in results
            ]
        fresh = (at.shape == shape and not any(at is each for each in given) for at in results)
        return [at if own else at + np.zeros(shape) for at, own in zip(results, fresh, strict=True)]

    def _operation(self, node: Any) -> Callable[..., list[Any]]:
        """Return what computes a node's outputs from its inputs."""
        if not isinstance(node.op, Elemwise):
            return partial(_perform, node)
        scalar, dtype = node.op.scalar_op, node.outputs[0].dtype
        name = type(scalar).__name__
        # Only where every operation broadcasts may a result be left smaller than its full shape.
        function = _FUNCTIONS.get(name) or _named(scalar, dtype)
        if self._elementwise:
            return lambda *at: [np.asarray(function(*_widened(at, dtype, name)), dtype)]
        return lambda *at: [
            np.broadcast_to(
                np.asarray(function(*_widened(at, dtype, name)), dtype),
                np.broadcast_shapes(*map(np.shape, at)),
            )
        ]


def _widened(arguments: Sequence[Any], dtype: str, name: str) -> Sequence[Any]:
    """Cast to a floating result's type first: NumPy takes the log of an int8 in half precision."""
    if name in ("Switch", "PolyGamma") or not dtype.startswith("float"):
        return arguments
    return [np.asarray(each, dtype) for each in arguments]


def _named(scalar: Any, dtype: str) -> Callable[..., Any]:
    """Return the NumPy or SciPy function that a scalar operation names, or else a loop."""
    if type(scalar).__name__ == "Cast":
        return np.asarray
    if (spec := getattr(scalar, "nfunc_spec", None)) is None:
        return np.vectorize(scalar.impl, [dtype])
    return getattr(special if spec[0].startswith("scipy") else np, spec[0].split(".")[-1])


def _perform(node: Any, *arguments: Any) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(arguments), storage)
    return [cell[0] for cell in storage]
