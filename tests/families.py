"""One simulated data set for every family, found through the registry, for all the batteries."""

from dataclasses import fields

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import Likelihood
from bayeslin.likelihoods.classes import ManyClasses, TwoClasses

VARIANTS = {
    "gaussian-precision": {"name": "gaussian", "precision": "precision"},
    "quantile": {"name": "laplace", "quantile": 0.8},
    "student-nu": {"name": "student", "nu": "estimate"},
    **{
        link: {"name": "bernoulli", "link": link}
        for link in ("probit", "cloglog", "loglog", "cauchit", "gosset")
    },
    "binomial-cloglog": {"name": "binomial", "trials": "trials", "link": "cloglog"},
    "ordinal-cloglog": {"name": "ordinal", "link": "cloglog"},
    "cox-breslow": {"name": "cox", "event": "event", "ties": "breslow"},
    "cox-strata": {"name": "cox", "event": "event", "strata": "stratum"},
    "tobit": {"name": "gaussian", "censor_below": 0},
    "cox-entry": {"name": "cox", "event": "event", "entry": "entry", "strata": "stratum"},
    "weibull-entry": {"name": "weibull", "event": "event", "entry": "entry"},
    "multiclass-hinge-max": {"name": "multiclass-hinge", "rule": "max"},
}
FAMILIES = {
    name: {"name": name} | {role: role for role in ("trials", "event") if role in cls.role_fields}
    for name, cls in Likelihood.registry.items()
} | VARIANTS
TRUE_EXTRAS = {
    "sigma": 0.8,
    "scale": 0.8,
    "nu": 5.0,
    "dispersion": 0.5,
    "shape": 1.7,
    "precision": 9.0,
    "power": 1.5,
    "cutpoints": np.array([-0.6, 0.7]),
}
# These likelihoods level off, so that their posteriors are improper under flat priors.
NEED_PROPER_PRIORS = {
    "inverse-gaussian": {"Intercept": {"name": "gaussian", "scale": 3}},
    "hurdle-negative-binomial": {"dispersion": {"name": "gamma", "shape": 1, "rate": 1}},
}
# A family that cannot simulate borrows the response of its nearest relative that can.
STAND_INS = {"cox": "weibull", "hinge": "bernoulli", "multiclass-hinge": "softmax"}


def simulate(family, rows=200, columns=2, seed=0):
    """Return a frame with y, x0, x1, ... and every role's column, and the true parameters."""
    rng, name = np.random.default_rng(seed), FAMILIES[family]["name"]
    source = Likelihood.parse(STAND_INS.get(name, FAMILIES[family]))
    classes = 2 if isinstance(source, TwoClasses) else 3
    if "levels" in {field.name for field in fields(source)}:
        source = source.bind(pd.Series(range(classes)))

    X = rng.normal(size=(rows, columns))
    slopes = np.resize([0.8, -0.5, 0.3], columns) * min(1, np.sqrt(3 / columns))
    coef = np.r_[0.3 * source.has_intercept, slopes]
    if source.non_negative:
        X, coef = rng.exponential(size=X.shape) / columns, np.abs(coef)
    if isinstance(source, ManyClasses):
        coef = np.outer([0, 1, -0.7], coef)
    roles = {"trials": rng.integers(1, 9, rows), "precision": rng.uniform(0.5, 2, rows)}
    conditions = Observed({role: roles[role] for role in source.roles if role in roles})
    entry = np.maximum(np.random.default_rng(seed + 1).uniform(-0.3, 0.5, rows), 0)
    if "entry" in FAMILIES[family]:
        conditions = Observed({"entry": entry})
    extras = {extra.name: TRUE_EXTRAS.get(extra.name, 0.5) for extra in source.extras}
    y = source.simulate(rng, coef @ np.c_[np.ones(rows), X].T, conditions, extras | source.fixed)

    event = np.ones(rows, int)
    if "event" in source.role_fields:
        censoring = rng.exponential(3, rows) + conditions.columns.get("entry", 0)
        y, event = np.minimum(y, censoring), (y < censoring).astype(int)
        y = np.ceil(y * 50) / 50 if name == "cox" else y  # Ties.
    features = {f"x{j}": X[:, j] for j in range(columns)}
    others = {"event": event, "stratum": rng.integers(3, size=rows)}
    others |= {"entry": entry} if "entry" in FAMILIES[family] else {}
    return pd.DataFrame({"y": y, **features, **roles, **others}), {"coef": coef, **extras}


def model_of(family, data=None, **settings):
    """Return the family's model on all the x columns of `data`, by default its simulated data."""
    data = simulate(family)[0] if data is None else data
    formula = "y ~ " + " + ".join(name for name in data.columns if name.startswith("x"))
    return bl.Model(formula, data, likelihood=FAMILIES[family], **settings)
