"""Draws at the true parameters must look like the data, as the study recorded it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.wrappers.recording import Recorder

ROWS = 4000


def replicated(spec, data):
    likelihood = bl.likelihoods.Likelihood.parse(spec)
    y = Observed(likelihood.observe(data.y, {k: data[at] for k, at in likelihood.roles.items()}))
    rng, eta = np.random.default_rng(1), np.zeros((10, len(y)))
    return y["y"], Recorder(likelihood, y).simulate(rng, eta, y, likelihood.fixed)


@pytest.mark.parametrize("late", [False, True])
def test_times_are_censored_as_the_data_were(late):
    rng = np.random.default_rng(0)
    entry = late * rng.random(ROWS)
    time, end = entry + rng.exponential(size=ROWS), np.minimum(entry + rng.exponential(1, ROWS), 2)
    data = pd.DataFrame({"y": np.minimum(time, end), "event": time < end, "entry": entry})
    spec = {"name": "exponential", "event": "event"} | ({"entry": "entry"} if late else {})
    seen, drawn = replicated(spec, data)
    assert drawn.max() == 2
    assert (drawn > entry).all()
    assert stats.ks_2samp(seen, drawn.ravel()).statistic < 0.02


@pytest.mark.parametrize("kind", ["brackets", "visits", "top-coded", "limits"])
def test_draws_are_rounded_as_the_data_were(kind):
    rng = np.random.default_rng(0)
    latent, phase = rng.normal(size=(2, ROWS))
    edges = np.array([-9, -1, -0.5, 1, np.inf])
    at, visit = np.searchsorted(edges, latent), phase + np.floor(latent - phase)
    y, end = {
        "brackets": (edges[at - 1], edges[at]),
        "visits": (visit, visit + 1),
        "top-coded": (np.minimum(latent, 1), np.where(latent > 1, np.inf, latent)),
        "limits": (np.floor(latent), np.ceil(latent)),
    }[kind]
    spec = {"name": "gaussian", "sigma": 1, "interval_end": "end"}
    spec |= {"censor_below": -1, "censor_above": 1} if kind == "limits" else {}
    seen, drawn = replicated(spec, pd.DataFrame({"y": y, "end": end}))
    assert stats.ks_2samp(seen, drawn.ravel()).statistic < 0.025
    if kind in ("brackets", "limits"):
        assert set(drawn.ravel()) == set(seen)
