"""A point fit's part of a file."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bayeslin.objective.layout import Layout
from bayeslin.results.storage.archive import Arrays, Group, Packed, Record
from bayeslin.solvers.covariance import Wald

_MEASURES = (
    "kind",
    "engine",
    "loglik",
    "objective",
    "optimality",
    "criterion",
    "parameter_count",
    "residual_se",
)


def pack(layout: Layout, fields: Mapping[str, Any], wald: Wald, effective: float) -> Packed:
    """Return what is kept of a `PointFit`'s fields, covariance and effective parameters."""
    record = {
        "point": {name: fields[name] for name in _MEASURES},
        "notes": fields["notes"],
        "trace": fields["trace"],
        "shrinkage": fields["parameter_count"] - effective,
        "wald": {"df": wald.df, "note": wald.note, "apart": np.asarray(wald.apart).tolist()},
    }
    return record, {
        "estimate": Group(layout.split(fields["estimate"]), layout.dims, layout.coords),
        "covariance": Group({} if wald.shared is None else {"root": wald.shared}),
    }


def unpack(layout: Layout, record: Record, arrays: Arrays) -> dict[str, Any]:
    """Return the fields that a `PointFit` adds to those of a `Fit`."""
    root, wald = arrays.get("covariance", {}).get("root"), record["wald"]
    root = None if root is None else root.reshape(len(root), layout.size)
    apart = np.array(wald.get("apart", 0.0))
    return {name: record["point"][name] for name in _MEASURES} | {
        "estimate": layout.join(arrays["estimate"]),
        "notes": tuple(record["notes"]),
        "trace": None if record["trace"] is None else tuple(record["trace"]),
        "_uncertainty": partial(Wald, root, float(wald["df"]), wald["note"], apart),
        "_shrinkage": partial(float, record.get("shrinkage", 0.0)),
    }
