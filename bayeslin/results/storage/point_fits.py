"""A point fit's part of a file."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.objective.layout import Layout
from bayeslin.results.storage.archive import Arrays, Group, Packed, Record
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.marginal.uncertainty import MarginalWald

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
_SPARSE_PARTS = ("data", "indices", "indptr")


def pack(layout: Layout, fields: Mapping[str, Any], wald: Wald, effective: float) -> Packed:
    """Return what is kept of a `PointFit`'s fields, covariance and effective parameters."""
    record = {
        "point": {name: fields[name] for name in _MEASURES},
        "reml": fields["_reml"],
        "robust": fields["_is_robust"],
        "notes": fields["notes"],
        "trace": fields["trace"],
        "shrinkage": fields["parameter_count"] - effective,
        "wald": {"df": wald.df, "note": wald.note, "apart": np.asarray(wald.apart).tolist()},
    }
    return record, {
        "estimate": Group(layout.split(fields["estimate"]), layout.dims, layout.coords),
        "covariance": Group({} if wald.shared is None else {"root": wald.shared}),
        "effects_covariance": Group(_of_effects(wald) if isinstance(wald, MarginalWald) else {}),
    }


def _of_effects(wald: MarginalWald) -> dict[str, Any]:
    """Return the root of the effects' covariance, which is mostly zeros, and what gives the df."""
    root, changes = wald.conditional_root, wald.covariance_changes
    parts = {name: getattr(root, name) for name in _SPARSE_PARTS}
    return parts | ({} if changes is None else {"changes": changes})


def _uncertainty(layout: Layout, wald: Record, arrays: Arrays) -> Callable[[], Wald]:
    root = arrays.get("covariance", {}).get("root")
    root = None if root is None else root.reshape(len(root), layout.size)
    given = root, float(wald["df"]), wald["note"], np.array(wald.get("apart", 0.0))
    if (stored := arrays.get("effects_covariance")) is None:
        return partial(Wald, *given)
    parts = tuple(stored[name] for name in _SPARSE_PARTS)
    of_effects = sparse.csr_array(parts, (len(stored["indptr"]) - 1, layout.size))
    of_effects.check_format(full_check=True)
    return partial(
        MarginalWald,
        *given,
        conditional=of_effects.toarray,
        covariance_changes=stored.get("changes"),
    )


def unpack(layout: Layout, record: Record, arrays: Arrays) -> dict[str, Any]:
    """Return the fields that a `PointFit` adds to those of a `Fit`."""
    return {name: record["point"][name] for name in _MEASURES} | {
        "estimate": layout.join(arrays["estimate"]),
        "_reml": bool(record.get("reml")),
        "_is_robust": bool(record.get("robust")),
        "notes": tuple(record["notes"]),
        "trace": None if record["trace"] is None else tuple(record["trace"]),
        "_uncertainty": _uncertainty(layout, record["wald"], arrays),
        "_shrinkage": partial(float, record.get("shrinkage", 0.0)),
    }
