"""Fits to responses as they are really measured: with limits, zeros, late entry and gaps."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from families import model_of, simulate
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin.data.design.rows import Observed

FEATURES = ["x0", "x1"]
COX = {"name": "cox", "event": "event"}


def fit_of(data, likelihood, formula="y ~ x0 + x1"):
    return bl.Model(formula, data, likelihood=likelihood).mle()


def test_times_that_differ_by_round_off_are_tied_in_strata_entries_and_curves():
    data = simulate("cox-entry")[0].eval("entry = floor(entry * 50) / 50").query("entry < y")
    origin = np.random.default_rng(0).integers(10, 900, len(data)) / 10
    noisy = data.assign(y=(data.y + origin) - origin, entry=(data.entry + origin) - origin)
    assert noisy.y.nunique() > data.y.nunique()
    fits = [model_of("cox-entry", each).mle() for each in (data, noisy)]
    assert_allclose(fits[0].coef, fits[1].coef, rtol=1e-10)
    assert_allclose(*(fit.predict_survival(data, np.unique(data.y)) for fit in fits), rtol=1e-9)


@pytest.mark.parametrize("change", ["y * 1e-12", "y * 50 + 1.7e9"])
def test_distinct_times_stay_distinct_in_any_units(change):
    data = simulate("cox")[0]
    assert_allclose(fit_of(data.eval(f"y = {change}"), COX).coef, fit_of(data, COX).coef)


@pytest.mark.parametrize("family", ["cox", "weibull", "exponential", "lognormal"])
def test_splitting_a_subject_into_spells_changes_nothing(family):
    data, likelihood = simulate(family)[0], {"name": family, "event": "event"}
    cut = data.y * np.random.default_rng(0).choice([0.25, 0.5, 0.9], len(data))
    spells = pd.concat([data.assign(start=0, y=cut, event=0), data.assign(start=cut)])
    whole, split = fit_of(data, likelihood), fit_of(spells, likelihood | {"entry": "start"})
    assert_allclose(
        [*split.coef, *split.se, split.loglik], [*whole.coef, *whole.se, whole.loglik], 1e-6
    )
    spells.iloc[7, spells.columns.get_loc("start")] = 99
    with pytest.raises(bl.DataError, match="'start'.*before.*rows 7"):
        fit_of(spells, likelihood | {"entry": "start"})


def test_coxs_loss_with_late_entry_is_exact_over_any_range_of_the_predictor():
    data, cox = simulate("cox-entry", 60)[0], bl.likelihoods.Cox("event", "breslow", entry="entry")
    y = Observed(cox.observe(data.y, {"event": data.event, "entry": data.entry}))
    at_risk = (y["entry"] < y["y"][:, None]) & (y["y"][:, None] <= y["y"])
    etas = np.outer([1, 100, 5000], np.random.default_rng(0).normal(size=60))
    totals = special.logsumexp(np.where(at_risk, etas[:, None], -np.inf), axis=-1)
    assert_allclose(cox.loss(etas, y, {}), (totals - etas) @ y["event"], rtol=1e-12)


def test_late_entry_decides_whether_coxs_estimate_exists():
    """The row of the largest x outlives three others, but it enters only after their events."""
    data = pd.DataFrame(
        {"y": [1, 2, 3, 5, 6, 7], "x": [4, 3, 2, 9, 1, 0], "start": [0, 0, 0, 4, 0, 0]}
    )
    assert np.isfinite(fit_of(data, "cox", "y ~ x").se["x"])
    with pytest.raises(bl.NoEstimateError, match="monotone"):
        fit_of(data, {"name": "cox", "entry": "start"}, "y ~ x")


def test_several_columns_of_strata_are_their_combinations():
    data = simulate("cox")[0].assign(site=lambda d: np.where(d.trials > 4, "a", "b"))
    data["both"] = data.site + data.stratum.astype(str)
    one, other = (fit_of(data, COX | {"strata": s}) for s in ("both", ["site", "stratum"]))
    assert_allclose(one.coef, other.coef)
    curves = other.predict_survival(data.astype({"stratum": float}), [0.5], level=0.9)
    assert_allclose(one.predict_survival(data, [0.5], level=0.9), curves)
    with pytest.raises(bl.DataError, match="site, stratum"):
        other.predict(data.assign(site="c"))


@pytest.mark.parametrize("family", ["ordinal", "softmax"])
def test_a_declared_class_with_no_rows_keeps_its_place(family, tmp_path):
    data, levels = simulate(family)[0], list("abcde")
    data["y"] = data.y.map(dict(enumerate("bde")))
    declared, seen = (
        bl.Model("y ~ x0 + x1", data, likelihood={"name": family, "levels": each})
        for each in (levels, list("bde"))
    )
    declared.mle().save(tmp_path / "fit.nc")
    pairs = [(bl.load(tmp_path / "fit.nc"), seen.mle()), (declared.map(), seen.map())]
    for ours, plain in [*pairs, (declared.sample(seed=0), seen.sample(seed=0))]:
        expected = plain.predict_proba(data).reindex(columns=levels, fill_value=0.0)
        assert_allclose(ours.predict_proba(data), expected, atol=0.01)
        assert "'a', 'c'" in str(ours)
    if family == "ordinal":
        chances = declared.mle().predict_proba(data)
        assert_allclose(declared.mle().predict(data)["mean"], chances @ np.arange(1, 6))


def test_softmax_stores_no_block_for_each_row():
    rng, classes, rows = np.random.default_rng(0), 100, 3000
    data = pd.DataFrame({"y": rng.integers(classes, size=rows), "x": rng.normal(size=rows)})
    tracemalloc.start()
    fit_of(data, "softmax", "y ~ x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * classes**2 * rows / 5


def test_a_tobit_predicts_the_latent_or_the_observed_response():
    data = simulate("tobit")[0]
    fit = model_of("tobit", data).mle()
    latent, observed = (fit.predict(data, response=r) for r in (None, "observed"))
    eta, sigma = sm.add_constant(data[FEATURES]).to_numpy() @ fit.coef, fit.extras["sigma"]
    assert_allclose(latent["mean"], eta)
    z = eta / sigma
    assert_allclose(observed["mean"], eta * stats.norm.cdf(z) + sigma * stats.norm.pdf(z))
    assert observed["pred_lower"].min() == 0 > latent["pred_lower"].min()
    assert "latent" in latent.attrs["mean"]
    assert "observed" in observed.attrs["mean"]
    slope = fit.marginal_effects(response="observed").to_frame().loc["x0"].iloc[0]
    assert_allclose(slope, fit.coef["x0"] * stats.norm.cdf(z).mean(), rtol=1e-5)


def test_the_default_prior_is_weak_however_much_is_censored():
    data = simulate("gaussian", 1000)[0]
    model = bl.Model("y ~ x0 + x1", data, likelihood={"name": "gaussian", "censor_below": 2.5})
    assert (data.y > 2.5).mean() < 0.05
    assert (np.abs(model.map().coef - model.mle().coef) < 0.05 * model.mle().se).all()


def test_a_hurdle_is_a_share_of_zeros_beside_a_truncated_fit():
    data = simulate("hurdle-poisson")[0]
    hurdle = fit_of(data, "hurdle-poisson")
    positive = data[data.y > 0]
    peer = sm.TruncatedLFPoisson(positive.y, sm.add_constant(positive[FEATURES]))
    theirs = peer.fit(method="newton", disp=0)
    assert_allclose([hurdle.coef, hurdle.se], [theirs.params, theirs.bse], rtol=1e-4)
    mu = np.exp(sm.add_constant(data[FEATURES]).to_numpy() @ hurdle.coef)
    assert_allclose(hurdle.predict(data)["mean"], (data.y > 0).mean() * mu / -np.expm1(-mu))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("likelihood", "family", "link"),
    [
        ({"name": "gaussian", "link": "log"}, "Gaussian", "Log"),
        ({"name": "gamma", "link": "inverse"}, "Gamma", "InversePower"),
        ({"name": "gamma", "link": "identity", "precision": "w"}, "Gamma", "Identity"),
        ({"name": "poisson", "link": "sqrt"}, "Poisson", "Sqrt"),
        ({"name": "inverse-gaussian"}, "InverseGaussian", "Log"),
        ({"name": "tweedie", "power": 1.5, "precision": "w"}, "Tweedie", "Log"),
    ],
)
def test_statsmodels_agrees_on_links_and_precisions(likelihood, family, link):
    data = bl.datasets.load("stackloss").assign(
        w=np.arange(21) % 3 + 1 if "precision" in likelihood else 1
    )
    power = {"var_power": 1.5} if family == "Tweedie" else {}
    noise = getattr(sm.families, family)(getattr(sm.families.links, link)(), **power)
    peer = sm.GLM(data.stack_loss, sm.add_constant(data.air_flow), noise, var_weights=data.w)
    fit = fit_of(data, likelihood, "stack_loss ~ air_flow")
    assert_allclose(fit.coef, peer.fit(tol=1e-14).params, rtol=1e-6)


@pytest.mark.parametrize(
    ("likelihood", "value"),
    [
        ({"name": "gaussian", "censor_above": 5}, 5),
        ({"name": "gamma", "censor_below": 1}, 0),
        ({"name": "poisson", "truncate_below": 0}, 1),
        ({"name": "gaussian", "link": "log"}, 0),
        ("hurdle-gamma", 0),
        ("tweedie", 0),
    ],
)
def test_a_level_that_lies_wholly_at_a_limit_is_named(likelihood, value):
    data = simulate("poisson")[0].eval("y = y + 1").assign(site=lambda d: 1 * (d.index < 9))
    data.loc[data.site == 1, "y"] = value
    with pytest.raises(bl.NoEstimateError, match="site"):
        fit_of(data, likelihood, "y ~ x0 + site")


@pytest.mark.parametrize(
    ("likelihood", "value"),
    [
        ({"name": "gamma", "truncate_above": 99}, 100),
        ({"name": "gaussian", "truncate_below": "floor"}, -5),
        ({"name": "gamma", "censor_below": 0}, 0),
        ({"name": "gamma", "interval_end": "end"}, 100),
        ("hurdle-lognormal", -1),
    ],
)
def test_a_response_outside_its_limits_is_named_with_its_row(likelihood, value):
    data = simulate("gamma")[0].assign(floor=-5, end=99)
    data.loc[17, "y"] = value
    with pytest.raises(bl.DataError, match="rows 17 hold"):
        fit_of(data, likelihood)


@pytest.mark.parametrize(
    ("likelihood", "words"),
    [
        ({"name": "gaussian", "censor_bellow": 0}, "Did you mean 'censor_below'"),
        ({"name": "gaussian", "censor_below": 2, "censor_above": 1}, "less than"),
        ({"name": "gaussian", "censor_below": True}, "finite number"),
        ({"name": "gaussian", "interval_end": 3}, "name a column"),
        ({"name": "laplace", "censor_below": 0}, "takes no 'censor_below'"),
        ({"name": "weibull", "event": "e", "truncate_below": 1}, "'entry'"),
        ({"name": "poisson", "link": "logit"}, "'sqrt'"),
        ({"name": "ordinal", "link": "log"}, "'logit'"),
    ],
)
def test_limits_and_links_that_make_no_sense(likelihood, words):
    with pytest.raises(bl.SpecError, match=words):
        bl.likelihoods.Likelihood.parse(likelihood)


def test_limits_may_be_arrays_and_infinite():
    data = simulate("gaussian")[0]
    limits = np.where(data.y < 0, 0, -np.inf)
    by_row = fit_of(data, bl.likelihoods.Gaussian(censor_below=limits))
    assert_allclose(by_row.coef, fit_of(data, {"name": "gaussian", "censor_below": 0}).coef)


@pytest.mark.parametrize(
    ("likelihood", "formula"),
    [
        ({"name": "poisson", "link": "identity"}, "y ~ x"),
        ({"name": "bernoulli", "link": "log"}, "I(y == 0) ~ x"),
    ],
)
def test_a_fit_that_runs_to_the_edge_of_its_link_is_named(likelihood, formula):
    data = pd.DataFrame({"x": np.arange(10), "y": [0, 0, 0, 0, 1, 0, 3, 5, 4, 8]})
    with pytest.raises(bl.NoEstimateError, match="link"):
        fit_of(data, likelihood, formula)


def test_tweedie_on_counts_names_its_power():
    with pytest.raises(bl.NoEstimateError, match="'power' nears 1"):
        fit_of(simulate("poisson")[0], "tweedie")


def test_a_bounded_link_starts_inside_its_range_without_an_intercept():
    data = simulate("poisson")[0]
    fit = fit_of(data, {"name": "poisson", "link": "identity"}, "y ~ 0 + C(stratum)")
    assert_allclose(fit.coef, data.groupby("stratum").y.mean())
