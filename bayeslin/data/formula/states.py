"""Learned states as plain JSON values, to the last bit."""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np


def pack(state: Any) -> Any:
    """Turn arrays, NumPy numbers and dicts with keys of any type into JSON values."""
    if isinstance(state, np.ndarray):
        digits = b64encode(state.astype("<f8").tobytes()).decode()
        return {"shape": list(state.shape), "float64": digits}
    if isinstance(state, dict):
        return {"items": [[key, pack(value)] for key, value in state.items()]}
    if isinstance(state, list | tuple):
        return [pack(item) for item in state]
    return state.item() if isinstance(state, np.generic) else state


def unpack(packed: Any) -> Any:
    """Undo `pack`."""
    if isinstance(packed, list):
        return [unpack(item) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if "items" in packed:
        return {key: unpack(value) for key, value in packed["items"]}
    return np.frombuffer(b64decode(packed["float64"]), dtype="<f8").reshape(packed["shape"])
