"""One netCDF file of a JSON record and named arrays: written atomically, and read as mere data.

The group "bayeslin" holds the record as UTF-8 bytes. Every array carries HDF5's checksum.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.files import write_whole
from bayeslin.errors import DataError
from bayeslin.limits import require_memory

FORMAT = 2
_FORMAT_ATTRIBUTE = "bayeslin_format"

Record: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, dict[str, Any]]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Group:
    """Arrays by name, with the names of their dimensions and the labels along those, if any."""

    arrays: Mapping[str, Any]
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)


Packed: TypeAlias = tuple[Record, dict[str, Group]]


def write(
    path: str | PathLike[str], record: Mapping[str, Any], groups: Mapping[str, Group]
) -> None:
    """Write the record and the groups that are not empty, whole or not at all."""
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
    size = sum(np.asarray(at).nbytes for group in filled.values() for at in group.arrays.values())
    require_memory(size, "Building the file", "Save fewer draws, or leave out the training rows.")
    write_whole(path, _interruptibly(_image, filled))


def _interruptibly(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that uses h5py, in such a way that Ctrl-C is not lost.

    h5py runs many finalisers, and Python discards a KeyboardInterrupt that is raised inside one.
    Only the main thread is ever interrupted, so the function runs on another.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def _image(groups: Mapping[str, Group]) -> memoryview:
    """Return the file's bytes. HDF5 never touches the disk, since a failed write crashes it."""
    import h5netcdf

    image = BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.attrs[_FORMAT_ATTRIBUTE] = FORMAT
        for name, group in groups.items():
            _write_group(file.create_group(name), group)
    return image.getbuffer()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise DataError(f"A file cannot hold {value!r}. Use text, numbers or booleans as labels.")


def _stored(name: str) -> str:
    """Return a name that HDF5 does not read as a path. A group term's holds the user's text."""
    return name.replace("%", "%25").replace("/", "%2F")


def _write_group(target: Any, group: Group) -> None:
    import h5py

    for name, given in group.arrays.items():
        flags = np.asarray(given).dtype == bool  # netCDF has no bool.
        values = np.asarray(given, np.int8 if flags else None)
        named = group.dims.get(name, [f"{name}_{axis}" for axis in range(values.ndim)])
        dims = list(map(_stored, named))
        for dim, size in zip(dims, values.shape, strict=True):
            if dim not in target.dimensions:
                target.dimensions[dim] = size
        checked = bool(values.ndim and values.size)
        variable = target.create_variable(
            _stored(name), tuple(dims), data=values, fletcher32=checked
        )
        if flags:
            variable.attrs["dtype"] = "bool"  # xarray restores the type from this.
    coords = {_stored(dim): labels for dim, labels in group.coords.items()}
    for dim in coords.keys() & set(target.dimensions):
        labels = np.asarray(coords[dim])
        if labels.dtype.kind in "iuf":
            target.create_variable(dim, (dim,), data=labels)
        else:
            texts = target.create_variable(dim, (dim,), h5py.string_dtype())
            texts[:] = labels.astype(str).astype(object)


def read(path: str | PathLike[str]) -> tuple[Record, Arrays]:
    """Return the record with the file's "format", and the arrays by group and name."""
    return _interruptibly(_read, path)


def _read(path: str | PathLike[str]) -> tuple[Record, Arrays]:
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
        return record | {"format": version}, {
            group: {
                name: _read_array(file[group][_stored(name)], size).astype(dtype, copy=False)
                for name, dtype in names.items()
            }
            for group, names in record["arrays"].items()
        }


def _read_array(stored: Any, file_size: int) -> Array:
    """Return an array. Nothing is compressed, so one larger than its file is not genuine."""
    if stored.dtype.kind not in "iuf" or stored.nbytes > file_size or stored.external:
        raise ValueError(f"'{stored.name}' is not an array that bayeslin writes")
    return np.asarray(stored[()])
