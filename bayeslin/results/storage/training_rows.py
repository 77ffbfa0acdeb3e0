"""The encoded training rows in a file, which it holds only on request."""

import numpy as np
from scipy import sparse

from bayeslin.data.design.matrix import INTERCEPT, Columns, Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.objective.basis import unmixed
from bayeslin.objective.multilevel.assembly import assemble_model
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results.storage.archive import Arrays, Group, Packed, Record


def pack(problem: Problem) -> Packed:
    """Return the columns that hold labels, for the record, and the rest as arrays."""
    in_memory = problem.rows.collect("Saving the training rows")
    rows, columns = unmixed(in_memory, problem.parameters.columns)
    X = rows.design.matrix
    parts = ("data", "indices", "indptr")
    design = (
        {"dense": X} if isinstance(X, np.ndarray) else {part: getattr(X, part) for part in parts}
    )
    others = design | {"weights": rows.y.weights, "offset": rows.offset}
    moments = {name: getattr(columns, name) for name in ("intercept", "shift", "mean", "sd")}
    labels = {name: at for name, at in rows.y.columns.items() if at.dtype == object}
    return labels, {
        "training_design": Group({name: at for name, at in others.items() if at is not None}),
        "training_columns": Group(moments),
        "training_response": Group(
            {name: at for name, at in rows.y.columns.items() if name not in labels}
        ),
    }


def unpack(info: ModelInfo, record: Record, arrays: Arrays) -> Problem:
    """Return the problem that the saved rows and the saved spec pose."""
    if not isinstance(info, LinearInfo):
        raise TypeError("only a linear model has training rows")
    stored, encoder, likelihood = arrays["training_design"], info.encoder, info.likelihood
    moments = dict(arrays["training_columns"])
    intercept = bool(moments.pop("intercept"))
    columns = Columns((INTERCEPT,) * intercept + encoder.terms, intercept, **moments)
    labels = {name: np.array(at, object) for name, at in record["labels"].items()}
    y = Observed(arrays["training_response"] | labels, stored.get("weights"))
    X = stored.get("dense")
    if X is None:
        parts = stored["data"], stored["indices"], stored["indptr"]
        X = sparse.csr_array(parts, (len(y), len(columns.terms)))
        X.check_format(full_check=True)
    rows = Rows(Design(X), y, stored.get("offset"), coupled=not likelihood.independent_rows)
    prepared = Prepared(likelihood, rows, columns, encoder.groups, encoder.isotropic, encoder)
    if info.scaled_by_sd:
        return assemble(prepared, info.spec.prior, info.spec.prior_on, scaled_by_sd=True)
    return assemble_model(prepared, info.spec.prior, info.spec.prior_on)
