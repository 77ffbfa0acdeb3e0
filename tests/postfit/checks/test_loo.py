import arviz as az
import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from scipy import special, stats

import bayeslin as bl
from bayeslin.postfit.checks import pareto
from bayeslin.postfit.checks.along_lines import Lines

CONJUGATE = {
    "known sigma": {"likelihood": {"name": "gaussian", "sigma": 0.7}},
    "gauss-gamma": {"prior": {"name": "gauss-gamma", "lam": 0.5, "rate": 2, "mean": 0.2}},
    "flat": {"prior": "uniform"},
    "grid": {},
    "grid, proper": {"prior_on": {"sigma": {"name": "student", "scale": 1}}},
    "precision": {"likelihood": {"name": "gaussian", "precision": "precision"}, "offset": "event"},
}


def conjugate(case, data, formula="y ~ x0 + x1"):
    settings = {"prior": {"name": "gaussian", "lam": 2}, "weights": "w"} | CONJUGATE[case]
    return bl.Model(formula, data, weight_type="frequency", **settings).sample(draws=10, seed=0)


def by_evidence(case, data, row, **settings):
    """Log p(y_i | the rest) is the evidence with one copy of the row less that without."""
    rest = max(data.w[row] - 1, 0)
    fits = [
        conjugate(case, data.assign(w=data.w.mask(data.index == row, weight)), **settings)
        for weight in (rest + 1, rest)
    ]
    return fits[0].log_evidence - fits[1].log_evidence


@pytest.mark.parametrize("case", CONJUGATE)
@pytest.mark.parametrize("rows", [9, 500])
def test_conjugate_loo_is_a_ratio_of_evidences(case, rows):
    data = simulate("gaussian", rows)[0].assign(w=np.resize([1, 3, 0.4, 1.0], rows))
    data.loc[3, "y"] += 200  # Without this row, sigma lies far from its posterior.
    loo = conjugate(case, data).loo()
    expected = [by_evidence(case, data, row) for row in range(5)]
    assert loo.method == "exact"
    assert loo.pointwise["elpd"][:5].tolist() == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("case", ["gauss-gamma", "grid, proper"])
def test_exact_loo_with_more_columns_than_rows(case):
    data = simulate("gaussian", 12, 30)[0].assign(w=1.0)
    formula = "y ~ " + " + ".join(f"x{j}" for j in range(30))
    expected = [by_evidence(case, data, row, formula=formula) for row in range(3)]
    assert conjugate(case, data, formula).loo().pointwise["elpd"][:3].tolist() == pytest.approx(
        expected
    )


@pytest.mark.parametrize("formula", ["y ~ I(1e13 * x0) + x1", "y ~ x0 + x1 + I(x0 - x1)"])
def test_exact_loo_with_uneven_or_collinear_columns(formula):
    data = simulate("gaussian", 15)[0].assign(w=1.0)
    expected = [by_evidence("grid", data, row, formula=formula) for row in range(3)]
    elpd = conjugate("grid", data, formula).loo().pointwise["elpd"]
    assert elpd[:3].tolist() == pytest.approx(expected)


def test_a_row_that_alone_determines_a_flat_coefficient_is_named():
    data = simulate("gaussian", 20)[0].assign(g=["a"] * 19 + ["b"])
    with pytest.raises(bl.NoEstimateError, match="the row 19"):
        bl.Model("y ~ g", data, prior="uniform").sample(seed=0).loo()


@pytest.mark.parametrize("family", ["bernoulli", "student", "softmax", "weibull"])
def test_psis_agrees_with_arviz(family):
    fit = model_of(family, simulate(family, 60)[0]).sample(seed=1)
    theirs = az.loo(fit.to_arviz(log_likelihood=True), pointwise=True, reff=1.0)
    ours = fit.loo(refit=0)
    pointwise = theirs.loo_i if az.__version__.startswith("0.") else theirs.elpd_i
    assert ours.pointwise["elpd"].to_numpy() == pytest.approx(pointwise.to_numpy(), abs=2e-3)
    # The two differ in how long a tail they take, and in what they do with repeated draws.
    assert np.abs(ours.pointwise["pareto_k"] - theirs.pareto_k.to_numpy()).mean() < 0.02
    assert ours.se == pytest.approx(float(theirs.se), rel=0.02)


def test_a_bad_row_is_refitted_to_the_value_that_quadrature_gives():
    counts = pd.DataFrame({"y": [2, 3, 1, 2, 4, 2, 3, 20]})
    fit = bl.Model("y ~ 1", counts, likelihood="poisson").sample(seed=1)
    total, others = counts.y.sum() - counts.y, len(counts) - 1  # The rate is Gamma(total, others).
    exact = stats.nbinom.logpmf(counts.y, total, others / (others + 1))
    rough, loo = fit.loo(refit=0), fit.loo()
    assert rough.unreliable == [7]
    assert "UNRELIABLE" in repr(rough)
    assert not loo.unreliable
    assert loo.pointwise["refitted"].tolist() == [False] * 7 + [True]
    assert loo.pointwise["elpd"].to_numpy() == pytest.approx(exact, abs=0.1)


def rare_levels(likelihood, terms):
    """Return a model in which rows 0 to 2 each have a level of their own."""
    data = simulate(likelihood, 40)[0].assign(g=[*"abc", *np.resize([*"defghi"], 37)])
    data["y"] += data.g.map(dict(zip("abcdefghi", [6, 9, 12, 0, 15, 3, 8, 20, 5], strict=True)))
    return bl.Model(f"y ~ x0 + {terms}", data, likelihood=likelihood)


@pytest.mark.parametrize(("likelihood", "terms"), [("poisson", "g"), ("gaussian", "(1 | g)")])
def test_integrating_along_a_rows_predictor_gives_what_sampling_again_does(
    likelihood, terms, monkeypatch
):
    fit = rare_levels(likelihood, terms).sample(draws=2500, seed=1)
    problem, vectors = fit._problem, fit._distribution().draws
    with np.errstate(all="ignore"):
        found = Lines(problem, problem.rows, fit._info.layout, vectors).held_out(
            np.arange(1, 3), np.ones(2)
        )
    monkeypatch.setattr(Lines, "_usable", False)
    monkeypatch.setattr(pareto, "largest_good_k", lambda _: 0.5)
    again = fit.loo(refit=4).pointwise.iloc[1:3]
    assert again["refitted"].all()
    assert found == pytest.approx(again["elpd"].to_numpy(), abs=0.15)


def test_rows_that_every_draw_predicts_are_not_unreliable():
    x = np.linspace(-1, 1, 200)
    fit = bl.Model("y ~ x", {"x": x, "y": x > 0}, likelihood="bernoulli").sample(seed=1)
    rough = fit.loo(refit=0)
    assert rough.pointwise["pareto_k"].isna().any()
    assert all(abs(x[row]) < 0.2 for row in rough.unreliable)
    assert not fit.loo().unreliable


def test_weights_are_copies():
    data = simulate("poisson", 40)[0].assign(w=np.resize([1, 2, 3], 40))
    weighted = model_of("poisson", data, weights="w").sample(seed=1)
    copied = model_of("poisson", data.loc[data.index.repeat(data.w)]).sample(seed=1).loo()
    loo = weighted.loo()
    assert (loo.elpd, loo.se, loo.p) == pytest.approx((copied.elpd, copied.se, copied.p), abs=0.3)
    assert weighted.to_arviz(log_likelihood=True)["log_likelihood"]["y"].shape[-1] == data.w.sum()


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_the_pareto_shape_is_recovered(k):
    weights = np.sort(stats.genpareto.rvs(k, size=(40, 1000), random_state=0))
    assert pareto.smooth(weights).mean() == pytest.approx(k, abs=0.03)


def test_constant_weights_are_good_and_one_swamping_weight_is_bad():
    with np.errstate(all="ignore"):
        assert pareto.smoothed_weights(np.zeros(400))[1] == 0
        assert pareto.smoothed_weights(np.r_[np.zeros(399), 2000])[1] > 1


@pytest.mark.parametrize(("family", "reason"), [("hinge", "hinge"), ("cox", "partial likelihood")])
def test_losses_without_row_densities_are_refused(family, reason):
    with pytest.raises(bl.SpecError, match=reason):
        model_of(family).sample(seed=0).loo()


@pytest.fixture(scope="module")
def nested():
    data = simulate("gaussian", 80)[0]
    return data, {name: bl.Model(f"y ~ {name}", data) for name in ("x0", "x1", "x0 + x1")}


def test_posteriors_are_compared_by_loo_stacking_and_evidence(nested):
    data, models = nested
    fits = {name: models[name].sample(seed=1) for name in ("x0", "x1")}
    compared = bl.compare(fits)
    table = compared.to_frame()
    one, other = (fit.loo().pointwise["elpd"].to_numpy() for fit in fits.values())
    grid = np.linspace(0, 1, 10001)[:, None]
    best = grid[np.log(grid * np.exp(one) + (1 - grid) * np.exp(other)).sum(axis=1).argmax(), 0]
    assert compared.best == "x0"
    assert table.loc["x1", "elpd_diff"] == pytest.approx(np.sum(other - one))
    assert table.loc["x1", "diff_se"] == pytest.approx(np.sqrt(80 * np.var(other - one)))
    assert compared.weights()["x0"] == pytest.approx(best, abs=1e-4)
    assert table.loc["x1", "log_bf"] == pytest.approx(
        fits["x1"].log_evidence - fits["x0"].log_evidence
    )
    means = [fit.predict(data)["mean"].to_numpy() for fit in fits.values()]
    assert compared.predict(data)["mean"].to_numpy() == pytest.approx(
        best * means[0] + (1 - best) * means[1], abs=1e-3
    )


def test_bayes_factors_need_the_same_flat_priors(nested):
    fits = {
        name: model.replace(prior="uniform").sample(seed=1) for name, model in nested[1].items()
    }
    compared = bl.compare(fits)
    assert "log_bf" not in compared.to_frame()
    with pytest.raises(bl.SpecError, match="flat prior"):
        compared.weights("evidence")


def test_point_fits_are_compared_by_criteria_even_when_loaded(nested, tmp_path):
    fits = {name: model.mle() for name, model in nested[1].items()}
    fits["x0"].save(tmp_path / "fit.nc")
    compared = bl.compare(fits | {"x0": bl.load(tmp_path / "fit.nc")})
    bic = np.array([fit.bic for fit in fits.values()])
    assert compared.best == "x0 + x1"
    assert compared.weights("bic")[list(fits)].to_numpy() == pytest.approx(
        special.softmax(-bic / 2)
    )


@pytest.mark.parametrize(("rows", "l1"), [(60, 0), (60, 20), (8, 0)])
def test_a_shrunk_fit_is_charged_the_trace_of_its_hat_matrix(rows, l1, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, size=(rows, 12))
    prior = {"name": "elastic-net", "l1": l1, "l2": 90} if l1 else {"name": "gaussian", "lam": 90}
    y, noise = X[:, 0] + rng.normal(size=rows), {"name": "gaussian", "sigma": 1}
    fit = bl.Model.from_arrays(X, y, likelihood=noise, prior=prior).map()
    used = (X - X.mean(axis=0))[:, fit.coef.to_numpy()[1:] != 0]
    squares = np.linalg.svd(used, compute_uv=False) ** 2
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bl.load(tmp_path / "fit.nc")):
        assert each.effective_parameters == pytest.approx(1 + np.sum(squares / (squares + 90)))
        assert each.aic == pytest.approx(2 * each.effective_parameters - 2 * fit.loglik)


def test_a_weak_prior_on_every_class_leaves_the_count_of_the_contrasts():
    model = bl.Model("y ~ x0 + x1", simulate("softmax")[0], likelihood="softmax")
    assert 5.9 < model.map().effective_parameters < model.mle().effective_parameters == 6


def test_classes_are_matched_by_label_whichever_is_the_event():
    data = simulate("bernoulli")[0]
    flipped = bl.Model("y ~ x0", data, likelihood={"name": "bernoulli", "event": 0}).mle()
    fits = {"flipped": flipped, "plain": bl.Model("y ~ x0", data, likelihood="bernoulli").mle()}
    averaged = bl.compare(fits).predict_proba(data)
    assert averaged[1].to_numpy() == pytest.approx(flipped.predict_proba(data)[1].to_numpy())


def test_other_rows_responses_or_scales_are_refused(nested):
    data, models = nested
    fit = models["x0"].mle()
    for changes in [
        {"data": data[1:]},
        {"data": data[::-1]},
        {"formula": "I(2 * y) ~ x0"},
        {"weights": "trials"},
    ]:
        with pytest.raises(bl.DataError, match="differ in their rows"):
            bl.compare({"a": fit, "b": models["x0"].replace(**changes).mle()})
    with pytest.raises(bl.SpecError, match="mix posteriors"):
        bl.compare({"a": fit, "b": models["x0"].sample(seed=0)})
    counts = model_of("poisson")
    with pytest.raises(bl.SpecError, match="not on one scale"):
        bl.compare({"a": counts.mle(), "b": counts.replace(likelihood=FAMILIES["gaussian"]).mle()})


def test_the_fingerprint_and_loo_do_not_depend_on_partitions(nested):
    dd = pytest.importorskip("dask.dataframe")
    data, models = nested
    split = bl.Model("y ~ x0", dd.from_pandas(data, npartitions=3)).sample(seed=0)
    table = bl.compare({"split": split, "whole": models["x0"].sample(seed=0)}).to_frame()
    assert table["elpd_diff"].abs().max() < 1e-8


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_a_copied_column_does_not_change_a_lassos_aic(likelihood):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = rng.poisson(np.exp(X[:, :2].mean(axis=1)))
    settings = {"likelihood": likelihood, "prior": {"name": "laplace", "lam": 3}}
    plain, copied = (bl.Model.from_arrays(Z, y, **settings).map() for Z in (X, np.c_[X, X[:, 0]]))
    assert copied.aic == pytest.approx(plain.aic)
