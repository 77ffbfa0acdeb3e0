"""Runs `pm.find_MAP` and `pm.sample` on the compiled model, in whitened coordinates.

Both work far better when the posterior is roughly a standard normal: with its defaults, find_MAP
reports success on Longley's data with an intercept of 0.02 for -3,482,259. So the compiled model's
log density is taken as it is, and its variables are replaced by one affine function of a new one.
That moves neither the mode nor the posterior.
"""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.bridges.graphs import interpreted
from bayeslin.bridges.pymc_model import Compiled
from bayeslin.objective.problem import Problem

_BEFORE_PYMC_6 = pm.__version__.startswith("5.")
_STEP = 0.005  # In standard errors, for the central differences that give PyMC's axes.
_TUNING_STEPS = 600  # Fewer than PyMC's 1,000, since the model is whitened already.
_STATISTICS = ("diverging", "energy", "lp", "tree_depth", "n_steps", "step_size", "acceptance_rate")


@contextmanager
def double_precision() -> Iterator[None]:
    """Override a floatX of float32, in which neither the optimiser nor the checks can succeed."""
    with pytensor.config.change_flags(floatX="float64"):
        yield


@double_precision()
def whitened(problem: Problem, centre: Array, root: Array, *, jacobian: bool) -> pm.Model:
    """Return the compiled model in one variable z, in which theta is about centre + z @ root.

    Its "values" are the reported vector if it is for sampling, with the `jacobian`.
    """
    compiled, parameters = Compiled(problem), problem.parameters
    source = compiled.model

    def unconstrained(theta: Array) -> Array:
        point = compiled.point(parameters.values(theta))
        return np.concatenate([np.ravel(point[var.name]) for var in source.value_vars])

    # PyMC takes logs of bounded variables, so the centre must be clear of the bound.
    clear = problem.box.cleared(centre, np.linalg.norm(root, axis=0))
    centre = np.where(parameters.shares, np.minimum(clear, (1 + centre) / 2), clear)
    differences = [unconstrained(centre + d) - unconstrained(centre - d) for d in root * _STEP]
    axes = np.array(differences) / (2 * _STEP)
    shapes = {name: at.shape for name, at in compiled.point(parameters.values(centre)).items()}
    origin = unconstrained(centre)
    recorded = compiled.reported if jacobian else compiled.values
    return substituted(source, recorded, shapes, origin, axes, jacobian=jacobian)


def substituted(
    source: pm.Model,
    values: Tensor,
    shapes: Mapping[str, tuple[int, ...]],
    origin: Array,
    axes: Array,
    *,
    jacobian: bool,
) -> pm.Model:
    """Return a model of z, in which the source's unbounded coordinates are origin + z @ axes.

    Axes that are a vector stand for a diagonal matrix.
    """
    with pm.Model(model=None) as model:
        z = pm.Flat("z", shape=len(axes))
        moved, replacements = origin + (z @ axes if axes.ndim == 2 else z * axes), {}
        for var in source.value_vars:
            size = int(np.prod(shapes[var.name]))
            replacements[var] = var.type.filter_variable(moved[:size].reshape(shapes[var.name]))
            moved = moved[size:]
        outputs = [source.logp(jacobian=jacobian), *source.replace_rvs_by_values([values])]
        log_density, recorded = graph_replace(outputs, replacements)
        pm.Potential("log_density", log_density)
        pm.Deterministic("values", recorded)
    return model


@double_precision()
def unwhitened(problem: Problem) -> pm.Model:
    """Return the compiled model as it is, with the reported vector recorded as "values"."""
    compiled = Compiled(problem)
    pm.Deterministic("values", compiled.reported, model=compiled.model)
    return compiled.model


@double_precision()
def held(
    problem: Problem, roots: Sequence[Array], values: Array, standard: Array, sd: Array
) -> pm.Model:
    """Return a multilevel model in which only the coefficients and the effects' b move, with z.

    It is centred on `values` and on b = `standard`, which has about this `sd`. Its "values" are
    b and then the problem's values.
    """
    compiled = Compiled(problem, roots=roots)
    source, point = compiled.model, compiled.point(values)
    # The coefficients' coordinates are whitened for one row.
    scales = {name: np.zeros(at.shape) for name, at in point.items()}
    if "coef" in source.named_vars and source["coef"] in source.free_RVs:
        scales[source.rvs_to_values[source["coef"]].name] += problem.rows.count**-0.5
    effects = source.free_RVs[-len(roots) :]
    edges = np.cumsum([np.prod(b.type.shape) for b in effects])[:-1]
    for b, at, spread in zip(effects, np.split(standard, edges), np.split(sd, edges), strict=True):
        point[b.name], scales[b.name] = at.reshape(b.type.shape), spread
    origin, axes = (
        np.concatenate([np.ravel(part[var.name]) for var in source.value_vars])
        for part in (point, scales)
    )
    recorded = pt.concatenate([*(b.ravel() for b in effects), compiled.values])
    shapes = {name: at.shape for name, at in point.items()}
    return substituted(source, recorded, shapes, origin, axes, jacobian=False)


@double_precision()
def plain_find_map(problem: Problem) -> Array:
    """Return the values at which `pm.find_MAP` stops with its defaults, in the data's units."""
    compiled = Compiled(problem, plain=True)
    model = compiled.model
    with _quietly():
        if _BEFORE_PYMC_6:
            point = pm.find_MAP(model=model, progressbar=False)
        else:
            point = pm.find_MAP(model=model, progressbar=False, jitter=False)
    values = interpreted(model.value_vars, model.replace_rvs_by_values([compiled.values])[0])
    return values(*(point[var.name] for var in model.value_vars))


@double_precision()
def find_map(model: pm.Model, start: Array) -> Array:
    """Return the values at which `pm.find_MAP` stops, with its tolerances at their tightest."""
    options = {"ftol": 0, "gtol": 1e-12, "maxcor": 30}
    common = {"model": model, "progressbar": False, "options": options}
    with _quietly():
        if _BEFORE_PYMC_6:
            return pm.find_MAP(start={"z": start}, maxeval=20_000, **common)["values"]
        found = pm.find_MAP(
            initvals={"z": start}, jitter=False, return_inferencedata=True, maxiter=20_000, **common
        )
    return found["posterior"]["values"].to_numpy()[0, 0]


@double_precision()
def sample(
    model: pm.Model, draws: int, chains: int, acceptance: float, rng: np.random.Generator
) -> dict[str, Array]:
    """Return NUTS's draws of "values", and its statistics."""
    with _quietly():
        trace = pm.sample(
            draws,
            tune=_TUNING_STEPS,
            chains=chains,
            cores=1,
            nuts_sampler="pymc",
            target_accept=acceptance,
            random_seed=int(rng.integers(2**31)),
            var_names=["values"],
            compute_convergence_checks=False,
            progressbar=False,
            model=model,
        )
    values = trace["posterior"]["values"].to_numpy()
    if values.shape[:2] != (chains, draws):  # PyMC swallows Ctrl-C and returns what it has.
        raise KeyboardInterrupt
    statistics = {name: trace["sample_stats"][name].to_numpy() for name in _STATISTICS}
    return statistics | {"values": values}


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence PyMC's running commentary and its compilers': the result is checked afterwards."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"pytensor|numba")
            warnings.filterwarnings("ignore", ".*find_MAP", FutureWarning)
            # With no tolerance on the objective, the optimiser stops by failing to lower it.
            warnings.filterwarnings("ignore", ".*did not converge")
            yield
    finally:
        logger.setLevel(level)
