"""Simulation-based calibration: true values drawn from the prior rank evenly among the draws.

The test is the quick form. Running this file gives the full one, at 200 replicates. It prints
each design, its parameters, the least p-value times their number, and the fits that failed.
"""

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeslin as bl

DESIGNS = {
    "Gaussian, slopes, 3 groups": ("gaussian", "(x | g)", 3, 8),
    "Gaussian, crossed": ("gaussian", "(1 | g) + (1 | h)", 8, 4),
    "Poisson, one row a group": ("poisson", "(1 | g)", 30, 1),
    "logistic, intercepts": ("bernoulli", "(1 | g)", 20, 5),
    "Poisson, crossed": ("poisson", "(1 | g) + (1 | h)", 8, 4),
    "logistic, slopes": ("bernoulli", "(x | g)", 10, 6),
}
UNIT = {"name": "gaussian", "scale": 1}


def ranks(design, seed):
    """Return the share of the draws below each true value, or None if the checks failed."""
    likelihood, terms, levels, each = DESIGNS[design]
    rng, n = np.random.default_rng([seed, list(DESIGNS).index(design)]), levels * each
    g, h, x = np.repeat(np.arange(levels), each), np.arange(n) % 4, rng.normal(size=n)
    coef, (sigma, *sd), corr = rng.normal(size=2), np.abs(rng.normal(size=3)), rng.uniform(-1, 1)
    b, other = rng.normal(size=(2, levels)), sd[1] * rng.normal(size=4)
    u = sd[0] * b[0], sd[1] * (corr * b[0] + np.sqrt(1 - corr**2) * b[1])
    eta = coef[0] + coef[1] * x + u[0][g] + ("x" in terms) * u[1][g] * x + ("h" in terms) * other[h]
    y = {
        "gaussian": eta + sigma * rng.normal(size=n),
        "poisson": rng.poisson(np.exp(eta)),
        "bernoulli": rng.random(n) < special.expit(eta),
    }[likelihood]
    truth = {"Intercept": coef[0], "x": coef[1], "sd_g[Intercept]": sd[0], "sigma": sigma}
    truth |= {"sd_g[x]": sd[1], "sd_h[Intercept]": sd[1], "corr_g[Intercept, x]": corr}
    truth["effects_g[0, Intercept]"] = u[0][0]
    named = [
        "Intercept",
        "sd_g",
        *["sd_h"] * ("h" in terms),
        *["sigma"] * (likelihood == "gaussian"),
    ]
    settings = {"likelihood": likelihood, "prior": UNIT, "prior_on": dict.fromkeys(named, UNIT)}
    model = bl.Model(f"y ~ x + {terms}", {"y": y, "x": x, "g": g, "h": h}, **settings)
    try:
        posterior = model.sample(seed=seed)
    except bl.ConvergenceError:
        return None
    draws = pd.DataFrame(posterior._pooled, columns=posterior._info.layout.labels)
    return {name: (draws[name] < at).mean() for name, at in truth.items() if name in draws}


def test_ranks_are_uniform_over_all_the_designs():
    found = [ranks(design, seed) for design in DESIGNS for seed in range(4)]
    assert None not in found
    assert stats.kstest([rank for each in found for rank in each.values()], "uniform").pvalue > 0.01


if __name__ == "__main__":
    for design in DESIGNS:
        found = [ranks(design, seed) for seed in range(200)]
        table = pd.DataFrame(filter(None, found))
        least = min(stats.kstest(table[name], "uniform").pvalue for name in table)
        row = [design, table.shape[1], f"{min(least * table.shape[1], 1):.2f}", found.count(None)]
        print("|", " | ".join(map(str, row)), "|", flush=True)  # noqa: T201
