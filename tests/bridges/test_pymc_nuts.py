"""The core's samplers against NUTS on the compiled model, which shares no density with them."""

import families
import numpy as np
import pytest

SLAB = {"name": "horseshoe", "expected_nonzero": 1, "slab_scale": 1}


@pytest.mark.parametrize(
    ("family", "prior", "engines"),
    [("gamma", "laplace", ["metropolis", "hmc"]), ("gaussian", SLAB, ["gibbs", "hmc"])],
)
def test_nuts_agrees(family, prior, engines):
    model = families.model_of(family, families.simulate(family, 15)[0], prior=prior)
    nuts = model.sample(seed=1, engine="pymc")
    points = np.quantile(nuts._draws.reported, [0.1, 0.5, 0.9], axis=(0, 1))
    for engine in engines:
        draws = model.sample(2500, seed=1, engine=engine)._draws.reported
        below = (draws[:, :, None] < points).mean(axis=(0, 1))
        assert np.abs(below.T - [0.1, 0.5, 0.9]).max() < 0.045
    assert nuts.idata["sample_stats"]["diverging"].shape == (4, 1000)
