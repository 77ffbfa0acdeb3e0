"""The array type used throughout. Rows of data always run along the last axis of a predictor."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # A PyTensor variable; importing the real type would load PyTensor.
