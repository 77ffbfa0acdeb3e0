"""Saves a fit to one file and loads it again, with no pickle and no code run from the file."""

from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.data.design.matrix import INTERCEPT, Columns, Design
from bayeslin.data.design.rows import Observed, Rows
from bayeslin.errors import BayeslinError, DataError, SpecError
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.objective.basis import unmixed
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results import updating
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import LARGEST_CLOSED_FORM, Posterior
from bayeslin.results.storage import archive
from bayeslin.results.storage.archive import Group
from bayeslin.samplers.base import Draws, Evidence
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.solvers.covariance import Wald
from bayeslin.solvers.gaussian import ridge
from bayeslin.tuning import Tuning

Record = dict[str, Any]
Arrays = dict[str, dict[str, Any]]

_POINT_FIELDS = (
    "kind",
    "engine",
    "loglik",
    "objective",
    "optimality",
    "criterion",
    "parameter_count",
    "residual_se",
)
_DRAWS_FIELDS = ("engine", "account", "fault")


def save(fit: Fit, path: str | PathLike[str], data: bool) -> None:
    """Write a fit, with its encoded training rows if `data`."""
    assert isinstance(fit, PointFit | Posterior)
    record, groups = _pack_point(fit) if isinstance(fit, PointFit) else _pack_posterior(fit)
    record["blueprint"] = fit._trained_info.to_dict()
    record["tuning"] = fit.tuning.to_dict() if fit.tuning else None
    # On Dask a fingerprint would cost a pass, so it is kept only if it is already known.
    at_hand = (
        fit._problem is None or isinstance(fit._problem.rows, Rows) or "_fingerprint" in vars(fit)
    )
    record["fingerprint"] = fit._fingerprint if at_hand else None
    if data:
        if fit._problem is None:
            raise SpecError("This fit holds no training rows. Save it with data=False.")
        record["labels"], training = _pack_rows(fit._problem)
        groups |= training
    archive.write(path, record, groups)


def load(path: str | PathLike[str]) -> PointFit | Posterior:
    """Return the fit that ``fit.save(path)`` wrote. No code in the file is ever run.

    Raises
    ------
    DataError
        If the file is missing, damaged, not bayeslin's, or from a newer version.
    SpecError
        If its formula or its spec is not one that bayeslin allows.
    """
    try:
        record, arrays = archive.read(path)
        info = ModelInfo.from_dict(record["blueprint"])
        problem = _unpack_rows(info, record, arrays) if "training_design" in arrays else None
        unpack = _unpack_point if "point" in record else _unpack_posterior
        tuning = Tuning.from_dict(record["tuning"]) if record["tuning"] else None
        fit = unpack(info, problem, record, arrays)
        return replace(fit, tuning=tuning, _saved_fingerprint=record.get("fingerprint"))
    except (BayeslinError, PermissionError):
        raise
    except (OSError, RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise DataError(
            f"'{path}' is damaged ({error}). Copy it again, or fit and save the model again."
        ) from None


def _pack_point(fit: PointFit) -> tuple[Record, dict[str, Group]]:
    layout, wald = fit._info.layout, fit._wald
    record = {
        "point": {name: getattr(fit, name) for name in _POINT_FIELDS},
        "notes": fit.notes,
        "trace": fit.trace,
        "shrinkage": fit.parameter_count - fit.effective_parameters,
        "wald": {"df": wald.df, "note": wald.note, "apart": np.asarray(wald.apart).tolist()},
    }
    return record, {
        "estimate": Group(layout.split(fit.estimate), layout.dims, layout.coords),
        "covariance": Group({} if wald.shared is None else {"root": wald.shared}),
    }


def _unpack_point(
    info: ModelInfo, problem: Problem | None, record: Record, arrays: Arrays
) -> PointFit:
    root = arrays.get("covariance", {}).get("root")
    root = None if root is None else root.reshape(len(root), info.layout.size)
    wald = record["wald"]
    return PointFit(
        info,
        problem,
        estimate=info.layout.join(arrays["estimate"]),
        notes=tuple(record["notes"]),
        _uncertainty=partial(
            Wald, root, float(wald["df"]), wald["note"], np.array(wald.get("apart", 0.0))
        ),
        _shrinkage=partial(float, record.get("shrinkage", 0.0)),
        trace=None if record["trace"] is None else tuple(record["trace"]),
        **{name: record["point"][name] for name in _POINT_FIELDS},
    )


def _pack_posterior(fit: Posterior) -> tuple[Record, dict[str, Group]]:
    layout, draws = fit._info.layout, fit._draws
    cheap = "evidence" in vars(fit) or (
        draws.closed_form is not None and draws.evidence is not None
    )
    record: Record = {
        "draws": {name: getattr(draws, name) for name in _DRAWS_FIELDS},
        "evidence": asdict(fit.evidence) if cheap else None,
    }
    batch = dict(zip(("chain", "draw"), map(range, draws.reported.shape), strict=False))
    dims = {name: (*batch, *dims) for name, dims in layout.dims.items()}
    small = layout.size <= LARGEST_CLOSED_FORM
    problem, r_factor = fit._r_factor or fit._problem, dict[str, Any]()
    # The R factor of no more rows than columns is those very rows.
    if (
        problem
        and small
        and fit._info.rows > layout.size + 1
        and not ridge.unsupported_reason(problem)
    ):
        record["triangle"], r_factor = updating.pack(problem)
    return record, {
        "triangle": Group(r_factor),
        "posterior": Group(layout.split(draws.reported), dims, {**batch, **layout.coords}),
        "sample_stats": Group(draws.statistics, dict.fromkeys(draws.statistics, (*batch,)), batch),
        "moments": Group({"mean": fit._vector, "sd": fit._spread}),
        "mixing": Group(asdict(draws.mixing) if draws.mixing else {}),
        "closed_form": Group(draws.closed_form() if draws.closed_form and small else {}),
    }


def _unpack_posterior(
    info: ModelInfo, problem: Problem | None, record: Record, arrays: Arrays
) -> Posterior:
    layout = info.layout
    moments: Any = [arrays["moments"][name].reshape(layout.size) for name in ("mean", "sd")]
    draws = Draws(
        layout.join(arrays["posterior"], arrays["posterior"]["coef"].shape[:2]),
        mixing=Mixing(**arrays["mixing"]) if "mixing" in arrays else None,
        statistics=arrays.get("sample_stats", {}),
        moments=partial(tuple, moments),
        evidence=partial(Evidence, **record["evidence"]) if record["evidence"] else None,
        closed_form=arrays["closed_form"].copy if "closed_form" in arrays else None,
        **{name: record["draws"][name] for name in _DRAWS_FIELDS},
    )
    r_factor = None
    if "triangle" in arrays and isinstance(info, LinearInfo):
        r_factor = updating.unpack(info, record["triangle"], arrays["triangle"])
    return Posterior(info, problem, draws, _r_factor=r_factor)


def _pack_rows(problem: Problem) -> tuple[Record, dict[str, Group]]:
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


def _unpack_rows(info: ModelInfo, record: Record, arrays: Arrays) -> Problem:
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
    return assemble(prepared, info.spec.prior, info.spec.prior_on)
