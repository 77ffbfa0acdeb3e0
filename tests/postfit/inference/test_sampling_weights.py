import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from families import FAMILIES, model_of, simulate
from scipy import sparse, special, stats

import bayeslin as bl


def weighted(family="gaussian", rows=200):
    return simulate(family, rows)[0].assign(w=np.random.default_rng(5).lognormal(0, 0.6, rows))


@pytest.mark.parametrize(
    ("weights", "stated", "kind"),
    [
        ("trials", "auto", "Frequency"),
        ("w", "auto", "Sampling"),
        ("balanced", "auto", "Sampling"),
        ("trials", "sampling", "Sampling"),
        ("w", "frequency", "Frequency"),
    ],
)
def test_the_summary_says_which_kind(weights, stated, kind):
    model = model_of("bernoulli", weighted("bernoulli"), weights=weights, weight_type=stated)
    assert f"{kind} weights" in str(model.mle())
    assert ("generalised" in str(model.sample(200, seed=0))) == (kind == "Sampling")
    assert bl.Spec.from_dict(model.spec.to_dict()) == model.spec


def test_an_unknown_kind_is_refused():
    with pytest.raises(bl.SpecError, match="sampling"):
        model_of("gaussian", weights="trials", weight_type="survey")


def test_the_sandwich_is_that_of_weighted_least_squares():
    data = weighted()
    X, root = sm.add_constant(data[["x0", "x1"]]), np.sqrt(data.w)
    peer, fit = (
        sm.OLS(data.y * root, X.mul(root, axis=0)),
        model_of("gaussian", data, weights="w").mle(),
    )
    np.testing.assert_allclose(fit.se, peer.fit(cov_type="HC3").bse)
    np.testing.assert_allclose(fit.robust("HC0").se, peer.fit(cov_type="HC0").bse)


@pytest.mark.parametrize("family", [name for name in FAMILIES if "hinge" not in name])
def test_the_scale_of_the_weights_changes_no_error(family):
    data = weighted(family, 300)
    one, other = (model_of(family, data, weights=data.w * c).mle() for c in (1e-3, 50))
    np.testing.assert_allclose(one.se, other.se, rtol=1e-4)
    assert one.aic == pytest.approx(other.aic, rel=1e-4)


@pytest.mark.parametrize(
    "family", ["gaussian", "softmax", "ordinal", "cox", "negative-binomial", "noisy-or", "quantile"]
)
def test_a_posterior_is_as_wide_as_the_sandwich(family):
    model = model_of(family, weighted(family, 600), weights="w")
    fit, posterior = model.mle(), model.sample(seed=0)
    np.testing.assert_allclose(posterior.sd, fit.se, rtol=0.3 if family == "quantile" else 0.1)
    assert (np.abs(posterior.coef - fit.coef) < 0.4 * fit.se).all(axis=None)


def test_predictions_and_posteriors_ignore_the_scale():
    data = weighted()
    one, other = (model_of("gaussian", data, weights=data.w * c) for c in (1e-3, 50))
    for verb in (bl.Model.mle, lambda model: model.sample(seed=0)):
        np.testing.assert_allclose(verb(one).predict(data), verb(other).predict(data), atol=1e-6)
    np.testing.assert_allclose(one.map().predict(data), other.map().predict(data), atol=0.03)


def test_both_kinds_minimise_one_objective():
    data, prior = weighted(), {"name": "gaussian", "lam": 300}
    one, other = (
        model_of("gaussian", data, weights=data.w / 3, weight_type=kind, prior=prior)
        for kind in ("frequency", "sampling")
    )
    np.testing.assert_allclose(one.map().coef, other.map().coef)
    assert one.mle().objective == pytest.approx(other.mle().objective)
    assert len(bl.compare({"mle": other.mle(), "map": other.map()}).to_frame()) == 2


def test_a_tuned_lam_is_for_the_weights_as_given():
    data, prior = weighted(), {"name": "gaussian", "lam": "cv"}
    one, other = (
        model_of("gaussian", data, weights=data.w * c, prior=prior).map() for c in (1, 50)
    )
    assert other.lam == pytest.approx(50 * one.lam, rel=1e-4)
    np.testing.assert_allclose(one.coef, other.coef, rtol=1e-4)


def test_what_only_the_prior_fixes_keeps_the_priors_width():
    data = weighted().assign(x2=lambda rows: rows.x1)
    model = model_of(
        "gaussian", data, weights=data.w / data.w.mean(), prior={"name": "gaussian", "scale": 3}
    )
    for spread in (model.sample(seed=0).sd, model.map().se):
        assert spread["x2"] == pytest.approx(3 / np.sqrt(2), rel=0.05)


def test_a_level_with_one_row_keeps_its_uncertainty():
    model = bl.Model("y ~ x0 + g", weighted().assign(g=["a"] * 199 + ["b"]), weights="w")
    assert min(model.mle().se.iloc[-1], model.sample(seed=0).sd.iloc[-1]) > 0.5


def test_sparse_and_partitioned_rows_give_the_same_errors():
    import dask.dataframe as dd

    data = weighted("poisson").assign(x0=lambda rows: rows.x0.clip(lower=0))
    expected = model_of("poisson", data, weights="w").mle().se
    X = sparse.csr_array(data[["x0", "x1"]].to_numpy())
    lazy = model_of("poisson", dd.from_pandas(data, npartitions=3), weights="w")
    for model in (lazy, bl.Model.from_arrays(X, data.y, likelihood="poisson", weights=data.w)):
        np.testing.assert_allclose(model.mle().se, expected, rtol=1e-5)


def test_pairs_take_sampling_weights():
    rng = np.random.default_rng(0)
    items, pairs = pd.DataFrame({"x": rng.normal(size=30)}), rng.integers(30, size=(300, 2))
    weights = rng.uniform(1, 9, 300)
    one, other = (bl.Model.from_pairs("~ x", items, pairs, weights=weights * c) for c in (1, 99))
    assert one.sample(seed=0).sd["x"] == pytest.approx(other.mle().se["x"], rel=0.06)


def test_what_needs_a_true_likelihood_is_refused():
    data = weighted()
    model = model_of("gaussian", data, weights="w")
    posterior = model.sample(seed=0)
    for ask in (
        lambda: model.mle().bic,
        lambda: posterior.log_evidence,
        lambda: posterior.update(data),
        lambda: model.replace(prior="l0").sample(),
        lambda: model.replace(prior={"name": "gaussian", "lam": "evidence"}).map(),
        lambda: bl.compare({"a": posterior, "b": posterior}).weights("evidence"),
        lambda: (
            model_of("gaussian", data, weights="trials").sample().update(data.assign(trials=data.w))
        ),
    ):
        with pytest.raises(bl.SpecError, match="weight_type='frequency'"):
            ask()


def test_loo_leaves_each_row_out_whole():
    data = weighted(rows=40).assign(w=lambda rows: rows.w / rows.w.mean())
    settings = {"weights": "w", "prior": "uniform"}
    loo = model_of("gaussian", data, **settings).sample(seed=0).loo()
    row = data.w.idxmax()
    rest = model_of("gaussian", data.drop(row), weight_type="frequency", **settings).sample(seed=0)
    expected = -rest.score(data.loc[[row]], metric="log_loss")
    assert loo.pointwise.loc[row, "elpd"] == pytest.approx(expected, abs=0.05)


def test_saved_and_pickled_fits_keep_their_kind(tmp_path):
    model = model_of("gaussian", weighted(), weights="w")
    for fit in (model.mle(), model.sample(seed=0)):
        fit.save(tmp_path / "fit.nc", data=True)
        for again in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
            assert str(again) == str(fit)
    assert bl.load(tmp_path / "fit.nc").loo().elpd == pytest.approx(fit.loo().elpd, abs=0.5)


def survey(rng):
    x = rng.normal(size=6000)
    y, chance = x + rng.normal(size=6000), rng.uniform(0.5, 1.5, 6000)
    chance *= 0.02 + 0.06 * special.expit(y)
    seen = rng.random(6000) < chance
    return bl.Model.from_arrays(x[seen, None], y[seen], weights=1 / chance[seen]), [0, 1]


def inverse_probability(rng):
    z = rng.normal(size=400)
    treated, chance = rng.random(400) < special.expit(z / 2), special.expit(z / 2)
    y, weights = treated + z / 3 + rng.normal(size=400), 1 / np.where(treated, chance, 1 - chance)
    return bl.Model.from_arrays(1.0 * treated[:, None], y, weights=weights), [0, 1]


def balanced(rng):
    y = rng.random(1000) < 0.06
    X = (rng.normal(size=1000) + y)[:, None]
    return bl.Model.from_arrays(X, y, likelihood="bernoulli", weights="balanced"), [-0.5, 1]


@pytest.mark.parametrize("study", [survey, inverse_probability, balanced])
def test_intervals_cover_the_truth(study):
    rng, hits = np.random.default_rng(0), []
    for model, truth in (study(rng) for _ in range(400)):
        fit = model.mle()
        hits.append(np.abs(fit.coef - truth) < 1.96 * fit.se)
    np.testing.assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.03)


def test_a_tail_quantiles_errors_follow_uneven_noise():
    rng, group = np.random.default_rng(0), np.arange(6000) % 2
    y, likelihood = rng.normal(size=6000) * (1 + 4 * group), {"name": "laplace", "quantile": 0.95}
    model = bl.Model.from_arrays(group[:, None], y, likelihood=likelihood)
    expected = np.sqrt(0.95 * 0.05 / 3000 * np.array([1, 26])) / stats.norm.pdf(1.645)
    posterior = model.sample(seed=0)
    np.testing.assert_allclose([posterior.sd, model.mle().robust().se], [expected] * 2, rtol=0.3)
    assert "generalised" in str(posterior)
