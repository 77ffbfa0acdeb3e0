"""Small, real, public-domain data sets to try models on."""

import tomllib
from importlib.resources import files
from typing import Any

import pandas as pd

from bayeslin.errors import DataError, unknown

__all__ = ["describe", "load", "names"]

_FOLDER = files(__name__)
_TERMS = "Public domain, as stated by statsmodels, from whose copy this one was made."


def names() -> list[str]:
    """List the data sets that `load` and `describe` know.

    Returns
    -------
    list of str
        Their names.

    Examples
    --------
    >>> "stackloss" in bl.datasets.names()
    True
    """
    return list(_catalogue())


def load(name: str) -> pd.DataFrame:
    """Return a fresh copy of a data set.

    Parameters
    ----------
    name
        One of `names()`.

    Returns
    -------
    DataFrame
        The rows, with ordinal columns as ordered categoricals.

    Examples
    --------
    >>> bl.datasets.load("stackloss").shape
    (21, 4)
    """
    order = _entry(name).get("order", {})
    ordered = {column: pd.CategoricalDtype(order[column], ordered=True) for column in order}
    with (_FOLDER / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, dtype=ordered)


def describe(name: str) -> str:
    """Say what a data set holds, whom to credit, and on what terms it may be used.

    Parameters
    ----------
    name
        One of `names()`.

    Returns
    -------
    str
        A title, a line for each column, the source and the terms.

    Examples
    --------
    >>> print(bl.datasets.describe("stackloss"))
    stackloss: ...
    Terms: Public domain, ...
    """
    entry = _entry(name)
    width = max(map(len, entry["columns"]))
    columns = [f"  {column:{width}}  {meaning}" for column, meaning in entry["columns"].items()]
    credit = [f"Source: {entry['source']}", f"Terms: {_TERMS}"]
    return "\n".join([f"{name}: {entry['title']}", *columns, *credit])


def _catalogue() -> dict[str, Any]:
    return tomllib.loads((_FOLDER / "catalogue.toml").read_text(encoding="utf-8"))


def _entry(name: str) -> dict[str, Any]:
    catalogue = _catalogue()
    if name not in catalogue:
        raise DataError(unknown("data set", name, catalogue))
    return catalogue[name]
