"""Naive Bayes, linear discriminant analysis and plain counting: each is a choice of parts."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.frames.matrix import Matrix
from bayeslin.data.frames.table import Encoder
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.generative.continuous import Correlated, Independent
from bayeslin.generative.discrete import (
    Binary,
    Categorical,
    Cells,
    Coin,
    Words,
    is_not_binary,
    name_cell,
)
from bayeslin.generative.model import Generative
from bayeslin.generative.part import Part, dense
from bayeslin.likelihoods import Bernoulli, support

_FEATURES = ("auto", "binary", "categorical", "continuous", "counts")
# So many rows or stored values nearly always show one that is not 0 or 1, which spares a full scan.
_FIRST_SCAN = 4096


class NaiveBayes(Generative):
    """Features that are independent given the class: binary, categorical, continuous or counts.

    The arguments are those of `Generative`, and these.

    Other Parameters
    ----------------
    features : str
        What the numeric features are. "auto" takes a column of 0 and 1 as "binary" and any other as
        "continuous"; a sparse matrix is "binary" if it holds only 0 and 1, and else word "counts".
        "binary" reads any positive number as 1, and "categorical" each number as a level.
    share_prior : str or dict
        The prior on the classes' shares: "uniform", or a "dirichlet" or "beta".

    Examples
    --------
    >>> voters = bl.datasets.load("anes96")
    >>> fit = bl.NaiveBayes("vote ~ party + age", voters).map()
    >>> round(fit.score(voters, metric="error_rate"), 1)
    0.1
    """

    title: ClassVar[str] = "Naive Bayes"
    defaults: ClassVar[dict[str, Any]] = Generative.defaults | {"features": "auto"}

    def _parts(self, encoder: Encoder, X: Matrix, options: dict[str, Any]) -> list[Part]:
        kind = check_choice("kind of features", options["features"], _FEATURES)
        factors = [encoder.terms.index(name) for name in _levels(encoder)]
        numeric = np.delete(np.arange(X.shape[1]), factors)
        parts = [_categorical(encoder, X, column) for column in factors]
        return [*parts, *(part for part in _numeric(encoder, X, numeric, kind) if part.names)]


def _numeric(encoder: Encoder, X: Matrix, columns: Array, kind: str) -> Iterator[Part]:
    def own(columns: Array) -> tuple[Array, tuple[str, ...]]:
        terms, every = encoder.terms, len(columns) == X.shape[1]
        return columns, terms if every else tuple(terms[column] for column in columns)

    if kind == "categorical":
        yield from (_categorical(encoder, X, column) for column in columns)
    elif kind == "binary":
        yield Binary(*own(columns), presence=True)
    elif kind != "auto":
        yield (Words if kind == "counts" else Independent)(*own(columns))
    elif isinstance(X, np.ndarray):
        measured = is_not_binary(X[:_FIRST_SCAN]).any(axis=0)[columns]
        measured[~measured] = is_not_binary(X[_FIRST_SCAN:, columns[~measured]]).any(axis=0)
        yield from (Binary(*own(columns[~measured])), Independent(*own(columns[measured])))
    else:
        counted = is_not_binary(X.data[:_FIRST_SCAN]).any() or is_not_binary(X.data).any()
        yield (Words if counted else Binary)(*own(columns))


def _categorical(encoder: Encoder, X: Matrix, column: int) -> Part:
    name = encoder.terms[column]
    if levels := _levels(encoder).get(name):
        keys = list(range(len(levels)))
    else:
        keys = np.unique(dense(X[:, [column]])).tolist()
        levels = [format(key, ".15g") for key in keys]
    labels = tuple(f"{name}[{level}]" for level in levels)
    return Categorical(np.array([column]), (name,), tuple([key] for key in keys), labels)


class LDA(Generative):
    """Linear discriminant analysis: normal features, with one covariance shared by all classes.

    The arguments are those of `Generative`, and `share_prior` as for `NaiveBayes`. `coef` holds the
    classes' means, and `extras` the "covariance" and the classes' "shares".

    Examples
    --------
    >>> heights = {"sex": ["f", "f", "m", "m"], "cm": [160, 170, 174, 184]}
    >>> bl.LDA("sex ~ cm", heights).mle().coef.loc["cm"].to_dict()
    {'f': 165.0, 'm': 179.0}
    """

    title: ClassVar[str] = "Linear discriminant analysis"

    def _parts(self, encoder: Encoder, X: Matrix, options: dict[str, Any]) -> list[Part]:
        if factors := _levels(encoder):
            raise DataError(
                f"LDA takes numbers, and {listing(factors)} is categorical. Use NaiveBayes, or "
                "write a test such as I(g == 'a')."
            )
        return [Correlated(np.arange(X.shape[1]), encoder.terms)]


class Counting(Generative):
    """P(class | x) as the class's share of the training rows that have exactly this x.

    It assumes nothing, and so it knows nothing of an x that it has not seen: prediction then raises
    `NoEstimateError`. With no features, as in ``"flip ~ 1"``, it is a coin or a die. The arguments
    are those of `Generative`, and these.

    Other Parameters
    ----------------
    event : label
        Of two classes, the one whose probability has the prior Beta(a, b). By default True, the
        larger number or the last level.
    levels : list
        Every class, for data that lacks some. Booleans, and 0 and 1, need none.

    Examples
    --------
    >>> days = {"rain": ["no", "no", "no", "yes", "yes"], "cloud": [0, 0, 1, 1, 1]}
    >>> bl.Counting("rain ~ cloud", days).mle().coef["yes"].round(2).to_dict()
    {'cloud=0': 0.0, 'cloud=1': 0.67}
    >>> prior = {"name": "beta", "a": 3, "b": 2}
    >>> coin = bl.Counting("flip ~ 1", {"flip": list("HHTHH")}, prior=prior, event="H")
    >>> coin.map().coef.loc["P"].to_dict()
    {'T': 0.25, 'H': 0.75}
    """

    title: ClassVar[str] = "Counting"
    defaults: ClassVar[dict[str, Any]] = {"event": None, "levels": None}
    needs_features: ClassVar[bool] = False

    def _classes(self, response: pd.Series, options: dict[str, Any]) -> tuple[Any, ...]:
        stated, event = support.stated_levels(options["levels"]), options["event"]
        if len(classes := stated or support.find_levels(response)) <= 2:
            return Bernoulli(event=event, levels=stated).bind(response).classes
        if event is not None:
            raise SpecError(f"'event' is for two classes, and there are {len(classes):,}.")
        return classes

    def _remarks(self, classes: tuple[Any, ...]) -> tuple[str, ...]:
        remark = f"A Beta prior is on the probability of {listing(classes[1:])}, the event."
        return (remark,) if len(classes) == 2 else ()

    def _parts(self, encoder: Encoder, X: Matrix, options: dict[str, Any]) -> list[Part]:
        if not encoder.terms:
            return [Coin(np.empty(0, int), (), ([],), ("P",), ())]
        names, keys = encoder.terms, np.unique(dense(X), axis=0)
        levels = tuple(_levels(encoder).get(name, ()) for name in names)
        labels = tuple(name_cell(names, levels, key) for key in keys)
        return [Cells(np.arange(len(names)), names, tuple(keys.tolist()), labels, levels)]


def _levels(encoder: Encoder) -> dict[str, Any]:
    """Return the levels of each categorical feature. A matrix has none."""
    return getattr(encoder, "levels", {})
