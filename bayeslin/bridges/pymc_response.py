"""The response of a compiled model. Importing this loads PyMC."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.bridges.pymc_data import FITTED, RESPONSE, DataNames, has_row_densities
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Likelihood

_only_fitted = CheckAndRaise(
    ValueError,
    "This likelihood's density is built for the fitted rows, with their censoring, limits or risk "
    "sets. Other rows can be simulated here, and scored with the fit's score().",
)


@dataclass(frozen=True)
class _Response:
    """A likelihood as `pm.CustomDist` calls it: with the predictor and then the named arguments.

    Attributes
    ----------
    likelihood, extras, columns
        The likelihood, and the names of the arguments: its extras, and then the model's data.
    fitted
        The fitted rows, if the density's graph is built for them.
    most_weight
        The largest weight that a row's density is given.
    """

    likelihood: Likelihood
    extras: tuple[str, ...]
    columns: tuple[str, ...]
    fitted: Observed | None
    most_weight: float = np.inf

    def _split(self, arguments: tuple[Any, ...]) -> tuple[dict[str, Any], dict[str, Any]]:
        named = iter(arguments)
        return {name: next(named) for name in self.extras}, {c: next(named) for c in self.columns}

    def unweighted(self, value: Tensor, eta: Tensor, *arguments: Tensor) -> Tensor:
        """Return the log density of one copy of each row."""
        extras, columns = self._split(arguments)
        y = self.fitted or Observed({"y": value, **columns})
        if self.fitted:
            value, eta = (_only_fitted(each, columns[FITTED]) for each in (value, eta))
            if "low" in y.columns:  # Which rows are censored follows from the fitted response.
                eta = _only_fitted(eta, pt.allclose(value, y["y"]))
        return self.likelihood.pymc_log_density(value, eta, y, extras)

    def logp(self, value: Tensor, eta: Tensor, *arguments: Tensor) -> Tensor:
        """Return each row's weighted log density."""
        density, weights = (
            self.unweighted(value, eta, *arguments),
            self._split(arguments)[1].get("weights"),
        )
        return density if weights is None else density * pt.minimum(weights, self.most_weight)

    def random(self, eta: Array, *arguments: Array, rng: Any, size: Any) -> Array:
        """Draw one response for each row."""
        extras, columns = self._split(arguments)
        return self.likelihood.simulate(rng, eta, Observed(columns), extras)


def observe(
    names: DataNames,
    eta: Tensor,
    extras: Mapping[str, Any],
    data: Mapping[str, Tensor],
    y: Observed,
    copies: bool,
) -> None:
    """Add the likelihood: PyMC's own distribution if one will do, else a custom one in logs.

    If the weights count `copies`, a row's variable is one copy, and the rest are a potential.
    """
    likelihood, name, tied = names.problem.likelihood.unmodelled, names.response, names.is_tied
    if not has_row_densities(likelihood):
        pm.Potential(name, -likelihood.pymc_loss(_only_fitted(eta, data[FITTED]), y, extras))
        return
    columns = {
        key: data[key] for key in (*names.conditions(data), "weights", FITTED) if key in data
    }
    options = {"observed": data[RESPONSE], "dims": "row"}
    if not (names.weighted or tied):
        native = likelihood.pymc_distribution(eta, Observed(columns), extras)
        if native:
            native[0](name, **native[1], **options)
            return

    response = _Response(
        likelihood, tuple(extras), tuple(columns), y if tied else None, 1 if copies else np.inf
    )
    # All rows are one draw, so that the parameters reach the functions above unbroadcast.
    arguments = [pt.as_tensor(argument) for argument in (eta, *extras.values(), *columns.values())]
    shapes = [f"(a{at})" if each.ndim else "()" for at, each in enumerate(arguments[1:])]
    pm.CustomDist(
        name,
        *arguments,
        logp=response.logp,
        random=response.random,
        signature=f"{','.join(['(k,n)' if eta.ndim == 2 else '(n)', *shapes])}->(n)",
        dtype="int64" if likelihood.discrete else "float64",
        class_name=likelihood.name.title().replace("-", ""),
        **options,
    )
    if copies and names.weighted and (y.frequencies > 1).any():
        others = pt.maximum(data["weights"] - 1, 0)
        density = response.unweighted(data[RESPONSE], *arguments)
        pm.Potential(f"{name}_other_copies", pt.dot(others, density))
