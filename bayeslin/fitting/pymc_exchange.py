"""What passes between a model and its PyMC form: new rows going out, and draws coming back."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.bridges.pymc_data import DataNames, fitted_rows
from bayeslin.data.design.rows import Observed
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.fitting.stages import Stage
from bayeslin.objective.layout import Layout, allowed
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.samplers import diagnostics, running
from bayeslin.samplers.base import Draws
from bayeslin.samplers.target.density import Target

_STATISTICS = ("diverging", "energy", "lp", "tree_depth", "n_steps", "step_size", "acceptance_rate")
_FEWEST_DRAWS = 4  # R-hat splits each chain in two, and a variance needs two draws.


def new_data(stage: Stage, new: Any, roles: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `pm.set_data` that put new rows into the compiled model."""
    info, likelihood = stage.info, stage.problem.likelihood
    if info.response is None:
        raise SpecError("A ranking's rows are pairs, so it takes no new ones. Use predict().")
    table = info.read(new, roles, "observation").table()
    block = Block.of(table)
    columns = {**block.roles, **likelihood.conditions(block.roles), "y": np.zeros(len(block))}
    weights = None
    with suppress(DataError, SpecError):  # Rows that are only to be predicted have no response.
        whole = info.read(new, roles, "everything").table()
        if (whole.kept == table.kept).all():
            known = Block.of(whole)
            columns["y"], weights = info.predictor.observed(known)["y"], known.weights
    names = DataNames.of(stage.problem, info.response, not info.spec._sampling)
    offset = block.offset if "offset" in block.roles else None
    arrays = names.arrays(block.features, offset, Observed(columns, weights), fitted=False)
    return {
        "new_data": {names.name(key): values for key, (values, _) in arrays.items()},
        "coords": {"row": np.flatnonzero(table.kept)},
    }


def checked_draws(stage: Stage, idata: Any) -> Draws:
    """Return the draws in ArviZ data, with any fault that our own chains are checked for."""
    problem, posterior = stage.problem, _group(idata, "posterior")
    if not posterior:
        raise SpecError("posterior_from takes what pm.sample returns: data with a posterior group.")
    _require_same_response(stage, _group(idata, "observed_data"))
    parts = {name: _array(posterior, problem.layout, name) for name in problem.layout.dims}
    shape = parts["coef"].shape[:2]
    reported = problem.layout.join(parts, shape)
    if not np.isfinite(reported).all():
        raise SpecError("Some of the draws are not finite numbers.")
    if shape[1] < _FEWEST_DRAWS:
        raise SpecError(f"Chains of {shape[1]} draws are too short to check. Draw more.")

    recorded = _group(idata, "sample_stats")
    statistics = {name: np.array(recorded[name]) for name in _STATISTICS if name in recorded}
    mixing, account, fault = diagnostics.measure(reported), "Draws that were made in PyMC", None
    if (diverging := statistics.get("diverging")) is not None:
        diverged, fault = running.divergences(int(diverging.sum()), diverging.size)
        account += f"; {diverged}"
    if not problem.groupings:
        with computing():
            target = Target(problem)
            _ = target.near_mode  # This refuses an improper posterior.
            fault = fault or target.missed_mode(reported)
    fault = fault or (None if mixing.passed else str(mixing))
    return Draws(reported, "pymc", f"{account}.", mixing, fault, statistics)


def _group(idata: Any, name: str) -> Mapping[str, Any]:
    """Return the variables of a group of either of ArviZ's containers, if it has that group."""
    return dict(getattr(getattr(idata, name, None), "data_vars", {}))


def _array(posterior: Mapping[str, Any], layout: Layout, name: str) -> Array:
    """Return a variable's draws as (chains, draws, ...), once its labels are seen to be ours."""
    if allowed(name) not in posterior:
        raise SpecError(
            f"The draws have no '{name}', only {listing(posterior)}. Sample this model's "
            "to_pymc(), and keep all its variables."
        )
    draws = posterior[allowed(name)].transpose("chain", "draw", ...)
    found = [[str(label) for label in draws[dim].to_numpy()] for dim in draws.dims[2:]]
    wanted = [[str(label) for label in layout.coords[dim]] for dim in layout.dims[name]]
    # NumPy writes some labels of levels in its own way, so only their number is compared.
    same = found == wanted if name == "coef" else [*map(len, found)] == [*map(len, wanted)]
    if not same:
        raise SpecError(
            f"The draws of '{name}' are another model's: they are labelled "
            f"{listing(label for labels in found for label in labels)}. Sample this model's "
            "to_pymc()."
        )
    return draws.to_numpy()


def _require_same_response(stage: Stage, observed: Mapping[str, Any]) -> None:
    copies = not stage.info.spec._sampling
    names = DataNames.of(stage.problem, stage.info.response, copies)
    if (theirs := observed.get(names.response)) is None:
        return
    ours = fitted_rows(stage.problem, copies).y["y"]
    if theirs.shape != ours.shape or not np.allclose(theirs, ours):
        raise SpecError(
            f"The draws were fitted to other values of '{names.response}' than this model's. "
            "Make the model on those rows with replace(data=...), and call its posterior_from."
        )
