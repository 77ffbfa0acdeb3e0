"""Any kind of data frame in, a pandas one out."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.errors import DataError, unknown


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
        return _from_arrow(data)
    raise DataError(
        "The data must be a pandas or Polars frame, a PyArrow table or a dict of columns, not "
        f"{type(data).__name__}. Collect a lazy frame first; give arrays to Model.from_arrays."
    )


def _from_columns(columns: Any) -> pd.DataFrame:
    try:
        if isinstance(columns, Mapping):
            one_row = all(pd.api.types.is_scalar(column) for column in columns.values())
            return pd.DataFrame(dict(columns), index=[0] if one_row else None, copy=False)
        return pd.DataFrame(columns)
    except (TypeError, ValueError) as error:
        raise DataError(f"The columns do not form a table: {error}.") from None


def from_polars(column: Any) -> Any:
    """Convert through NumPy, since Polars' own route to pandas needs PyArrow."""
    import polars as pl

    if column.dtype.is_nested():
        return pd.Series(column.to_list(), dtype=object)
    if column.dtype == pl.Enum:
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), ordered=True)
    if column.dtype == pl.Categorical:
        return pd.Categorical(column.to_numpy())
    return column.to_numpy()


def _from_arrow(table: Any) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas()
    if getattr(table.schema, "pandas_metadata", None):
        return frame
    # Arrow lists unordered categories as they first appear: row order would pick the reference.
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
    return frame


class Frame:
    """The columns of some data, by the names that a formula uses for them."""

    def __init__(self, data: Any) -> None:
        self.data = to_pandas(data)
        labels = self.data.columns.tolist()
        self.positions: dict[str, int | None] = {}
        for position, name in enumerate(map(str, labels)):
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
        """Return a column's own array. A Series around each would cost more than a small fit."""
        return self.data._get_column_array(self.position(name))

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
