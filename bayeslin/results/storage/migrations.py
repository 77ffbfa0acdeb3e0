"""Brings the contents of an older file up to the present format."""

from collections.abc import Callable, Mapping
from typing import Any

from bayeslin.results.storage.archive import FORMAT, Arrays, Record

# Format 1 wrote a resolved prior under the names that its class and fields had in the code.
_FORMAT_1_KINDS = {
    "Placement": "prior",
    "Density": "flat",
    "NormalDensity": "normal",
    "ConjugateNormal": "normal-given-precision",
    "GammaDensity": "gamma",
    "PrecisionGamma": "gamma-on-precision",
    "LaplaceDensity": "laplace",
    "StudentDensity": "student",
    "ElasticDensity": "elastic-net",
}
_FORMAT_1_KEYS = {
    "density": "distribution",
    "index": "parameters",
    "positive": "above_zero",
    "stretcher": "scale_parameter",
    "scaled_by": "scale_name",
    "hyperprior": "scale_prior",
    "tau": "precision_prior",
}


def migrate(record: Record, arrays: Arrays) -> None:
    """Change what was read from a file, in place, into what the present format would hold."""
    for version in range(record["format"], FORMAT):
        _STEPS[version](record, arrays)


def _from_format_1(record: Record, arrays: Arrays) -> None:
    model = record["model"] = record.pop("blueprint")
    if "spec" in model:
        # All its weights were frequencies, and its weak priors were scaled by each column's sd.
        model["scaled_by_sd"] = True
        if "weights" in model["spec"]:
            model["spec"]["weight_type"] = "frequency"
    if "triangle" in arrays:
        arrays["r_factor"], record["r_factor"] = arrays.pop("triangle"), record.pop("triangle")
        record["r_factor"]["priors"] = list(map(_renamed, record["r_factor"].pop("placements")))


def _renamed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    parts = {_FORMAT_1_KEYS.get(name, name): _renamed(at) for name, at in value["fields"].items()}
    return {"kind": _FORMAT_1_KINDS[value["class"]]} | parts


_STEPS: Mapping[int, Callable[[Record, Arrays], None]] = {1: _from_format_1}
