"""Converts any kind of data frame to a pandas one, and finds its columns by name."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.errors import DataError, unknown

# pandas takes as long to hand over one column as to copy a few thousand numbers, so the floats of a
# short and wide frame are copied out together.
_MANY_COLUMNS, _FEW_ROWS = 100, 2048


def to_pandas(data: Any) -> pd.DataFrame:
    """Return the data as a pandas frame, which may share the caller's memory.

    Parameters
    ----------
    data
        A pandas or Polars frame, a PyArrow table, a dict of columns, or a NumPy record array.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping) or (isinstance(data, np.ndarray) and data.dtype.names):
        return _from_columns(data)
    if hasattr(data, "get_columns"):
        return _from_columns({column.name: from_polars(column) for column in data.get_columns()})
    if hasattr(data, "to_pandas") and hasattr(data, "schema"):
        return _from_arrow_table(data)
    raise DataError(
        "The data must be a pandas or Polars frame, a PyArrow table or a dict of columns, not "
        f"{type(data).__name__}. Collect a lazy frame first; give arrays to Model.from_arrays."
    )


def _from_columns(columns: Any) -> pd.DataFrame:
    try:
        if isinstance(columns, Mapping):
            one_row = all(pd.api.types.is_scalar(column) for column in columns.values())
            exact = {name: _unrounded(column) for name, column in columns.items()}
            return pd.DataFrame(exact, index=[0] if one_row else None, copy=False)
        return pd.DataFrame(columns)
    except (TypeError, ValueError) as error:
        raise DataError(f"The columns do not form a table: {error}.") from None


def _unrounded(column: Any) -> Any:
    """Keep pandas from making floats of whole numbers with gaps, which would merge large codes."""
    if isinstance(column, list | tuple) and {int, type(None)} == set(map(type, column)):
        return pd.array(column)
    return column


def from_polars(column: Any) -> Any:
    """Convert through NumPy, since Polars' own route to pandas needs PyArrow."""
    import polars as pl

    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype == pl.Enum:
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), ordered=True)
    if column.dtype == pl.Categorical:
        return pd.Categorical(column.to_numpy())
    if column.dtype in (pl.Int64, pl.UInt64) and column.null_count():
        return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    return column.to_numpy()


def from_arrow(column: Any) -> Any:
    """Convert an Arrow array, with whole numbers exact and unordered categories sorted."""
    nullable = {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()} if column.null_count else {}
    return sort_categories(
        column.to_pandas(types_mapper=lambda kind: nullable.get(str(kind)))
    ).array


def sort_categories(column: pd.Series) -> pd.Series:
    """Sort unordered categories, for a source that lists them as the rows first show them."""
    if not isinstance(column.dtype, pd.CategoricalDtype) or column.cat.ordered:
        return column
    return column.cat.reorder_categories(column.cat.categories.sort_values())


def _from_arrow_table(table: Any) -> pd.DataFrame:
    """Convert a table. Only categories that pandas wrote are in an order that someone chose."""
    frame: pd.DataFrame = table.to_pandas()
    written = (table.schema.pandas_metadata or {}).get("columns", ())
    declared = {entry["name"] for entry in written if entry["pandas_type"] == "categorical"}
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_dictionary = hasattr(column.type, "index_type") and name not in declared
        is_rounded = column.null_count and str(column.type) in ("int64", "uint64")
        if (is_dictionary or is_rounded) and name in frame.columns:
            frame[name] = from_arrow(column)
    return frame


class Frame:
    """The columns of some data, by the names that a formula uses for them.

    `positions` maps each name to its column, or to None if several columns share the name.
    """

    def __init__(self, data: Any) -> None:
        self.data = to_pandas(data)
        self._labels = self.data.columns.tolist()
        self.positions: dict[str, int | None] = {}
        for position, name in enumerate(map(str, self._labels)):
            self.positions[name] = None if name in self.positions else position

    def position(self, name: str) -> int:
        """Find the one column with this name."""
        if name not in self.positions:
            spelt_with = [other for other in self.positions if name in other.split()]
            hint = f" In a formula, write `{spelt_with[0]}` with backticks." if spelt_with else ""
            hint += " For the constant, write np.pi." * (name == "pi")
            raise DataError(unknown("column", name, self.positions) + hint)
        position = self.positions[name]
        if position is None:
            raise DataError(f"Several columns are named '{name}'. Rename or remove all but one.")
        return position

    def __getitem__(self, name: str) -> Any:
        """Return a column's own array."""
        return self.data[self._labels[self.position(name)]].array

    def columns(self, names: Iterable[str]) -> dict[str, Any]:
        """Return several columns' arrays, by name."""
        positions = {name: self.position(name) for name in names}
        floats = {}
        if len(positions) > _MANY_COLUMNS and len(self.data) < _FEW_ROWS:
            is_float = (self.data.dtypes == np.float64).tolist()
            chosen = {name: at for name, at in positions.items() if is_float[at]}
            block = self.data.iloc[:, list(chosen.values())].to_numpy()
            floats = dict(zip(chosen, np.ascontiguousarray(block.T), strict=True))
        return {name: floats[name] if name in floats else self[name] for name in positions}

    def is_blank(self, rows: Any) -> Any:
        """Tell for each of some rows, given by position, whether all of its cells are empty."""
        blank = np.ones(len(rows), dtype=bool)
        for position in range(self.data.shape[1]):
            if not blank.any():
                break
            cells = self.data.iloc[rows[blank], position]
            empty = cells.isna().to_numpy()
            if cells.dtype.kind in "OU":
                empty = empty | np.array([isinstance(c, str) and not c.strip() for c in cells])
            blank[blank] = empty
        return blank
