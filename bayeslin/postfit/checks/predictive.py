"""Simulated responses and pointwise log likelihoods, in the groups that ArviZ expects."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_count, generator
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing, parallel_map
from bayeslin.errors import SpecError, listing
from bayeslin.likelihoods.wrappers.recording import Recorder
from bayeslin.limits import require_memory
from bayeslin.objective.layout import response_name
from bayeslin.objective.problem import Problem
from bayeslin.postfit.checks import prior_draws
from bayeslin.postfit.checks.new_levels import with_new_levels
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block

Groups = dict[str, dict[str, Array]]


def to_arviz(info: ModelInfo, groups: Groups, notes: Mapping[str, str] | None = None) -> Any:
    """Return the groups in ArviZ's container, with a note in the attributes of some."""
    from bayeslin.bridges.arviz_data import container

    layout, name = info.layout, response_name(info.layout, info.response)
    dims = {**layout.dims, name: ("row",), "event": ("row",)}
    data = container(groups, layout.coords, dims)
    for group, note in (notes or {}).items():
        data[group].attrs["note"] = note
    if info.classes and "observed_data" in groups:
        data["observed_data"].attrs["classes"] = [str(label) for label in info.classes]
    return data


class Replicas:
    """The training rows, with each repeated as often as a whole frequency weight says."""

    def __init__(self, info: ModelInfo, problem: Problem | None, purpose: str) -> None:
        self._info, self._name = info, response_name(info.layout, info.response)
        self._problem = training_rows.require_row_densities(info, problem, purpose)
        self._rows = self._problem.rows.collect(purpose)
        weights = self._rows.y.frequencies
        self._sampling = isinstance(info, LinearInfo) and info.spec._sampling
        self._whole = not (self._sampling or (weights % 1).any())
        copies = weights if self._whole else np.ones(len(weights))
        require_memory(16 * copies.sum(), f"{copies.sum():,.0f} copies of rows", "Use loo().")
        self._positions = np.repeat(np.arange(len(copies)), copies.astype(int))

    def observed(self) -> Groups:
        """Return the response, with classes as their codes, and any censoring."""
        y = self._rows.y.take(self._positions)
        censoring = {"event": y["event"]} if "event" in y.columns else {}
        return {"observed_data": {self._name: y["y"]}, "constant_data": censoring}

    def simulated(self, draws: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Return one response for each row at each of (chains, draws, entries)."""
        likelihood = self._problem.likelihood
        kind = int if likelihood.discrete else float
        return self._fill(Recorder(likelihood, self._rows.y).simulate, draws, kind, rng)

    def log_likelihood(self, draws: Array) -> dict[str, Array]:
        """Return each row's log density at each of (chains, draws, entries)."""
        if self._sampling:
            raise SpecError(
                "Under sampling weights no row has a likelihood of its own to leave out. "
                "Use score() on held-out rows."
            )
        if not self._whole:
            raise SpecError(
                "ArviZ counts every row once, so it cannot take fractional weights. Use loo()."
            )
        density = self._problem.likelihood.log_density
        return self._fill(lambda _, *at: density(*at), draws, float, np.random.default_rng(0))

    def _fill(
        self, function: Callable[..., Array], draws: Array, kind: type, rng: np.random.Generator
    ) -> dict[str, Array]:
        def evaluate(stream: np.random.Generator, vectors: Array, span: slice) -> Array:
            rows = self._rows.take(self._positions[span])
            at = training_rows.arguments(self._problem, self._info.layout, vectors, rows)
            return function(stream, *at)

        return {self._name: _by_spans(evaluate, draws, len(self._positions), kind, rng)}


def _by_spans(
    evaluate: Callable[..., Array], draws: Array, rows: int, kind: type, rng: np.random.Generator
) -> Array:
    """Fill (chains, draws, rows). Each span has its own stream, so threads change nothing."""
    vectors = np.asfortranarray(draws.reshape(-1, draws.shape[-1]))
    require_memory(
        8.0 * len(vectors) * rows,
        f"{len(vectors):,} draws of {rows:,} rows",
        "Keep fewer draws with thinned(), or use loo() and predict(), which work in blocks.",
    )
    values: Array = np.empty((rows, len(vectors)), kind)
    spans = training_rows.spans(rows, len(vectors))

    def fill(task: tuple[slice, np.random.Generator]) -> None:
        span, stream = task
        try:
            values[span] = evaluate(stream, vectors, span).T
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            raise SpecError(
                f"Some draws predict a response too large to simulate ({error}). "
                "Use a narrower prior."
            ) from None

    with computing():
        parallel_map(fill, list(zip(spans, rng.spawn(len(spans)), strict=True)))
    return values.T.reshape(*draws.shape[:2], rows)


def on_new_rows(
    info: ModelInfo, draws: Array, new: Any, arrays: Mapping[str, Any], seed: Any
) -> dict[str, Array]:
    """Return one response for each new row at each draw; NaN for a row that is dropped."""
    if not isinstance(info, LinearInfo) or info.response is None:
        raise SpecError(f"This model ({info.title}) cannot simulate new rows. Use predict().")
    rows, at = info.read(new, arrays, "observation"), info.predictor
    table = rows.table()
    block, kept, rng = Block.of(table), table.kept, generator(seed)
    if at.averages:
        at, draws, block = with_new_levels(info, draws, block, new, kept, rng)

    def simulate(stream: np.random.Generator, vectors: Array, span: slice) -> Array:
        usable = kept[span]
        part, drawn = block.take(place[span][usable]), np.full((len(vectors), len(usable)), np.nan)
        eta, extras = at.eta(vectors, part), at.extras(vectors)
        drawn[:, usable] = at.likelihood.simulate(stream, eta, at.conditions(part), extras)
        return drawn

    place, kind = np.cumsum(kept) - 1, int if at.likelihood.discrete and kept.all() else float
    return {
        response_name(info.layout, info.response): _by_spans(simulate, draws, len(kept), kind, rng)
    }


def prior_groups(
    info: ModelInfo, problem: Problem | None, draws: int, rng: np.random.Generator
) -> tuple[Groups, dict[str, str]]:
    """Return draws of the parameters and of the response from the prior, and notes by group."""
    replicas = Replicas(info, problem, "A prior predictive check")
    assert problem is not None
    check_count("draws", draws)
    with computing():
        reported = prior_draws.draw(problem, draws, rng)[None]
    undrawn = prior_draws.undrawn(problem)
    # One flat coefficient among others cannot be left out of their array, so it is NaN there.
    parts = info.layout.split(np.where(undrawn, np.nan, reported))
    drawn = {name: part for name, part in parts.items() if not np.isnan(part).all()}
    groups = {"prior": drawn} if drawn else {}
    groups["prior_predictive"] = replicas.simulated(reported, rng)
    flat = prior_draws.flat_names(problem)
    note = (
        f"A flat prior cannot be drawn from, so these have no prior draws: {listing(flat)}. The "
        "responses are simulated with them held at their estimates in the intercept-only model: "
        "an intercept at the level at the columns' means, and a slope or an sd at 0."
    )
    return groups | replicas.observed(), dict.fromkeys(groups if flat else (), note)


def prior_data(info: ModelInfo, problem: Problem | None, draws: int, seed: Any) -> Any:
    """Return ArviZ data with the prior, the prior predictive and the observed response."""
    return to_arviz(info, *prior_groups(info, problem, draws, generator(seed)))
