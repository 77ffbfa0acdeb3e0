"""What a penalty comes to beside a free noise scale.

The MAP's coefficients minimise RSS / (2 sigma²) + lam · penalty, and so also the textbook's
RSS / 2 + lam · sigma² · penalty. The same `lam` therefore shrinks more as sigma grows.
"""

from collections.abc import Mapping
from typing import Any

from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.priors import L0, ElasticNet, Prior
from bayeslin.priors.shrinkage import Shrinkage
from bayeslin.tuning.lambda_grid import scale_power


def effective_penalty(info: ModelInfo, extras: Mapping[str, Any]) -> str:
    """Say what each stated strength is at a scale of 1, or nothing if no scale is estimated."""
    if not isinstance(info, LinearInfo) or not (power := scale_power(info.likelihood)):
        return ""
    scale = next((extra.name for extra in info.likelihood.extras if extra.is_scale), None)
    if scale is None:
        return ""
    factor, columns = extras[scale] ** power, {*info.encoder.terms, *info.encoder.groups}
    priors = {"": info.spec.prior}
    priors |= {f" on {name}": on for name, on in info.spec.prior_on.items() if name in columns}
    products = [
        f"{name}·{scale}{'²' * (power == 2)} = {value * factor:.4g}{where}"
        for where, prior in priors.items()
        for name, value in _strengths(prior).items()
        if value
    ]
    if not products:
        return ""
    return (
        f"The MAP estimates {scale} at {extras[scale]:.4g}, so the effective penalty is "
        f"{', '.join(products)}. For the textbook's penalty, fix {scale}=1 in the likelihood."
    )


def _strengths(prior: Prior) -> dict[str, float | None]:
    """Return the numbers that multiply a penalty. Gauss-Gamma's is effective as it stands."""
    if isinstance(prior, ElasticNet):
        return {"l1": prior.l1, "l2": prior.l2}
    if isinstance(prior, L0):
        return {"lam": prior.lam}
    return {"lam": prior.strength} if isinstance(prior, Shrinkage) else {}
