"""Simulation-based calibration: ``python -m tests.calibration [--replicates N] [--engines ...]``.

Draw parameters from the prior and a small data set from them. If a sampler is right, the rank of
each true value among its posterior draws is uniform (Talts and others, 2018). The priors here are
drawn with NumPy alone. Hinge losses generate no data, so they cannot be calibrated.
"""

# ruff: noqa: T201
import argparse
import sys
import zlib
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from scipy import stats

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import Likelihood
from bayeslin.likelihoods.classes import ManyClasses, TwoClasses

COLUMNS, WIDE_COLUMNS, SCALE = 2, 16, 0.7
ENGINES = "conjugate", "metropolis", "gibbs", "hmc", "wide"
EXTRA_SHAPE = 4
EXTRA_MEANS = {"dispersion": 0.5, "precision": 9.0, "shape": 2.0}
FAMILIES = [name for name in Likelihood.registry if "hinge" not in name]
NORMAL = {"name": "gaussian", "scale": SCALE}
GLOBAL_SCALE = {"prior_scale": {"name": "gaussian", "scale": SCALE}}


def _horseshoe(rng, X, scale):
    reach = scale * np.abs(rng.standard_cauchy(X.shape[1])) / X.std(axis=0)
    return rng.normal(size=X.shape[1]) * (reach**-2 + 1.5**-2) ** -0.5


# Each prior's spec, and its draw given the features and the learnt scale.
PRIORS = {
    "gaussian": (NORMAL, lambda rng, X, _: rng.normal(0, SCALE, X.shape[1])),
    "laplace": (
        {"name": "laplace", "scale": SCALE},
        lambda rng, X, _: rng.laplace(0, SCALE, X.shape[1]),
    ),
    "student": (
        {"name": "student", "scale": SCALE},
        lambda rng, X, _: SCALE * rng.standard_t(3, X.shape[1]),
    ),
    "learn": (
        {"name": "laplace", "lam": "learn"},
        lambda rng, X, scale: rng.laplace(0, scale, X.shape[1]),
    ),
    "horseshoe": ({"name": "horseshoe", "slab_scale": 1.5}, _horseshoe),
}


@dataclass(frozen=True)
class Case:
    engine: str
    family: str
    prior: str = "gaussian"
    rows: int = 15

    def __str__(self):
        return f"{self.engine}-{self.family}-{self.prior}-{self.rows}"


def cases(engines=ENGINES):
    every = [Case("conjugate", "gaussian"), *(Case("gibbs", "gaussian", name) for name in PRIORS)]
    every += [Case(engine, name) for engine in ("metropolis", "hmc", "pymc") for name in FAMILIES]
    every += [Case("metropolis", "bernoulli", name) for name in ("laplace", "student", "learn")]
    # On this many rows, Metropolis estimates the likelihood from a few of them.
    every += [Case("metropolis", name, rows=600) for name in ("bernoulli", "binomial", "poisson")]
    every += [Case("metropolis", name, rows=4000) for name in ("gamma", "ordinal", "student")]
    every += [Case("hmc", "bernoulli", name) for name in ("learn", "horseshoe")]
    every += [Case("wide", "bernoulli", name, rows=8) for name in PRIORS]
    every += [Case("wide", name, rows=8) for name in ("softmax", "ordinal", "cox", "student")]
    every += [Case("wide", "poisson", name, rows=8) for name in ("laplace", "learn")]
    return [case for case in every if case.engine in engines]


def draw_model(case, rng):
    """Return a model on data drawn from its own prior, and the true reported vector."""
    # Without ties or censoring, Cox's partial likelihood is the probability of the times' order.
    source = Likelihood.parse("exponential" if case.family == "cox" else _spec(case.family))
    classes = 2 if isinstance(source, TwoClasses) else 3
    if isinstance(source, TwoClasses | ManyClasses) or case.family == "ordinal":
        source = source.bind(pd.Series(range(classes)))
    spec, draw_slopes = PRIORS[case.prior]
    columns = WIDE_COLUMNS if case.engine == "wide" else COLUMNS
    X = rng.normal(size=(case.rows, columns)) * np.sqrt(COLUMNS / columns)
    scale = abs(rng.normal(0, SCALE))
    predictors = classes if source.predictor_shape else 1
    coef = np.array(
        [[rng.normal(0, SCALE), *draw_slopes(rng, X, scale)] for _ in range(predictors)]
    )
    has_intercept = source.has_intercept and case.family != "cox"
    coef[0, 0] *= has_intercept and predictors == 1
    if source.non_negative:
        X, coef = np.abs(X), np.abs(coef)

    extras, prior_on = {}, {"Intercept": NORMAL} if has_intercept else {}
    for extra in source.extras:
        if extra.support == "ordered":
            extras[extra.name] = np.sort(rng.normal(0, SCALE, extra.size))
            prior_on[extra.name] = NORMAL
        elif extra.support == "share":
            extras[extra.name] = extra.lowest + rng.random(1)
        else:
            rate = EXTRA_SHAPE / EXTRA_MEANS.get(extra.name, 1.0)
            extras[extra.name] = rng.gamma(EXTRA_SHAPE, 1 / rate, 1)
            prior_on[extra.name] = {"name": "gamma", "shape": EXTRA_SHAPE, "rate": rate}
    trials, eta = rng.integers(1, 5, case.rows), np.squeeze(coef @ np.c_[np.ones(case.rows), X].T)
    y = source.simulate(rng, eta, Observed({"trials": trials}), extras | source.fixed)
    # Selecting on the data alone leaves every posterior as it is.
    off_support = case.family == "beta" and not (np.abs(y - 0.5) < 0.5 - 1e-12).all()
    if off_support or len(np.unique(y)) < len(source.classes):
        return draw_model(case, rng)

    learns = case.prior in ("learn", "horseshoe")
    features = {f"x{at}": column for at, column in enumerate(X.T)}
    data = pd.DataFrame({"y": y, **features, "trials": trials, "event": 1})
    prior_on |= GLOBAL_SCALE if learns else {}
    model = bl.Model(
        "y ~ " + " + ".join(features),
        data,
        likelihood=_spec(case.family),
        prior=spec,
        prior_on=prior_on,
    )
    reported = coef[1:] - coef[0] if predictors > 1 else coef[:, 1 - has_intercept :]
    return model, np.concatenate([reported.ravel(), *extras.values(), [scale] * learns])


def _spec(family):
    roles = Likelihood.registry[family].role_fields
    return {"name": family} | {role: role for role in ("trials", "event") if role in roles}


def ranks(case, replicates):
    """Return each true value's rank in (0, 1), and how many fits failed their own checks."""
    rng, found, failed = np.random.default_rng(zlib.crc32(str(case).encode())), [], 0
    for _ in range(replicates):
        model, truth = draw_model(case, rng)
        try:
            posterior = model.sample(seed=rng, engine=case.engine)
        except bl.ConvergenceError as error:  # Leaving these out would bias the ranks.
            posterior, failed = error.posterior, failed + 1
        draws = posterior._draws.reported.reshape(-1, len(truth))
        found.append(((draws < truth).sum(axis=0) + rng.random()) / (len(draws) + 1))
    return np.array(found), failed


def p_value(ranks):
    """Test each column's ranks, and their distances from the middle, with Bonferroni's factor."""
    tested = np.c_[ranks, np.abs(2 * ranks - 1)]
    return min(1.0, stats.kstest(tested, "uniform").pvalue.min() * tested.shape[1])


def main():
    parser = argparse.ArgumentParser(description="Calibrate the samplers by simulation.")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--engines", nargs="+", default=ENGINES)
    args = parser.parse_args()
    print("| Engine | Likelihood | Prior | Rows | In 90% interval | p | Failed checks |")
    print("|---|---|---|--:|--:|--:|--:|")
    chosen, smallest = cases(args.engines), 1.0
    for case in chosen:
        found, failed = ranks(case, args.replicates)
        covered, p = np.mean(np.abs(found - 0.5) < 0.45), p_value(found)
        cells = [*astuple(case), f"{covered:.1%}", f"{p:.2g}", failed]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        smallest = min(smallest, p)
    sys.exit(int(smallest * len(chosen) < 0.01))


if __name__ == "__main__":
    main()
