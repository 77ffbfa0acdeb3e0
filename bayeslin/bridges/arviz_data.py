"""Builds the installed ArviZ's own container. Importing this loads ArviZ."""

from collections.abc import Mapping, Sequence
from typing import Any

import arviz as az

from bayeslin._utils.arrays import Array

BEFORE_ARVIZ_1 = az.__version__.startswith("0.")


def container(
    groups: Mapping[str, Mapping[str, Array]],
    coords: Mapping[str, Sequence[Any]],
    dims: Mapping[str, Sequence[str]],
) -> Any:
    """Return an `InferenceData` under ArviZ 0, and a `DataTree` from ArviZ 1 on.

    An array or a column that `dims` does not list has one value a row.
    """
    arrays = (name for name, draws in groups.get("posterior", {}).items() if draws.ndim > 2)
    by_row = [*arrays, *groups.get("constant_data", ())]
    dims = {**dict.fromkeys(by_row, ("row",)), **dims}
    labels = {
        "coords": {name: list(values) for name, values in coords.items()},
        "dims": {name: list(names) for name, names in dims.items()},
    }
    filled = {name: dict(group) for name, group in groups.items() if group}
    if not BEFORE_ARVIZ_1:
        return az.from_dict(filled, **labels)
    data = az.from_dict(**filled, **labels)
    if "log_prior" in filled:  # The one group that from_dict drops, without a word.
        data.add_groups(log_prior=az.dict_to_dataset(filled["log_prior"]))
    return data
