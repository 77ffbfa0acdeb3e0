"""The array types, and cuts into runs. Rows of data run along the last axis of a predictor."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # A PyTensor variable; importing the real type would load PyTensor.


def slices(count: int, step: int) -> list[slice]:
    """Cut `count` positions into runs of `step`. The last run may be shorter."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
