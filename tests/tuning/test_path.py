import numpy as np
import pytest
from families import FAMILIES, model_of, simulate
from matplotlib.figure import Figure
from sklearn.linear_model import lasso_path

import bayeslin as bl
from bayeslin.likelihoods import Likelihood


@pytest.mark.parametrize("family", Likelihood.registry)
def test_the_path_starts_where_everything_is_just_zero_and_holds_the_maps(family):
    model, settings = (
        model_of(family, simulate(family, rows=80)[0], prior="laplace"),
        FAMILIES[family],
    )
    if family == "hurdle-negative-binomial":  # A free dispersion makes a lower minimum off zero.
        settings = settings | {"dispersion": 0.5}
        model = model.replace(likelihood=settings)
    path = model.path(n=4)
    slopes = path.coef.filter(like="x")
    assert not slopes.iloc[0].any()
    assert model.path(path.lams[0] * 0.95).coef.filter(like="x").to_numpy().any()

    likelihood, prior = settings | path.held, {"name": "laplace", "lam": path.lams[1]}
    fit = model.replace(likelihood=likelihood, prior=prior).map()
    np.testing.assert_allclose(path.coef.iloc[1], fit._vector[: fit.coef.size], atol=1e-6)


@pytest.mark.parametrize("columns", [6, 60])
def test_the_gaussian_path_is_the_textbook_lasso(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, columns))
    y = 1e3 * (X[:, 0] - X[:, 1] + rng.normal(size=40))
    path = bl.Model.from_arrays(X, y, prior="laplace", intercept=False).path(n=10)
    _, theirs, _ = lasso_path(X, y, alphas=path.lams / 40, tol=1e-13, max_iter=100_000)
    assert path.held == {"sigma": 1}
    np.testing.assert_allclose(path.coef, theirs.T, atol=1e-4)


@pytest.mark.parametrize(
    ("prior", "at_six"),
    [
        ("gaussian", {"name": "gaussian", "lam": 6}),
        ({"name": "elastic-net", "l1": 2, "l2": 1}, {"name": "elastic-net", "l1": 6, "l2": 3}),
        ({"name": "laplace", "lam": "cv"}, {"name": "laplace", "lam": 6}),
    ],
)
def test_given_lams_are_sorted_and_mean_what_the_prior_means(prior, at_six):
    path = model_of("poisson", prior=prior).path([1, 6])
    assert path.lams.tolist() == [6, 1]
    np.testing.assert_allclose(path.coef.loc[6], model_of("poisson", prior=at_six).map().coef)


def test_a_path_prints_and_plots_its_terms_as_text():
    data = simulate("gaussian")[0].rename(columns={"x0": "$a^$"})
    path = bl.Model("y ~ `$a^$` + x1", data, prior="laplace").path()
    assert "sigma is held at 1" in str(path)
    ax = path.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$a^\$", "x1"]


@pytest.mark.parametrize("asked", [{"lams": [1, 0]}, {"lams": "a"}, {"lams": []}, {"n": 0}])
def test_a_bad_grid_is_refused(asked):
    with pytest.raises(bl.SpecError, match="above 0"):
        model_of("gaussian").path(**asked)


def test_a_prior_without_lam_has_no_path():
    with pytest.raises(bl.SpecError, match="uniform prior has no path"):
        model_of("gaussian", prior="uniform").path()
