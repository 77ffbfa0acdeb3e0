"""Runs `pm.find_MAP` and `pm.sample` on the compiled model, in whitened coordinates.

Both work far better when the posterior is roughly a standard normal: with its defaults, find_MAP
reports success on Longley's data with an intercept of 0.02 for -3,482,259. So the compiled model's
log density is taken as it is, and its variables are replaced by one affine function of a new one.
That moves neither the mode nor the posterior.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
from pytensor.graph.replace import graph_replace

from bayeslin.arrays import Array
from bayeslin.bridges.pymc_model import Compiled
from bayeslin.problem import Problem

_BEFORE_PYMC_6 = pm.__version__.startswith("5.")
_STATISTICS = ("diverging", "energy", "lp", "tree_depth", "n_steps", "step_size", "acceptance_rate")


class Whitened:
    """The compiled model in coordinates z, in which theta is about centre + z @ root."""

    def __init__(self, problem: Problem, centre: Array, root: Array, *, jacobian: bool) -> None:
        compiled, parameters = Compiled(problem), problem.parameters
        source = compiled.model

        def unconstrained(theta: Array) -> Array:
            point = compiled.point(parameters.values(theta))
            return np.concatenate([np.ravel(point[var.name]) for var in source.value_vars])

        # PyMC takes logs of bounded variables, so the centre must be clear of the bound.
        centre = np.where(
            parameters.bounded, np.hypot(centre, np.linalg.norm(root, axis=0)), centre
        )
        axes = (
            np.array([unconstrained(centre + d) - unconstrained(centre - d) for d in 1e-2 * root])
            / 2e-2
        )
        shapes = {name: at.shape for name, at in compiled.point(parameters.values(centre)).items()}

        with pm.Model(model=None) as self.model:
            moved, replacements = unconstrained(centre) + pm.Flat("z", shape=len(axes)) @ axes, {}
            for var in source.value_vars:
                size = int(np.prod(shapes[var.name]))
                replacements[var], moved = moved[:size].reshape(shapes[var.name]), moved[size:]
            outputs = [
                source.logp(jacobian=jacobian),
                *source.replace_rvs_by_values([compiled.values]),
            ]
            replacements = {var: var.type.filter_variable(new) for var, new in replacements.items()}
            log_density, values = graph_replace(outputs, replacements)
            pm.Potential("log_density", log_density)
            pm.Deterministic("values", values)
        self.size = len(axes)

    def find_map(self, start: Array) -> Array:
        """Return the values at which `pm.find_MAP` stops, with its tolerances at their tightest."""
        options = {"ftol": 0, "gtol": 1e-12, "maxcor": 30}
        common = {"model": self.model, "progressbar": False, "options": options}
        with _quietly():
            if _BEFORE_PYMC_6:
                return pm.find_MAP(start={"z": start}, maxeval=20_000, **common)["values"]
            found = pm.find_MAP(
                initvals={"z": start},
                jitter=False,
                return_inferencedata=True,
                maxiter=20_000,
                **common,
            )
        return found["posterior"]["values"].to_numpy()[0, 0]

    def sample(
        self, draws: int, chains: int, acceptance: float, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """Return NUTS's draws of the values, and its statistics."""
        with _quietly():
            trace = pm.sample(
                draws,
                tune=600,
                chains=chains,
                cores=1,
                nuts_sampler="pymc",
                target_accept=acceptance,
                random_seed=int(rng.integers(2**31)),
                compute_convergence_checks=False,
                progressbar=False,
                model=self.model,
            )
        values = trace["posterior"]["values"].to_numpy()
        if values.shape[:2] != (chains, draws):  # PyMC swallows Ctrl-C and returns what it has.
            raise KeyboardInterrupt
        return values, {name: trace["sample_stats"][name].to_numpy() for name in _STATISTICS}


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence PyMC's running commentary and its compilers': the result is checked afterwards."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"pytensor|numba")
            yield
    finally:
        logger.setLevel(level)
