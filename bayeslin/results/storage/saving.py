"""Saves a fit to one file. The result classes call this, so it imports none of them."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Protocol

from bayeslin.data.design.rows import Rows
from bayeslin.errors import SpecError
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results.storage import archive, training_rows


class Savable(Protocol):
    """What saving reads of a `Fit`."""

    @property
    def tuning(self) -> Any: ...

    @property
    def _problem(self) -> Problem | None: ...

    @property
    def _trained_info(self) -> ModelInfo: ...

    @property
    def _fingerprint(self) -> str | None: ...

    @property
    def _summary_measures(self) -> Mapping[str, float]: ...

    def _packed(self, data: bool) -> archive.Packed: ...


def save(fit: Savable, path: str | PathLike[str], data: bool) -> None:
    """Write a fit, with its encoded training rows if `data`."""
    problem = fit._problem
    record, groups = fit._packed(data)
    record["model"] = fit._trained_info.to_dict()
    record["tuning"] = fit.tuning.to_dict() if fit.tuning else None
    # On Dask a fingerprint would cost a pass, so it is kept only if it is already known.
    at_hand = problem is None or isinstance(problem.rows, Rows) or "_fingerprint" in vars(fit)
    record["fingerprint"] = fit._fingerprint if at_hand else None
    known = at_hand or "_summary_measures" in vars(fit)
    record["measures"] = fit._summary_measures if known else {}
    # For an updated posterior, and for one on Dask, the R factor is all the data there is to keep.
    in_memory = problem is not None and isinstance(problem.rows, Rows)
    if data and (in_memory or "r_factor" not in groups):
        if problem is None:
            raise SpecError("This fit holds no training rows. Save it with data=False.")
        record["labels"], training = training_rows.pack(problem)
        groups |= training
    archive.write(path, record, groups)
