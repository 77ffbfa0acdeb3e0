"""Coin flips under a Beta prior, and updates of every generative model, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl

FLIPS = pd.DataFrame({"y": [1, 1, 0, 1, 1, 0, 1, 1, 0, 1]})  # Seven heads and three tails.
PRIOR = {"name": "beta", "a": 3, "b": 5}


def coin(flips=FLIPS, **settings):
    return bl.Counting("y ~ 1", flips, **{"prior": PRIOR} | settings)


def heads(fit):
    return fit.coef.iloc[0, -1]


def test_the_three_estimates_are_the_closed_forms():
    compared, exact = coin().compare(find_map=False, seed=1), stats.beta(10, 8)
    assert heads(compared.mle) == pytest.approx(7 / 10)
    assert compared.mle.se.loc["P", 1] == pytest.approx(np.sqrt(0.7 * 0.3 / 10))
    assert compared.mle.loglik == pytest.approx(7 * np.log(0.7) + 3 * np.log(0.3))
    assert heads(compared.map) == pytest.approx(9 / 16)
    posterior = compared.posterior
    assert [heads(posterior), posterior.sd.loc["P", 1]] == pytest.approx(
        [exact.mean(), exact.std()]
    )
    assert posterior.log_evidence == pytest.approx(special.betaln(10, 8) - special.betaln(3, 5))
    interval = posterior.to_frame().loc["P[1]", ["lower", "upper"]]
    assert interval.tolist() == pytest.approx(exact.interval(0.95), abs=0.015)
    assert "probability of 1, the event" in str(compared)


def test_each_estimate_predicts_the_next_flip():
    fits = coin().compare(find_map=False, seed=1).fits
    for fit, chance in zip(fits.values(), [7 / 10, 9 / 16, 10 / 18], strict=True):
        assert fit.predict_proba(FLIPS[:2])[1].tolist() == pytest.approx([chance] * 2)
        assert fit.predict(FLIPS[:1]).iloc[0, 0] == pytest.approx(chance)
        assert fit.classify(pd.DataFrame(index=[0])).tolist() == [1]


@pytest.mark.parametrize(
    ("flips", "settings"),
    [([1] * 3, {}), ([True] * 3, {}), (["H"] * 3, {"levels": ["T", "H"]})],
)
def test_a_run_of_heads_has_an_mle_of_one_and_a_map_below_it(flips, settings):
    model = coin({"y": flips}, prior="beta", **settings)
    assert [heads(model.mle()), heads(model.map())] == pytest.approx([1, 4 / 5])
    assert model.mle().se.isna().all(axis=None)
    assert heads(model.sample()) == pytest.approx(5 / 7)


def test_the_event_is_the_class_that_the_prior_is_on():
    named = FLIPS.y.map({1: "H", 0: "T"}).to_frame()
    assert coin(named, event="H").map().coef.loc["P", "H"] == pytest.approx(9 / 16)
    assert coin(named).map().coef.loc["P", "T"] == pytest.approx(5 / 16)
    with pytest.raises(bl.DataError, match="levels="):
        coin({"y": ["H", "H"]})


def test_a_die_keeps_the_faces_that_never_came_up():
    die = coin({"y": [1, 1, 2, 6]}, prior="dirichlet", levels=range(1, 7))
    assert die.map().coef.loc["P"].tolist() == pytest.approx(np.array([3, 2, 1, 1, 1, 2]) / 10)


def test_every_spelling_of_the_prior_is_one_prior():
    import pymc as pm

    greek = {"name": "beta", "alpha": 3, "beta": 5}
    for prior in (greek, bl.generative.Beta(3, 5), pm.Beta.dist(3, 5)):
        assert heads(coin(prior=prior).map()) == pytest.approx(9 / 16)
    with pytest.raises(bl.SpecError, match="'name': 'beta'"):
        coin(prior=stats.beta(3, 5))
    with pytest.raises(bl.SpecError, match="Counting"):
        bl.Model("y ~ 1", FLIPS, likelihood="bernoulli", prior=PRIOR)


def test_a_loaded_coin_is_whole_and_learns_from_one_flip_at_a_time(tmp_path):
    coin().map().save(tmp_path / "map.nc")
    assert bl.load(tmp_path / "map.nc").predict_proba(FLIPS[:1])[1][0] == pytest.approx(9 / 16)
    coin(FLIPS[:1]).sample(seed=1).save(tmp_path / "posterior.nc")
    posterior = bl.load(tmp_path / "posterior.nc")
    for at in range(1, 10):
        posterior = posterior.update(FLIPS[at : at + 1])
    assert posterior.closed_form["coin_concentration"].tolist() == [[8, 10]]
    assert posterior.log_evidence == pytest.approx(coin().sample().log_evidence)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        (bl.NaiveBayes, "vote ~ party + age + I(tv_news > 3)"),
        (bl.LDA, "vote ~ age + tv_news"),
        (bl.Counting, "vote ~ party"),
    ],
)
def test_an_update_is_the_posterior_of_all_the_rows(kind, formula):
    voters = bl.datasets.load("anes96")
    stated = bl.generative.NormalInverseWishart(mean=40, kappa=1, scale=10)
    prior = "dirichlet" if kind is bl.Counting else stated
    first = kind(formula, voters[:500], prior=prior).sample()
    updated = first.update(voters[500:501]).update(voters[501:])
    whole = kind(formula, voters, prior=prior).sample()
    np.testing.assert_allclose([updated.coef, updated.sd], [whole.coef, whole.sd])
    assert updated.log_evidence == pytest.approx(whole.log_evidence)
    assert updated._info.shares == pytest.approx(whole._info.shares)


def test_sampling_weights_are_not_updated():
    weighted = FLIPS.assign(w=2)
    with pytest.raises(bl.SpecError, match="sampling"):
        coin(weighted, weights="w", weight_type="sampling").sample().update(weighted)
    assert heads(coin(weighted, weights="w").sample().update(weighted)) == pytest.approx(31 / 48)


def test_a_coin_predicts_the_events_chance_and_a_flip_of_zero_or_one():
    tails = coin(1 - FLIPS)
    row = tails.sample(seed=1).predict(FLIPS[:1]).iloc[0]
    assert row.tolist() == pytest.approx(
        [1 / 3, *stats.beta.ppf([0.025, 0.975], 6, 12), 0, 1], 0.05
    )
    assert tails.mle().predict(FLIPS[:1]).notna().all(axis=None)
    assert coin(FLIPS[:2]).mle().predict(FLIPS[:1])["mean"].tolist() == [1]
