"""A posterior's part of a file."""

from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.errors import SpecError
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results.storage import lone_rows, r_factors
from bayeslin.results.storage.archive import Arrays, Group, Packed, Record
from bayeslin.samplers.base import Draws, Evidence
from bayeslin.samplers.diagnostics import Mixing
from bayeslin.solvers.gaussian import ridge

_ACCOUNT = ("engine", "account", "fault")
_MOST_PARAMETERS = 1000  # Beyond this, a square matrix of the parameters would swell the file.


def pack(
    info: ModelInfo, draws: Draws, moments: tuple[Array, Array], known: Evidence | None
) -> Packed:
    """Return what is kept of the draws, their means and sds, and any evidence that is `known`."""
    layout, evidence = info.layout, known
    if evidence is None and draws.closed_form and draws.evidence:  # Then it costs next to nothing.
        with computing(), suppress(SpecError):  # A generalised posterior refuses.
            evidence = draws.evidence()
    record = {
        "draws": {name: getattr(draws, name) for name in _ACCOUNT},
        "evidence": None if evidence is None else asdict(evidence),
    }
    batch = dict(zip(("chain", "draw"), map(range, draws.reported.shape), strict=False))
    dims = {name: (*batch, *dims) for name, dims in layout.dims.items()}
    small = layout.size <= _MOST_PARAMETERS
    population = draws.population
    return record, {
        "population": Group(
            {"reported": population.reported, **population.statistics} if population else {}
        ),
        "posterior": Group(layout.split(draws.reported), dims, {**batch, **layout.coords}),
        "sample_stats": Group(draws.statistics, dict.fromkeys(draws.statistics, (*batch,)), batch),
        "moments": Group(dict(zip(("mean", "sd"), moments, strict=True))),
        "mixing": Group(asdict(draws.mixing) if draws.mixing else {}),
        "closed_form": Group(draws.closed_form() if draws.closed_form and small else {}),
    }


def pack_r_factor(
    info: ModelInfo, problem: Problem | None, candidates: Array | None, data: bool
) -> Packed:
    """Return what `update` needs, unless it would give back a row and `data` was not asked for.

    `candidates` are as for `lone_rows.find`: None if the problem holds the training rows.
    """
    size = info.layout.size
    if problem is None or size > _MOST_PARAMETERS or ridge.unsupported_reason(problem):
        return {}, {}
    assert isinstance(info, LinearInfo)
    if info.spec._sampling:  # Such a posterior cannot be updated.
        return {}, {}
    if not all(map(r_factors.holds, problem.penalty.placements)):
        return {}, {}
    with computing():
        lone = lone_rows.find(problem, candidates)
    # The R factor of barely more rows than columns says nearly all there is to say of them.
    if not data and (len(lone) or info.rows <= size + 1):
        return {}, {}
    record, arrays = r_factors.pack(problem)
    return {"r_factor": record}, {"r_factor": Group(arrays | ({"lone": lone} if len(lone) else {}))}


def unpack(info: ModelInfo, record: Record, arrays: Arrays) -> dict[str, Any]:
    """Return the fields that a `Posterior` adds to those of a `Fit`."""
    layout = info.layout
    moments: Any = [arrays["moments"][name].reshape(layout.size) for name in ("mean", "sd")]
    draws = Draws(
        layout.join(arrays["posterior"], arrays["posterior"]["coef"].shape[:2]),
        mixing=Mixing(**arrays["mixing"]) if "mixing" in arrays else None,
        statistics=arrays.get("sample_stats", {}),
        moments=partial(tuple, moments),
        evidence=partial(Evidence, **record["evidence"]) if record["evidence"] else None,
        closed_form=arrays["closed_form"].copy if "closed_form" in arrays else None,
        **{name: record["draws"][name] for name in _ACCOUNT},
    )
    if statistics := dict(arrays.get("population", {})):
        population = Draws(statistics.pop("reported"), draws.engine, "", statistics=statistics)
        draws = replace(draws, population=population)
    if "r_factor" not in arrays or not isinstance(info, LinearInfo):
        return {"_draws": draws}
    stored = arrays["r_factor"]
    return {
        "_draws": draws,
        "_r_factor": r_factors.unpack(info, record["r_factor"], stored),
        "_lone_rows": stored.get("lone", stored["matrix"][:0]),
    }
