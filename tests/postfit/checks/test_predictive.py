import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from families import model_of, simulate
from scipy import stats

import bayeslin as bl
from bayeslin import limits

plt.switch_backend("agg")
OLD = az.__version__.startswith("0.")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_the_posterior_predictive_has_the_exact_interval():
    data = simulate("gaussian", 15)[0]
    fit = model_of("gaussian", data, prior="gauss-gamma").sample(5000, seed=1)
    expected = fit.predict(data)[["pred_lower", "pred_upper"]].to_numpy().T
    idata = fit.posterior_predictive(seed=2)
    new = fit.posterior_predictive(data.drop(columns="y"), seed=2)
    for drawn in (idata["posterior_predictive"]["y"], new["predictions"]["y"]):
        assert np.quantile(drawn, [0.025, 0.975], axis=(0, 1)) == pytest.approx(expected, abs=0.1)
    assert idata["observed_data"]["y"].to_numpy() == pytest.approx(data.y.to_numpy())
    assert "log_likelihood" not in idata


@pytest.mark.parametrize("family", ["binomial", "ordinal", "softmax", "weibull", "noisy-or"])
def test_other_families_simulate_their_predicted_mean(family):
    data = simulate(family, 60)[0]
    fit = model_of(family, data).sample(seed=1)
    drawn = fit.posterior_predictive(seed=1)["posterior_predictive"]["y"].to_numpy()
    if family == "weibull":  # The training rows' draws are censored, and new rows' are not.
        drawn = fit.posterior_predictive(data, seed=1)["predictions"]["y"].to_numpy()
    if fit._info.classes[2:]:
        assert (drawn == 1).mean() == pytest.approx(fit.predict_proba(data)[1].mean(), rel=0.02)
    else:
        assert drawn.mean() == pytest.approx(fit.predict(data, None)["mean"].mean(), rel=0.02)
    assert fit.prior_predictive(20, seed=1)["prior_predictive"]["y"].shape == (1, 20, 60)


def test_flat_priors_are_held_at_the_intercept_only_estimate():
    data = simulate("gaussian", 50)[0].assign(x0=lambda d: d.x0 + 100)
    model = bl.Model("y ~ x0", data, prior={"name": "laplace", "scale": 2})
    idata = model.prior_predictive(4000, seed=1)
    intercept, slope = idata["prior"]["coef"].to_numpy()[0].T
    assert stats.kstest(slope, stats.laplace(scale=2).cdf).pvalue > 0.001
    assert np.isnan(intercept).all()
    assert "sigma" not in idata["prior"]
    held = data.y.mean() + np.outer(slope, data.x0 - data.x0.mean())
    noise = idata["prior_predictive"]["y"].to_numpy()[0] - held
    assert stats.kstest(noise.ravel(), stats.norm(0, data.y.std(ddof=0)).cdf).pvalue > 0.001
    assert "'Intercept', 'sigma'" in idata["prior_predictive"].attrs["note"]


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        ({"name": "student", "nu": 1, "scale": 1e-4, "mean": 3}, stats.cauchy(3, 1e-4)),
        ({"name": "gaussian", "scale": 1e6}, stats.norm(0, 1e6)),
        ({"name": "elastic-net", "l1": 1e-9, "l2": 4}, stats.norm(0, 0.5)),
    ],
)
def test_prior_draws_have_the_priors_distribution(prior, truth):
    on_sigma = {"sigma": {"name": "gamma", "shape": 1e4, "rate": 50}}
    model = model_of("gaussian", simulate("gaussian", 5)[0], prior=prior, prior_on=on_sigma)
    drawn = model.prior_predictive(50_000, seed=1)["prior"]
    assert stats.kstest(drawn["coef"].to_numpy()[0, :, 1], truth.cdf).pvalue > 0.001
    assert (
        stats.kstest(drawn["sigma"].to_numpy()[0], stats.gamma(1e4, scale=0.02).cdf).pvalue > 0.001
    )


def test_the_horseshoe_is_drawn_through_its_local_scales():
    data, rng = simulate("gaussian", 20)[0], np.random.default_rng(0)
    model = model_of("gaussian", data, prior={"name": "horseshoe", "slab_scale": 2})
    drawn = model.prior_predictive(20_000, seed=1)["prior"]
    reach = drawn["prior_scale"].to_numpy()[0] * rng.standard_cauchy(20_000) / data.x0.std(ddof=0)
    expected = rng.normal(size=20_000) / np.sqrt(reach**-2 + 2.0**-2)
    assert stats.ks_2samp(drawn["coef"].to_numpy()[0, :, 1], expected).pvalue > 0.001


def test_a_prior_that_scales_with_sigma_is_drawn_jointly():
    prior = {"name": "gauss-gamma", "lam": 4, "shape": 3, "rate": 2}
    drawn = model_of("gaussian", prior=prior).prior_predictive(4000, seed=1)["prior"]
    sigma, slope = drawn["sigma"].to_numpy()[0], drawn["coef"].to_numpy()[0, :, 1]
    assert stats.kstest(sigma**-2, stats.gamma(3, scale=1 / 2).cdf).pvalue > 0.001
    assert stats.kstest(2 * slope / sigma, "norm").pvalue > 0.001


def test_draws_by_rows_that_would_not_fit_are_refused(monkeypatch):
    fit = model_of("gaussian", simulate("gaussian", 2000)[0], prior="gauss-gamma").sample(seed=1)
    monkeypatch.setattr(limits, "available_memory", lambda: 10**7)
    with pytest.raises(bl.BayeslinError, match="4,000 draws of 2,000 rows"):
        fit.to_arviz(log_likelihood=True)
    assert np.isfinite(fit.loo().elpd)


@pytest.mark.parametrize("family", ["gaussian", "softmax"])
def test_power_scaling_predicts_a_refit_under_a_stronger_prior(family):
    data = simulate(family, 40)[0]
    fit, weaker, stronger = (
        model_of(family, data, prior={"name": "gaussian", "lam": lam}).sample(4000, seed=1)
        for lam in (10, 10 / 1.2, 10 * 1.2)
    )
    table, doublings = fit.sensitivity().to_frame(), 2 * np.log2(1.2)
    shift = (stronger._vector - weaker._vector) / fit._spread / doublings
    assert table["shift"].to_numpy() == pytest.approx(shift, abs=0.07)
    assert table["driven_by"].filter(like="x0").iloc[0] == "prior"


def test_reweighted_means_are_those_of_the_refit_and_a_weak_prior_drives_nothing():
    def fit(lam):
        return model_of("gaussian", prior={"name": "gaussian", "lam": lam}).sample(seed=1)

    table = fit(10).sensitivity().to_frame()
    assert table["stronger"].to_numpy() == pytest.approx(fit(20)._vector, abs=0.005)
    assert table["weaker"].to_numpy() == pytest.approx(fit(5)._vector, abs=0.005)
    assert set(fit(0.01).sensitivity().to_frame()["driven_by"]) == {"data"}


@pytest.mark.parametrize(
    ("engine", "prior"),
    [("conjugate", "gaussian"), ("gibbs", "laplace")]
    + [(engine, "gaussian") for engine in ("metropolis", "hmc", "laplace", "pymc")],
)
def test_arviz_takes_every_engines_output(engine, prior):
    data = simulate("gaussian", 30)[0]
    # A normal approximation's draws would not match the exact LOO that a conjugate model gets.
    likelihood = "student" if engine == "laplace" else "gaussian"
    fit = bl.Model("y ~ x0", data, likelihood=likelihood, prior=prior).sample(
        500, 2, seed=1, engine=engine
    )
    idata = fit.to_arviz(log_likelihood=True, predictive=True, prior=True, seed=1)
    assert az.summary(idata, round_to=8)["mean"].to_numpy() == pytest.approx(fit._vector, abs=0.03)
    null = bl.Model("y ~ 1", data).sample(500, 2, seed=1).to_arviz(log_likelihood=True)
    table = az.compare({"null": null, "slope": idata}, **{} if OLD else {"round_to": "none"})
    assert table.index[0] == "slope"
    assert table["elpd_loo" if OLD else "elpd"].iloc[0] == pytest.approx(fit.loo().elpd, abs=0.6)
    predictive = az.plot_ppc if OLD else az.plot_ppc_dist
    few = {"num_pp_samples" if OLD else "num_samples": 3}
    for plot in (az.plot_trace, az.plot_rank, az.plot_forest, az.plot_pair):
        assert plot(idata) is not None
    for group in ("posterior", "prior"):
        assert predictive(idata, group=group if OLD else f"{group}_predictive", **few) is not None


def test_cross_validation_of_least_squares_by_single_rows_is_press():
    data = simulate("gaussian", 20)[0]
    X = np.c_[np.ones(20), data.x0, data.x1]
    hat = X @ np.linalg.pinv(X)
    press = np.mean(((data.y - hat @ data.y.to_numpy()) / (1 - hat.diagonal())) ** 2)
    compared = model_of("gaussian", data).compare(find_map=False, draws=200, seed=1)
    assert compared.cross_validate(20).to_frame().loc["MLE", "squared_error"] == pytest.approx(
        press
    )
    log_loss = compared.cross_validate(20, "log_loss").to_frame().loc["posterior", "log_loss"]
    assert log_loss == pytest.approx(-compared.posterior.loo().elpd / 20, abs=0.02)
    assert compared.score(data).to_dict() == {n: f.score(data) for n, f in compared.fits.items()}


@pytest.mark.parametrize("family", ["cox", "hinge", "ordinal", "binomial"])
def test_cross_validation_is_a_little_worse_than_the_training_loss(family):
    data = simulate(family)[0]
    compared = model_of(family, data).compare(find_map=False, draws=500, seed=1)
    loss = compared.cross_validate(2).to_frame().iloc[:, 0]
    assert loss.to_numpy() == pytest.approx(compared.score(data)[loss.index].to_numpy(), rel=0.3)


def test_the_estimators_meet_as_rows_grow():
    prior = {"name": "gaussian", "lam": 4}
    model = model_of("bernoulli", simulate("bernoulli", 2000)[0], prior=prior)
    curve = model.compare(find_map=False, seed=1).learning_curve([3, 30, 2000])
    table = curve.to_frame().query("parameter == 'x0'")
    gaps = table.groupby("rows")["estimate"].agg(np.ptp)
    assert gaps[2000] < gaps[30] / 10
    assert "No MLE on 3 rows" in repr(curve)
    assert curve.plot().get_ylabel() == "Coefficient of x0"


def test_plots_draw_their_numbers_and_keep_labels_as_text():
    data = simulate("bernoulli")[0].assign(g=lambda d: d.stratum.map({0: "$a", 1: "<b>", 2: "$_$"}))
    model = bl.Model("y ~ x0 * g", data, likelihood="bernoulli")
    compared, (_, ax) = model.compare(find_map=False, seed=1), plt.subplots()
    effect = compared.mle.effect("x0", by="g")
    assert effect.plot(ax) is ax
    drawn = np.concatenate([line.get_ydata() for line in ax.lines])
    assert drawn == pytest.approx(effect.to_frame()["estimate"].to_numpy())
    assert "<b>" not in effect._repr_html_()
    ranked = bl.compare({"$x^": compared.mle, "<b>": model.replace(formula="y ~ 1").mle()})
    assert "<b>" not in ranked._repr_html_()
    predictions = compared.plot_predictions("g")
    assert len(predictions.lines) == 3
    for each in (ax, predictions, ranked.plot(), compared.posterior.loo().plot()):
        each.figure.canvas.draw()


def test_the_log_prior_is_there_for_arvizs_power_scaling():
    fit = model_of("poisson", simulate("poisson", 30)[0], prior={"name": "gaussian", "lam": 50})
    idata = fit.sample(seed=1).to_arviz(log_likelihood=True, log_prior=True)
    expected = -25 * np.square(idata["posterior"]["coef"].to_numpy()[..., 1:]).sum(axis=-1)
    assert np.ptp(idata["log_prior"]["joint"].to_numpy() - expected) < 1e-9
    if not OLD:
        assert az.psense_summary(idata)["prior"].max() > 0.05
