"""What the measures of fit need to know of particular families."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods.base import Extras, Likelihood

_EXTREME_VALUE = np.pi**2 / 6
_LINK_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": _EXTREME_VALUE}


def _negative_binomial(y: Observed, mean: Array, extras: Extras) -> Array:
    if not np.all(extras["dispersion"]):
        return special.kl_div(y["y"], mean)
    size = 1 / extras["dispersion"]
    return special.rel_entr(y["y"], mean) - (y["y"] + size) * np.log1p(
        (y["y"] - mean) / (mean + size)
    )


_SATURATED = 1e-9  # The deviance of counts has no units, and below this it is rounding error.
# Half of each row's deviance, at a dispersion of 1, as in McCullagh and Nelder (1989).
_HALF_DEVIANCES: dict[str, Callable[[Observed, Array, Extras], Array]] = {
    "gaussian": lambda y, mean, _: y.precision * (y["y"] - mean) ** 2 / 2,
    "poisson": lambda y, mean, _: special.kl_div(y["y"], mean),
    "binomial": lambda y, mean, _: (
        special.rel_entr(y["y"], mean) + special.rel_entr(y["trials"] - y["y"], y["trials"] - mean)
    ),
    "negative-binomial": _negative_binomial,
    "gamma": lambda y, mean, _: y.precision * (y["y"] / mean - 1 - np.log(y["y"] / mean)),
    "inverse-gaussian": lambda y, mean, _: y.precision * (y["y"] / mean - 1) ** 2 / (2 * y["y"]),
}


def has_residual_deviance(likelihood: Likelihood) -> bool:
    """Whether this is a generalised linear model, whose deviance is from the saturated model."""
    whole = not likelihood.predicted_text() and not likelihood.submodels
    return whole and likelihood.name in _HALF_DEVIANCES


def deviance(likelihood: Likelihood, eta: Array, y: Observed, extras: Extras) -> float:
    """Return the residual deviance at one point, or else -2 times the log likelihood."""
    if not has_residual_deviance(likelihood):
        return 2 * float(likelihood.loss(eta, y, extras)[0])
    halves = _HALF_DEVIANCES[likelihood.name](y, likelihood.mean(eta, y, extras), extras)
    total = 2 * float(y.total(halves)[0])
    return 0.0 if likelihood.discrete and total < _SATURATED else total


def latent_variance(likelihood: Likelihood, y: Observed, extras: Extras) -> Any:
    """Return the variance of a row's noise on the predictor's scale, for each point or row.

    A link to a probability is a threshold on noise of a known variance. Under a log link, the
    noise is taken as lognormal about the mean response (Nakagawa, Johnson and Schielzeth, 2017).
    """
    name, link = likelihood.name, likelihood.to_dict().get("link")
    if likelihood.submodels:
        name = "" if name not in ("gaussian", "lognormal") else name
        extras = {
            each.modelled.name: each.inverse_link(each.predictor(y, extras))
            for each in likelihood.submodels
        }
    match name, link:
        case ("gaussian", None | "identity") | ("lognormal", _):
            return extras["sigma"] ** 2 / y.precision
        case "student", _:
            return np.where(extras["nu"] > 2, extras["sigma"] ** 2 / (1 - 2 / extras["nu"]), np.inf)
        case "bernoulli" | "binomial" | "ordinal", None | "logit" | "probit" | "cloglog":
            trials = y.mean(y["trials"]) if "trials" in y.columns else 1
            return _LINK_VARIANCES[link or "logit"] / trials
        case "poisson" | "negative-binomial", None | "log":
            return np.log1p(1 / y.mean(y["y"]) + extras.get("dispersion", 0))
        case "gamma", None | "log":
            return np.log1p(1 / (extras["shape"] * y.precision))
        case "cox" | "weibull" | "exponential", _:
            return _EXTREME_VALUE
    raise SpecError(
        f"In this model ({likelihood.title}) the noise has no agreed variance on the predictor's "
        "scale, so there is no ICC or R². Read the groups' sds."
    )
