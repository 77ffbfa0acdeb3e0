"""Predictions averaged over models."""

import numpy as np
import pytest
from families import simulate
from scipy import special, stats

import bayeslin as bl


@pytest.mark.parametrize("name", ["mean", "pred"])
def test_least_squares_intervals_are_those_of_a_mixture_of_students(name):
    data = simulate("gaussian", 15, seed=2)[0]
    fits = {terms: bl.Model(f"y ~ {terms}", data).mle() for terms in ("x0", "x0 + x1")}
    compared = bl.compare(fits)
    shares, table, below = compared.weights(), compared.predict(data, level=0.9), 0
    assert shares.min() > 0.1
    for terms, fit in fits.items():
        own = fit.predict(data, 0.9)
        scale = (own[f"{name}_upper"] - own["mean"]) / stats.t.ppf(0.95, fit._wald.df)
        ends = table[[f"{name}_lower", f"{name}_upper"]].to_numpy().T
        below += shares[terms] * stats.t.cdf(ends, fit._wald.df, own["mean"], scale)
    assert below == pytest.approx(np.repeat([[0.05], [0.95]], 15, axis=1), abs=1e-3)


def test_a_posteriors_interval_is_that_of_the_pooled_draws():
    data = simulate("bernoulli", 40)[0]
    fits = {
        name: bl.Model(f"y ~ {name}", data, likelihood="bernoulli").sample(seed=1)
        for name in ("x0", "x1")
    }
    compared, below = bl.compare(fits), 0
    shares, table = compared.weights("evidence"), compared.predict(data, "evidence")
    assert shares.min() > 0.1
    for name, fit in fits.items():
        draws = fit._draws.reported.reshape(-1, 2)
        chances = special.expit(draws[:, :1] + draws[:, 1:] * data[name].to_numpy())
        below += shares[name] * (chances < table["mean_upper"].to_numpy()).mean(axis=0)
    assert below == pytest.approx(0.975, abs=0.004)
    assert table["pred_lower"].isna().all()
    assert compared.predict(data, "evidence", None).equals(table[["mean"]])
