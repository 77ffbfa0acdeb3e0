"""Checks on the arguments that many verbs share."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeslin.errors import SpecError, unknown


def check_choice(kind: str, value: object, choices: Collection[str]) -> str:
    """Return one of the words in `choices`, or refuse this `kind` of thing with the nearest."""
    if not isinstance(value, str) or value not in choices:
        raise SpecError(unknown(kind, value, choices))
    return value


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return a whole number that is at least `least`, or refuse the argument by its name."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        bound = "above 0" if least == 1 else f"from {least} up"
        raise SpecError(f"'{name}' must be a whole number {bound}, not {value!r}.")
    return int(value)


def check_level(level: object) -> float:
    """Return a valid coverage for an interval."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise SpecError(f"'level' must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def generator(seed: Any) -> np.random.Generator:
    """Return the source of randomness that a seed stands for."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise SpecError(
            f"'seed' must be a whole number from 0 up, or a Generator, not {seed!r}."
        ) from None
