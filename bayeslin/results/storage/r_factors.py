"""A conjugate posterior's R factor and resolved priors in a file, from which `update` goes on.

The tables here give the format's own name for each class and field, so that renaming one in the
code changes no file.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design.matrix import INTERCEPT, Columns, Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.objective.basis import MixedColumns
from bayeslin.objective.parameters import Parameters
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.priors.base import Density
from bayeslin.priors.elastic_net import ElasticDensity
from bayeslin.priors.gamma import GammaDensity
from bayeslin.priors.gauss_gamma import ConjugateNormal, PrecisionGamma
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.priors.laplace import LaplaceDensity
from bayeslin.priors.lognormal import LogNormalDensity
from bayeslin.priors.student import StudentDensity
from bayeslin.results.storage.archive import Record
from bayeslin.results.updating import condensed

_KINDS: Mapping[str, Any] = {
    "prior": Placement,
    "flat": Density,
    "normal": NormalDensity,
    "normal-given-precision": ConjugateNormal,
    "gamma": GammaDensity,
    "gamma-on-precision": PrecisionGamma,
    "laplace": LaplaceDensity,
    "lognormal": LogNormalDensity,
    "student": StudentDensity,
    "elastic-net": ElasticDensity,
}
_KEYS = {
    "name": "name",
    "distribution": "density",
    "parameters": "index",
    "above_zero": "positive",
    "scale_parameter": "stretcher",
    "added_parameters": "leans_on",
    "added_weights": "leaning",
    "scale_name": "scaled_by",
    "scale_prior": "hyperprior",
    "precision_prior": "tau",
    **{same: same for same in ("mean", "scale", "shape", "rate", "nu", "sd", "median", "log_sd")},
}
_KIND_OF, _KEY_OF = ({code: own for own, code in table.items()} for table in (_KINDS, _KEYS))
_MOMENTS = ("shift", "mean", "sd")


def holds(value: Any) -> bool:
    """Whether the format has names for a placement or a density, and for all that is in it."""
    return not is_dataclass(value) or (
        type(value) in _KIND_OF
        and all(name in _KEY_OF and holds(part) for name, part in _given(value).items())
    )


def pack(problem: Problem) -> tuple[Record, dict[str, Any]]:
    """Return the resolved priors as JSON values, and the R factor and the columns as arrays."""
    parameters, rows = problem.parameters, condensed(problem).rows.collect("Saving")
    record = {
        "priors": [_plain(placed) for placed in problem.penalty.placements],
        "response_size": problem.response_size,
    }
    arrays = {"matrix": rows.design.matrix, **rows.y.columns, "weights": rows.y.weights}
    moments = {name: getattr(parameters.columns, name) for name in _MOMENTS}
    if isinstance(columns := parameters.columns, MixedColumns):
        moments |= {f"given_{name}": getattr(columns.given, name) for name in _MOMENTS}
        moments |= {"basis": columns.basis.toarray(), "inverse": columns.inverse.toarray()}
    return record, arrays | moments | {"unit": parameters.unit, "start": problem.start}


def unpack(info: LinearInfo, record: Record, arrays: Any) -> Problem:
    """Undo `pack`."""
    terms, likelihood = info.layout.coords["term"], info.likelihood
    intercept = len(terms) > len(info.encoder.terms) and terms[0] == INTERCEPT
    shift, mean, sd = (arrays[name] for name in _MOMENTS)
    columns = Columns(terms, intercept, shift, mean, sd)
    if "basis" in arrays:
        given = Columns(terms, intercept, *(arrays[f"given_{name}"] for name in _MOMENTS))
        basis, inverse = (sparse.csr_array(arrays[name]) for name in ("basis", "inverse"))
        columns = MixedColumns(terms, intercept, shift, mean, sd, given, basis, inverse)
    free = np.ones(len(terms), bool)
    parameters = Parameters(likelihood, columns, free, likelihood.extras, arrays["unit"])
    penalty = Penalty(tuple(map(_restored, record["priors"])), len(parameters))
    y = Observed({name: arrays[name] for name in ("y", "precision")}, arrays["weights"])
    rows = Rows(Design(arrays["matrix"]), y)
    return Problem(parameters, rows, penalty, arrays["start"], float(record["response_size"]))


def _given(value: Any) -> dict[str, Any]:
    """Return a dataclass's fields, without those that are at their defaults."""
    parts = ((item, getattr(value, item.name)) for item in fields(value))
    return {item.name: part for item, part in parts if part is not item.default}


def _plain(value: Any) -> Any:
    if not is_dataclass(value):
        return value
    parts = {_KEY_OF[name]: _plain(part) for name, part in _given(value).items()}
    return {"kind": _KIND_OF[type(value)]} | parts


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return np.array(value) if isinstance(value, list) else value
    parts = {_KEYS[key]: _restored(part) for key, part in value.items() if key != "kind"}
    return _KINDS[value["kind"]](**parts)
