"""A likelihood from a PyMC distribution, against `pm.sample` on the same model.

Both make 4 x 1,000 draws, and neither is charged for compiling.
"""

import numpy as np

import bayeslin as bl
from tests.benchmarks.harness import Row, timed
from tests.benchmarks.posteriors import smallest_ess


def gumbel(work):
    import pymc as pm

    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = X @ rng.normal(size=10) + rng.gumbel(size=1000)
    likelihood = bl.likelihoods.Custom(
        lambda eta, scale: pm.Gumbel.dist(mu=eta, beta=scale), extras={"scale": "positive"}
    )
    seconds, posterior = timed(
        lambda: bl.Model.from_arrays(X, y, likelihood=likelihood).sample(seed=1)
    )
    with pm.Model():
        coef, scale = pm.Normal("coef", 0, 30, shape=11), pm.HalfNormal("scale", 8)
        pm.Gumbel("y", coef[0] + X @ coef[1:], scale, observed=y)
        drawn = pm.sample(chains=4, nuts_sampler="pymc", random_seed=1, progressbar=False)
    theirs = np.dstack([drawn["posterior"]["coef"], drawn["posterior"]["scale"]])
    rates = {"pm.sample": smallest_ess(theirs) / drawn["posterior"].attrs["sampling_time"]}
    ours = smallest_ess(posterior._draws.reported) / seconds
    return Row(work, ours, rates, "ESS/s", 20, posterior.engine)


def cases():
    yield "Custom Gumbel, 1,000 × 10", gumbel
