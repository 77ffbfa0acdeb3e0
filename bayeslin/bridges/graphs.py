"""Small tools for PyTensor graphs. Importing this loads PyTensor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.compile.mode import Mode
from pytensor.graph import graph_replace

from bayeslin._utils.arrays import Array, Tensor


def constant(values: Any) -> Tensor:
    """Return numbers as a constant in PyTensor's precision."""
    return pt.constant(floatX(np.asarray(values, float)))


def interpreted(inputs: Sequence[Tensor], outputs: Any) -> Callable[..., Any]:
    """Return a graph as a function that runs in Python, and so takes no time to compile."""
    return pytensor.function(
        list(inputs), outputs, Mode("py", None), on_unused_input="ignore", allow_input_downcast=True
    )


def substitute(graph: Tensor, arguments: Mapping[Tensor, Any]) -> Tensor:
    """Return a graph with other tensors in the place of some of its variables."""
    swaps = {
        old: old.type.filter_variable(pt.as_tensor(new).astype(old.dtype))
        for old, new in arguments.items()
    }
    return swaps[graph] if graph in swaps else graph_replace(graph, swaps, strict=False)


def times(matrix: Array, vector: Tensor) -> Tensor:
    """Return matrix @ vector, with a dense product only for the rows that are not diagonal."""
    if matrix.shape[0] != matrix.shape[1]:
        return pt.dot(constant(matrix), vector)
    mixing = np.flatnonzero(np.count_nonzero(matrix, axis=1) > (matrix.diagonal() != 0))
    if 2 * len(mixing) > len(matrix):
        return pt.dot(constant(matrix), vector)
    product = constant(matrix.diagonal()) * vector
    if len(mixing):
        product = pt.set_subtensor(product[mixing], pt.dot(constant(matrix[mixing]), vector))
    return product
