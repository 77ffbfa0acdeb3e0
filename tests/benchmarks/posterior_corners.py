"""Posteriors that are hard for their size: more columns than rows, many levels, few rows.

The measure is that of `posteriors`. NumPyro has the same priors, on standardised columns. Where it
is slow, it makes a quarter of the draws, and is charged a quarter of its compiling.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeslin as bl
from tests.benchmarks.harness import Row, timed
from tests.benchmarks.posterior_peers import by_numpyro
from tests.benchmarks.posteriors import HORSESHOE, simulated, smallest_ess, timed_once, warm


def frame(X, y, **others):
    columns = {f"x{at}": column for at, column in enumerate(X.T)}
    return pd.DataFrame({"y": y, **columns, "trials": 1, "event": 1, **others})


def outcomes(family, eta, rng):
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))


def wide(family, rows, columns):
    """Five columns matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    eta = X[:, :5] @ [1.5, -1.5, 1, -1, 0.5] / (3 if family == "poisson" else 1)
    return frame(X, outcomes(family, eta + 0.3, rng))


def skewed(family, rows, columns):
    """Lognormal, exponential, rare 0/1 and normal columns in turn, in units from 0.01 to 1,000."""
    rng = np.random.default_rng(0)
    kinds = rng.lognormal, rng.exponential, partial(rng.binomial, 1, 0.05), rng.normal
    X = np.array([kinds[at % 4](size=rows) for at in range(columns)]).T
    X += 0.3 * np.roll(X, 4, axis=1) * (np.arange(columns) % 4 != 2)
    slopes = rng.normal(0, 0.15 if family == "poisson" else 0.4, columns)
    eta = np.minimum((X - X.mean(axis=0)) / X.std(axis=0) @ slopes, 4)
    return frame(X * 10 ** rng.uniform(-2, 3, columns), outcomes(family, eta, rng))


def separated(rows, columns, classes):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    return frame(X, pd.qcut(X.sum(axis=1), classes, labels=False))


def many_levels(rows=3000, levels=300):
    rng = np.random.default_rng(0)
    X, level = rng.normal(size=(rows, 3)), rng.integers(levels, size=rows)
    times = rng.exponential(np.exp(-X @ [0.5, -0.3, 0.2] - rng.normal(0, 0.5, levels)[level]))
    censoring = rng.exponential(3, rows)
    event, level = 1 * (times < censoring), pd.Categorical(level)
    return frame(X, np.minimum(times, censoring), event=event, x_level=level)


def many_classes(rows=2000, columns=5, classes=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    eta = X @ rng.normal(0, 0.5, (columns, classes)) + rng.normal(0, 0.5, classes)
    return frame(X, np.argmax(eta + rng.gumbel(size=eta.shape), axis=1))


def sample(family, prior, data):
    likelihood = {"name": "cox", "event": "event"} if family == "cox" else family
    prior = HORSESHOE if prior == "horseshoe" else prior
    formula = "y ~ " + " + ".join(data.filter(regex="^x"))
    return bl.Model(formula, data, likelihood=likelihood, prior=prior).sample(seed=1)


def peer_rate(family, prior, data, shortened):
    warm(by_numpyro)
    # The sd of bayeslin's weak prior, on a standardised column.
    width = 5.0 if family in ("bernoulli", "softmax") else 2.5
    run = partial(timed_once, by_numpyro, family, prior, data, width=width)
    if not shortened:
        seconds, draws = run()
        return smallest_ess(draws) / seconds
    compiling, _ = run(draws=4, chains=2)
    seconds, draws = run(draws=500, chains=2)
    return smallest_ess(draws) / (seconds - 0.75 * min(compiling, seconds))


def against_numpyro(family, prior, make, target, work, shortened=False):
    data = make()
    seconds, posterior = timed(lambda: sample(family, prior, data), budget=0.5)
    rate = smallest_ess(posterior._draws.reported) / seconds
    note = posterior.engine + "; peer scaled from 2 × 500 draws" * shortened
    return Row(
        work,
        rate,
        {"NumPyro": peer_rate(family, prior, data, shortened)},
        "ESS/s",
        target,
        note,
        seconds,
    )


def alone(family, prior, make, work):
    data = make()
    seconds, posterior = timed(lambda: sample(family, prior, data), budget=0.5)
    missed = ", **missed**" * (seconds > 1)
    return Row(work, seconds, {}, note=f"{posterior.engine}; the target is 1 s{missed}")


def cases():
    def case(make, family, rows, columns, prior, target):
        label = f"{family}, {'skewed columns' if make is skewed else f'{prior} prior'}"
        data = partial(make, family, rows, columns)
        return f"{label}, {rows:,} × {columns:,}", partial(
            against_numpyro, family, prior, data, target
        )

    yield case(wide, "bernoulli", 80, 600, "gaussian", 10)
    for prior in ("laplace", "student", "horseshoe"):
        yield case(wide, "bernoulli", 80, 600, prior, 5)
    yield case(wide, "poisson", 40, 200, "gaussian", 10)
    yield case(wide, "poisson", 40, 200, "laplace", 5)
    for family, rows, columns in ("bernoulli", 30, 4), ("bernoulli", 50, 10), ("softmax", 50, 4):
        work = f"{family}, Jeffreys' prior, {rows} × {columns}"
        yield work, partial(alone, family, "jeffreys", partial(simulated, family, rows, columns))
    work = "bernoulli, Jeffreys' prior, separated, 40 × 3"
    yield work, partial(alone, "bernoulli", "jeffreys", partial(separated, 40, 3, classes=2))
    learnt = partial(alone, "ordinal", {"name": "gaussian", "lam": "learn"})
    yield "ordinal, learnt scale, 50 × 5", partial(learnt, partial(simulated, "ordinal", 50, 5))
    yield "ordinal, learnt scale, separated, 50 × 4", partial(learnt, partial(separated, 50, 4, 3))
    for work, family, make in (
        ("cox, a factor of 300 levels, 3,000 rows", "cox", many_levels),
        ("softmax, 30 classes, 2,000 × 5", "softmax", many_classes),
    ):
        yield work, partial(against_numpyro, family, "gaussian", make, 10, shortened=True)
    yield case(skewed, "poisson", 6000, 18, "gaussian", 50)
    yield case(skewed, "bernoulli", 1500, 12, "gaussian", 50)
