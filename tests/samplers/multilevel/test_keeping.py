"""Memory holds the draws and a fixed block, and summaries of any effects that would not fit."""

import tracemalloc

import numpy as np
import pytest

import bayeslin as bl
from bayeslin import limits
from bayeslin.samplers import keeping


def model(levels=150):
    rng = np.random.default_rng(0)
    g, x = np.arange(4 * levels) % levels, rng.normal(size=4 * levels)
    data = {"g": g, "x": x, "y": x + rng.normal(size=levels)[g] + rng.normal(size=len(g))}
    return bl.Model("y ~ x + (1 | g)", data)


@pytest.fixture(scope="module", params=["metropolis", "hmc"])
def both(request):
    """One run twice: whole, and with room for a quarter of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keeping, "_PIECE_NUMBERS", 100_000)
        whole = model().sample(seed=1, engine=request.param)
        patch.setattr(limits, "available_memory", lambda: 4_500_000)
        return whole, model().sample(seed=1, engine=request.param)


def test_the_summaries_are_those_of_all_the_draws(both):
    whole, summarised = (each.groups["g"].to_frame() for each in both)
    # The sums take in the 32 draws that HMC's short chains make beyond the 4,000.
    for column in ("mean", "sd"):
        assert np.abs((summarised[column] - whole[column]) / whole["sd"]).max() < 0.01
    assert summarised["r_hat"].max() < 1.01
    assert summarised["ess"].median() == pytest.approx(min(whole["ess"].median(), 4000), rel=0.2)
    assert np.abs((summarised["upper"] - whole["upper"]) / whole["sd"]).mean() < 0.1


def test_the_other_parameters_keep_every_draw_and_the_fit_says_so(both):
    whole, summarised = both
    columns = ["lower", "upper", "r_hat", "ess"]
    assert summarised.to_frame()[columns].equals(whole.to_frame()[columns])
    drawn = summarised.idata["posterior"]
    assert "effects_g" not in drawn
    assert np.array_equal(drawn["sd_g"], whole.idata["posterior"]["sd_g"])
    assert 250 <= summarised.to_arviz()["posterior"]["effects_g"].sizes["draw"] <= 256
    assert "their means and sds are kept" in summarised.diagnostics


def test_a_summarised_posterior_predicts_and_survives_saving(both, tmp_path):
    (whole, summarised), new = both, {"g": [3, 4], "x": [0.0, 1.0]}
    summarised.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert loaded.to_frame().equals(summarised.to_frame())
    assert loaded.diagnostics == summarised.diagnostics
    assert np.array_equal(loaded.idata["posterior"]["coef"], whole.idata["posterior"]["coef"])
    assert loaded.predict(new).to_numpy() == pytest.approx(whole.predict(new).to_numpy(), abs=0.15)


def test_running_sums_catch_an_effect_that_mixes_badly():
    rng, population = np.random.default_rng(0), np.array([0])

    def advance(count, thin):
        drawn = rng.normal(size=(4, count, 3))
        drawn[..., 2] = drawn[..., 2].cumsum(axis=1)
        return {"reported": drawn}

    kept = keeping.Summarised(advance, 4, (4, 1000), keeping.Keeping(3, 5, population))
    kept.fill(1)
    mixing = kept.mixing()
    assert not mixing.passed
    assert (mixing.ess_bulk > 3000).tolist() == (mixing.r_hat < 1.01).tolist() == [1, 1, 0]


def test_sampling_holds_little_but_the_draws(monkeypatch):
    monkeypatch.setattr(keeping, "_PIECE_NUMBERS", 200_000)
    many = model(1500)
    tracemalloc.start()
    posterior = many.sample(seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * posterior._draws.reported.nbytes


def test_too_many_effects_for_any_draws_are_refused(monkeypatch):
    many = model(4000)
    monkeypatch.setattr(limits, "available_memory", lambda: 20_000_000)
    with pytest.raises(bl.BayeslinError, match="draws of 4,000 group effects"):
        many.sample(seed=1)


def test_pymc_cannot_summarise_so_it_refuses_effects_that_would_not_fit(monkeypatch):
    many = model(1000)
    monkeypatch.setattr(limits, "available_memory", lambda: 50_000_000)
    with pytest.raises(bl.BayeslinError, match="PyMC's draws of 1,000 group effects"):
        many.sample(engine="pymc")
