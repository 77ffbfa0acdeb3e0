"""One netCDF file of a JSON record and named arrays: written atomically, and read as mere data.

The group "bayeslin" holds the record as UTF-8 bytes. Every array carries HDF5's checksum.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.errors import DataError

FORMAT = 1
_FORMAT_ATTRIBUTE = "bayeslin_format"


@dataclass(frozen=True)
class Group:
    """Arrays by name, with the names of their dimensions and the labels along those, if any."""

    arrays: Mapping[str, Any]
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)


def write(
    path: str | PathLike[str], record: Mapping[str, Any], groups: Mapping[str, Group]
) -> None:
    """Write the file under a temporary name beside `path`, and then rename it."""
    import h5netcdf

    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise DataError(f"Cannot save to '{path}': give a file's name, in a folder that exists.")
    filled = {name: group for name, group in groups.items() if group.arrays}
    listed = {
        name: {key: np.asarray(at).dtype.str for key, at in group.arrays.items()}
        for name, group in filled.items()
    }
    text = json.dumps({**record, "arrays": listed}, default=_plain)
    filled["bayeslin"] = Group({"record": np.frombuffer(text.encode(), np.uint8)})
    temporary = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with h5netcdf.File(temporary, "w") as file:
            file.attrs[_FORMAT_ATTRIBUTE] = FORMAT
            for name, group in filled.items():
                _write_group(file.create_group(name), group)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise DataError(f"A file cannot hold {value!r}. Use text, numbers or booleans as labels.")


def _write_group(target: Any, group: Group) -> None:
    import h5py

    for name, given in group.arrays.items():
        flags = np.asarray(given).dtype == bool  # netCDF has no bool.
        values = np.asarray(given, np.int8 if flags else None)
        dims = group.dims.get(name, [f"{name}_{axis}" for axis in range(values.ndim)])
        for dim, size in zip(dims, values.shape, strict=True):
            if dim not in target.dimensions:
                target.dimensions[dim] = size
        checked = bool(values.ndim and values.size)
        variable = target.create_variable(name, tuple(dims), data=values, fletcher32=checked)
        if flags:
            variable.attrs["dtype"] = "bool"  # From which xarray restores it.
    for dim in group.coords.keys() & set(target.dimensions):
        labels = np.asarray(group.coords[dim])
        if labels.dtype.kind in "iuf":
            target.create_variable(dim, (dim,), data=labels)
        else:
            texts = target.create_variable(dim, (dim,), h5py.string_dtype())
            texts[:] = labels.astype(str).astype(object)


def read(path: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, dict[str, Array]]]:
    """Return the record, and the arrays by group and name."""
    import h5py

    source = Path(path).expanduser()
    if not source.is_file():
        raise DataError(f"There is no file '{path}'.")
    if not h5py.is_hdf5(source):
        raise DataError(
            f"'{path}' is not a fit saved by bayeslin, or it is damaged: it is not netCDF."
        )
    with h5py.File(source, "r") as file:
        if _FORMAT_ATTRIBUTE not in file.attrs:
            raise DataError(
                f"'{path}' is not a fit saved by bayeslin. For ArviZ's, use az.from_netcdf."
            )
        version = np.asarray(file.attrs[_FORMAT_ATTRIBUTE]).item()
        if version > FORMAT:
            raise DataError(
                f"'{path}' was saved by a newer bayeslin, in format {version}, and this one reads "
                f"formats up to {FORMAT}. Upgrade bayeslin."
            )
        size = source.stat().st_size
        record = json.loads(_read_array(file["bayeslin/record"], size).tobytes())
        return record, {
            group: {
                name: _read_array(file[group][name], size).astype(dtype, copy=False)
                for name, dtype in names.items()
            }
            for group, names in record["arrays"].items()
        }


def _read_array(stored: Any, file_size: int) -> Array:
    """Nothing is compressed, so no true array is larger than its file."""
    if stored.dtype.kind not in "iuf" or stored.nbytes > file_size or stored.external:
        raise ValueError(f"'{stored.name}' is not an array that bayeslin writes")
    return np.asarray(stored[()])
