"""Generative models against scikit-learn, SciPy's densities, the chain rule and PyMC."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn import naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bayeslin as bl
from bayeslin.generative import modes

rng = np.random.default_rng(0)
N = 90
Y = np.arange(N) % 3
NORMAL = rng.normal(size=(N, 3)) @ rng.normal(size=(3, 3)) + Y[:, None]
COUNTS = rng.poisson(0.5 + (np.arange(6) % 3 == Y[:, None]))
CODES = rng.binomial(3, 0.3 + 0.15 * Y[:, None], (N, 2))
WEIGHTS = rng.integers(0, 4, N)
FRAME = pd.DataFrame(
    {
        "y": np.array(["a", "b", "c"])[Y],
        "flag": COUNTS[:, 0] > 0,
        "colour": rng.choice(["red", "green", "blue"], N),
        "u": NORMAL[:, 0],
        "v": NORMAL[:, 1],
        "copies": WEIGHTS,
    }
)
NIW = {"name": "normal-inverse-wishart", "mean": 0.5, "kappa": 0.3, "nu": 5, "scale": 1.5}
PRIOR = [{"name": "beta", "a": 3, "b": 2}, {"name": "dirichlet", "alpha": 2.5}, NIW]
MODELS = {
    "naive": (bl.NaiveBayes, "y ~ flag + colour + u", {}),
    "words": (bl.NaiveBayes, "y ~ I(copies + 1) + I(2 * flag) + I(u > 1)", {"features": "counts"}),
    "lda": (bl.LDA, "y ~ u + v", {}),
    "counting": (bl.Counting, "y ~ flag + colour", {}),
}
every_model = pytest.mark.parametrize("name", MODELS)


def model_of(name, data=FRAME, **settings):
    cls, formula, options = MODELS[name]
    return cls(formula, data, **{"prior": PRIOR, **options, **settings})


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("X", "features", "peer"),
    [
        (COUNTS > 0, "auto", naive_bayes.BernoulliNB()),
        (sparse.csr_array(COUNTS > 0), "auto", naive_bayes.BernoulliNB()),
        (sparse.csc_matrix(COUNTS), "binary", naive_bayes.BernoulliNB()),
        (sparse.csr_array(COUNTS), "auto", naive_bayes.MultinomialNB()),
        (COUNTS / 3, "counts", naive_bayes.MultinomialNB()),
        (CODES, "categorical", naive_bayes.CategoricalNB()),
    ],
)
@pytest.mark.parametrize("y", [Y, Y % 2])
def test_the_default_map_is_scikit_learns_smoothing(X, features, peer, weights, y):
    fit = bl.NaiveBayes.from_arrays(X, y, features=features, weights=weights).map()
    assert_allclose(fit.predict_proba(X), peer.fit(X, y, weights).predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(
    ("cls", "peer"),
    [
        (bl.NaiveBayes, naive_bayes.GaussianNB(var_smoothing=0)),
        (bl.LDA, LinearDiscriminantAnalysis(solver="lsqr")),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_normal_mles_are_scikit_learns(cls, peer, classes):
    X, y = NORMAL[:-2], Y[:-2] % classes
    expected = peer.fit(X, y).predict_proba(X)
    assert_allclose(cls.from_arrays(X, y).mle().predict_proba(X), expected, atol=1e-10)
    assert_allclose(cls.from_arrays(X + 1e7, y).mle().predict_proba(X + 1e7), expected, atol=1e-6)


def test_lda_densities_are_scipys():
    fit = model_of("lda").map()
    means, (covariance, shares) = fit.coef.to_numpy().T, fit.extras.values()
    rows = stats.multivariate_normal(cov=covariance).logpdf(NORMAL[:, :2] - means[Y])
    prior = stats.invwishart(5, 1.5**2 * np.eye(2)).logpdf(covariance) + np.log(2)
    prior += stats.multivariate_normal([0.5, 0.5], covariance / 0.3).logpdf(means).sum()
    assert fit.loglik == pytest.approx(rows.sum() + np.log(shares[Y]).sum())
    assert fit.objective == pytest.approx(-fit.loglik - prior)


def test_naive_bayes_densities_are_scipys():
    fit = bl.NaiveBayes("y ~ flag + u", FRAME, prior=PRIOR).map()
    (p, mean), variance = fit.coef.to_numpy(), fit.extras["variance"][0]
    rows = stats.bernoulli(p[Y]).logpmf(FRAME.flag) + np.log(fit.extras["shares"][Y])
    rows += stats.norm(mean[Y], variance[Y] ** 0.5).logpdf(FRAME.u)
    prior = stats.beta(3, 2).logpdf(p) + stats.invgamma(2.5, scale=1.5**2 / 2).logpdf(variance)
    prior += stats.norm(0.5, (variance / 0.3) ** 0.5).logpdf(mean)
    assert fit.loglik == pytest.approx(rows.sum())
    assert fit.objective == pytest.approx(-rows.sum() - prior.sum() - np.log(2))


def test_standard_errors_are_the_textbooks():
    fit = bl.NaiveBayes("y ~ flag + u", FRAME).mle()
    p, variance, se = fit.coef.loc["flag"], fit.extras["variance"][0], fit.to_frame()["se"]
    assert_allclose(fit.se, np.sqrt([p * (1 - p) / 30, variance / 30]))
    assert_allclose(se.filter(like="variance"), variance * np.sqrt(2 / 30))
    lda = model_of("lda").mle()
    (a, b), (_, c) = lda.extras["covariance"]
    assert lda.to_frame()["se"]["covariance[u, v]"] == pytest.approx(np.sqrt((a * c + b * b) / N))


def test_evidence_by_hand():
    data = {"x": [1, 1, 0, 0], "y": [0, 0, 0, 1]}
    expected = special.betaln(4, 2) + special.betaln(3, 2) + special.betaln(1, 2)
    evidence = bl.NaiveBayes("y ~ x", data, prior="uniform").sample().log_evidence
    assert evidence == pytest.approx(expected)


@every_model
def test_the_predictive_is_a_ratio_of_evidences(name):
    new = FRAME.head(1)
    joint = [
        model_of(name, pd.concat([FRAME, new.assign(y=label)])).sample().log_evidence
        for label in "abc"
    ]
    assert_allclose(model_of(name).sample().predict_proba(new).iloc[0], special.softmax(joint))


@every_model
def test_draws_have_the_exact_moments(name):
    posterior = model_of(name).sample(10_000, seed=1)
    draws = posterior._draws.reported.reshape(40_000, -1)
    assert_allclose((draws.mean(axis=0) - posterior._vector) / posterior._spread, 0, atol=0.025)
    assert_allclose(draws.std(axis=0), posterior._spread, rtol=0.025)
    assert_allclose(model_of(name).sample(10_000, seed=1)._draws.reported[0], draws[:10_000])


@every_model
def test_a_weight_is_a_count_of_copies(name):
    weighted = model_of(name, weights="copies", prior=None)
    copied = model_of(name, FRAME.loc[FRAME.index.repeat(WEIGHTS)], prior=None)
    assert_allclose(weighted.map().to_frame(), copied.map().to_frame())
    assert weighted.sample().log_evidence == pytest.approx(copied.sample().log_evidence)


@every_model
def test_the_map_under_the_uniform_prior_is_the_mle(name):
    model = model_of(name, prior="uniform")
    assert_allclose(model.map()._vector, model.mle()._vector)


@pytest.mark.parametrize("cls", [bl.NaiveBayes, bl.LDA])
def test_the_default_prior_is_weak_and_ignores_units(cls):
    units = NORMAL * [1e-6, 1, 1e8] + [0, 1e4, 0]
    chances = [cls.from_arrays(X, Y).sample().predict_proba(X) for X in (NORMAL, units)]
    assert_allclose(*chances, atol=1e-9)
    apart = cls.from_arrays(NORMAL + 1e5 * Y[:, None], Y)
    assert_allclose(apart.sample().sd, apart.mle().se, rtol=0.1)


@every_model
@pytest.mark.parametrize("verb", ["map", "sample"])
def test_fits_predict_print_and_come_back_from_a_file(name, verb, tmp_path):
    model = model_of(name)
    fit = model.map() if verb == "map" else model.sample(50, seed=0).thinned(20)
    chances, table = fit.predict_proba(FRAME), fit.predict(FRAME)
    assert_allclose(table["mean"], chances.max(axis=1))
    assert ((table.mean_lower < table["mean"]) & (table["mean"] < table.mean_upper)).all()
    assert (fit.classify(FRAME) == chances.idxmax(axis=1)).all()
    assert fit.score(FRAME) == pytest.approx(-np.log(chances.to_numpy()[range(N), Y]).mean())
    assert model.title in str(model)
    assert model.title in fit._repr_html_()
    fit.save(tmp_path / "fit.nc")
    for copy in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.predict(FRAME), table)
        assert_allclose(copy.predict_proba(FRAME), chances)
        assert copy.score(FRAME) == pytest.approx(fit.score(FRAME))


def test_a_posteriors_effects_carry_its_uncertainty():
    model = model_of("lda", prior=None)
    drawn = model.sample(seed=0).marginal_effects(FRAME).to_frame()
    assert_allclose(drawn["sd"], model.mle().marginal_effects(FRAME).to_frame()["se"], rtol=0.25)


def test_class_shares_replace_the_training_shares():
    data = FRAME[(Y > 0) | (FRAME.index < 30)]
    fit = bl.NaiveBayes("y ~ flag + u", data).mle()
    balanced = bl.NaiveBayes("y ~ flag + u", data, weights="balanced").mle()
    assert_allclose(fit.predict_proba(data, class_shares=[1 / 3] * 3), balanced.predict_proba(data))


def test_an_impossible_row_is_explained():
    mail = {"cheap": [1, 1, 0, 0], "lactase": [0, 0, 1, 0], "label": ["spam"] * 2 + ["ham"] * 2}
    model, new = bl.NaiveBayes("label ~ .", mail), {"cheap": 1, "lactase": 1}
    with pytest.raises(bl.NoEstimateError, match="'ham'.*'cheap'.*'spam'.*'lactase'.*smoothing"):
        model.mle().predict_proba(new)
    assert model.mle().predict_proba({"cheap": 1, "lactase": 0}).loc[0, "spam"] == 1
    assert model.map().predict_proba(new).loc[0, "spam"] == pytest.approx(0.6)


def test_counting_counts_and_says_what_it_has_never_seen():
    fit = model_of("counting").mle()
    shares = pd.crosstab([FRAME.flag, FRAME.colour], FRAME.y, normalize="index")
    assert_allclose(fit.coef, shares)
    partial = model_of("counting", FRAME[~FRAME.flag | (FRAME.colour != "red")]).mle()
    with pytest.raises(bl.NoEstimateError, match=r"never seen \(flag=1, colour=red\)"):
        partial.classify(FRAME)


def test_estimates_that_do_not_exist():
    collinear = bl.LDA("y ~ u + I(2 * u) + v", FRAME)
    comparison = collinear.compare(find_map=False, draws=20)
    assert "collinear" in comparison.reasons["MLE"]
    assert "'v[" not in comparison.reasons["MLE"]
    assert set(comparison.fits) == {"MAP", "posterior"}
    assert "No MLE" in str(comparison)
    with pytest.raises(bl.NoEstimateError, match="improper"):
        bl.NaiveBayes("y ~ u", FRAME.head(7), prior="uniform").sample()
    with pytest.raises(bl.NoEstimateError, match="no MAP"):
        bl.NaiveBayes("y ~ I(y == 'a')", FRAME, prior={"name": "dirichlet", "alpha": 0.5}).map()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: model_of("naive", prior="betta"), bl.SpecError, "Did you mean 'beta'"),
        (lambda: model_of("naive", feature="counts"), bl.SpecError, "'features'"),
        (lambda: model_of("lda", prior=NIW | {"nu": 1}), bl.SpecError, "exceed 1"),
        (lambda: model_of("lda").sample(0), bl.SpecError, "draws"),
        (lambda: bl.LDA("y ~ colour", FRAME), bl.DataError, "categorical"),
        (lambda: bl.NaiveBayes("y ~ I(0 * u + 2)", FRAME), bl.DataError, "constant"),
        (lambda: bl.NaiveBayes("y ~ u", FRAME[Y == 0]), bl.DataError, "one class"),
        (lambda: bl.NaiveBayes("y ~ u", FRAME, features="counts"), bl.DataError, "negative"),
        (lambda: bl.LDA.from_arrays([1, np.nan], [0, 1]), bl.DataError, "missing"),
        (lambda: model_of("naive").map().classify(FRAME.assign(flag=2)), bl.DataError, "0 or 1"),
        (lambda: model_of("naive").map().classify(FRAME.assign(u=1e200)), bl.DataError, "so far"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_large_posterior_makes_no_draws():
    X = sparse.random_array((200, 100_000), density=1e-3, rng=0, format="csr")
    tracemalloc.start()
    posterior = bl.NaiveBayes.from_arrays(X, np.arange(200) % 20).sample()
    assert posterior.sd.shape == (100_000, 20)
    assert_allclose(posterior.predict_proba(X).sum(axis=1), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6


@every_model
def test_pymc_has_the_same_log_density(name):
    model = model_of(name)
    compiled, rng = model._graph(model._conjugates), np.random.default_rng(0)
    values = [tuple(at[0] for at in each.draw(rng, 1)) for each in model._conjugates]
    logp = compiled.model.compile_fn(compiled.model.logp(jacobian=False), mode="FAST_COMPILE")
    expected = -modes.fit_at(model._info, "MAP", model._conjugates, values).objective
    assert logp(compiled.unconstrained(values)) == pytest.approx(expected, rel=1e-10)
    assert model.to_pymc().named_vars_to_dims["coef"] == ("term", "class")


def test_find_map_reaches_the_mode():
    model = model_of("naive")
    assert_allclose(model.map(engine="pymc")._vector, model.map()._vector, atol=1e-5)


def test_nuts_draws_the_exact_posterior():
    model = model_of("lda", FRAME.head(24))
    nuts, exact = model.sample(seed=1, engine="pymc"), model.sample()
    assert_allclose((nuts._vector - exact._vector) / exact._spread, 0, atol=0.1)
    assert_allclose(nuts._spread, exact._spread, rtol=0.12)
