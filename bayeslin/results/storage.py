"""Saves a fit to one file and loads it again, with no pickle and no code run from the file."""

from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin.assembly import Prepared, assemble
from bayeslin.data.design import INTERCEPT, Columns, Design
from bayeslin.data.rows import Observed, Rows
from bayeslin.errors import BayeslinError, DataError, SpecError
from bayeslin.problem import Problem
from bayeslin.results import archive, updating
from bayeslin.results.archive import Group
from bayeslin.results.blueprint import Blueprint, LinearBlueprint
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import LARGEST_CLOSED_FORM, Posterior
from bayeslin.samplers.base import Draws, Evidence
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.solvers import ridge
from bayeslin.solvers.uncertainty import Wald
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
    record["blueprint"] = fit.informed.to_dict()
    record["tuning"] = fit.tuning.to_dict() if fit.tuning else None
    # On Dask a fingerprint would cost a pass, so it is kept only if it is already known.
    at_hand = (
        fit.problem is None or isinstance(fit.problem.rows, Rows) or "fingerprint" in vars(fit)
    )
    record["fingerprint"] = fit.fingerprint if at_hand else None
    if data:
        if fit.problem is None:
            raise SpecError("This fit holds no training rows. Save it with data=False.")
        record["labels"], training = _pack_rows(fit.problem)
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
        blueprint = Blueprint.from_dict(record["blueprint"])
        problem = _unpack_rows(blueprint, record, arrays) if "training_design" in arrays else None
        unpack = _unpack_point if "point" in record else _unpack_posterior
        tuning = Tuning.from_dict(record["tuning"]) if record["tuning"] else None
        fit = unpack(blueprint, problem, record, arrays)
        return replace(fit, tuning=tuning, saved_fingerprint=record.get("fingerprint"))
    except (BayeslinError, PermissionError):
        raise
    except (OSError, RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise DataError(
            f"'{path}' is damaged ({error}). Copy it again, or fit and save the model again."
        ) from None


def _pack_point(fit: PointFit) -> tuple[Record, dict[str, Group]]:
    layout, wald = fit.blueprint.layout, fit.wald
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
    blueprint: Blueprint, problem: Problem | None, record: Record, arrays: Arrays
) -> PointFit:
    root = arrays.get("covariance", {}).get("root")
    root = None if root is None else root.reshape(len(root), blueprint.layout.size)
    wald = record["wald"]
    return PointFit(
        blueprint,
        problem,
        estimate=blueprint.layout.join(arrays["estimate"]),
        notes=tuple(record["notes"]),
        uncertainty=partial(
            Wald, root, float(wald["df"]), wald["note"], np.array(wald.get("apart", 0.0))
        ),
        shrinkage=partial(float, record.get("shrinkage", 0.0)),
        trace=None if record["trace"] is None else tuple(record["trace"]),
        **{name: record["point"][name] for name in _POINT_FIELDS},
    )


def _pack_posterior(fit: Posterior) -> tuple[Record, dict[str, Group]]:
    layout, draws = fit.blueprint.layout, fit.draws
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
    problem, triangle = fit.triangle or fit.problem, dict[str, Any]()
    # The triangle of no more rows than columns is those very rows.
    if problem and small and fit.blueprint.rows > layout.size + 1 and not ridge.objection(problem):
        record["triangle"], triangle = updating.pack(problem)
    return record, {
        "triangle": Group(triangle),
        "posterior": Group(layout.split(draws.reported), dims, {**batch, **layout.coords}),
        "sample_stats": Group(draws.statistics, dict.fromkeys(draws.statistics, (*batch,)), batch),
        "moments": Group({"mean": fit.vector, "sd": fit.spread}),
        "mixing": Group(asdict(draws.mixing) if draws.mixing else {}),
        "closed_form": Group(draws.closed_form() if draws.closed_form and small else {}),
    }


def _unpack_posterior(
    blueprint: Blueprint, problem: Problem | None, record: Record, arrays: Arrays
) -> Posterior:
    layout = blueprint.layout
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
    triangle = None
    if "triangle" in arrays and isinstance(blueprint, LinearBlueprint):
        triangle = updating.unpack(blueprint, record["triangle"], arrays["triangle"])
    return Posterior(blueprint, problem, draws, triangle=triangle)


def _pack_rows(problem: Problem) -> tuple[Record, dict[str, Group]]:
    """Return the columns that hold labels, for the record, and the rest as arrays."""
    rows, columns = problem.rows.collect("Saving the training rows"), problem.parameters.columns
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


def _unpack_rows(blueprint: Blueprint, record: Record, arrays: Arrays) -> Problem:
    if not isinstance(blueprint, LinearBlueprint):
        raise TypeError("only a linear model has training rows")
    stored, encoder, likelihood = arrays["training_design"], blueprint.encoder, blueprint.likelihood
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
    prepared = Prepared(likelihood, rows, columns, encoder.groups, encoder.isotropic)
    return assemble(prepared, blueprint.spec.prior, blueprint.spec.prior_on)
