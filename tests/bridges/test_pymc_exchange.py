"""Our draws drive the compiled model, on the fitted rows and on new ones, and PyMC's come back."""

import families
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayeslin as bl
from bayeslin.bridges.arviz_data import container

PLANT = bl.datasets.load("stackloss")
QUIET = {"progressbar": False}


@pytest.fixture(autouse=True)
def _interpret():
    """Only values matter here, so spare the compiler."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def small(family, rows=40):
    return families.simulate(family, rows)[0].assign(copies=np.arange(rows) % 3 + 1)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gaussian", {"prior": "gauss-gamma", "weights": "copies"}),
        ("gaussian", {"prior": "horseshoe", "offset": "precision"}),
        ("binomial-cloglog", {"prior": {"name": "laplace", "lam": "learn"}}),
        ("softmax", {"prior": "elastic-net"}),
        ("ordinal", {}),
        ("weibull", {}),
        ("hurdle-poisson", {}),
        ("beta", {"prior_on": {"x0": {"name": "gaussian", "scale": 1, "lower": 0, "upper": 3}}}),
    ],
)
def test_our_draws_drive_it(family, settings):
    data = small(family)
    model = families.model_of(family, data, **settings)
    posterior, compiled = model.sample(3, 1, seed=1), model.to_pymc()
    ours = posterior.to_arviz(log_likelihood=True)["log_likelihood"]["y"]
    theirs = pm.compute_log_likelihood(posterior.idata, model=compiled, **QUIET)
    np.testing.assert_allclose(theirs["log_likelihood"]["y"], ours, atol=1e-8)

    pm.set_data(**model.pymc_data(data.head(4).drop(columns="y")), model=compiled)
    drawn = pm.sample_posterior_predictive(
        posterior.idata, model=compiled, predictions=True, **QUIET
    )
    assert drawn["predictions"]["y"].shape == (1, 3, 4)


@pytest.mark.parametrize("prior", ["gaussian", "horseshoe"])
def test_new_rows_are_predicted_as_we_predict_them(prior):
    model = bl.Model("stack_loss ~ scale(air_flow) + log(water_temp)", PLANT, prior=prior)
    posterior, compiled, new = model.sample(100, seed=1), model.to_pymc(), PLANT.iloc[[0, 9, 17]]
    pm.set_data(**model.pymc_data(new), model=compiled)
    drawn = pm.sample_posterior_predictive(
        posterior.idata, model=compiled, predictions=True, random_seed=1, **QUIET
    )["predictions"]["stack_loss"]
    expected = posterior.predict(new)["mean"]
    np.testing.assert_allclose(drawn.mean(["chain", "draw"]), expected, atol=0.7)
    assert drawn.std(["chain", "draw"]).max() < 5


def test_new_rows_are_scored_with_their_own_trials_and_response():
    data = small("binomial-cloglog")
    model = families.model_of("binomial-cloglog", data)
    posterior, compiled = model.sample(3, 1, seed=1), model.to_pymc()
    pm.set_data(**model.pymc_data(data.tail(5)), model=compiled)
    theirs = pm.compute_log_likelihood(posterior.idata, model=compiled, **QUIET)
    ours = posterior.to_arviz(log_likelihood=True)["log_likelihood"]["y"][..., -5:]
    np.testing.assert_allclose(theirs["log_likelihood"]["y"], ours, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "extra"), [("gaussian", "sigma"), ("zero-inflated-poisson", "zero_share")]
)
def test_an_extra_with_a_formula(family, extra):
    data = small(family, 150).assign(x1=lambda data: data["x1"] + 20)
    model = bl.Model("y ~ x0", data, likelihood={"name": family, extra: "~ x1"})
    np.testing.assert_allclose(model.map(engine="pymc").estimate, model.map().estimate, atol=1e-3)
    posterior, compiled = model.sample(3, 1, seed=1), model.to_pymc()
    pm.set_data(**model.pymc_data(data.tail(5)), model=compiled)
    theirs = pm.compute_log_likelihood(posterior.idata, model=compiled, **QUIET)
    ours = posterior.to_arviz(log_likelihood=True)["log_likelihood"]["y"][..., -5:]
    np.testing.assert_allclose(theirs["log_likelihood"]["y"], ours)
    assert pm.draw(compiled["y"], random_seed=1).shape == (5,)


@pytest.mark.parametrize("new", [PLANT[::-1], PLANT[:3]])
def test_a_censored_density_refuses_other_rows(new):
    likelihood = {"name": "gaussian", "censor_above": 30}
    model = bl.Model("stack_loss ~ air_flow", PLANT, likelihood=likelihood)
    compiled = model.to_pymc()
    pm.set_data(**model.pymc_data(new), model=compiled)
    with pytest.raises(ValueError, match="built for the fitted rows"):
        compiled.compile_logp()(compiled.initial_point())


@pytest.mark.parametrize(
    "prior",
    [
        {"name": "student", "scale": 1, "lower": 0.2, "upper": 3},
        {"name": "pymc", "distribution": "LogNormal", "mu": 0, "sigma": 1},
    ],
)
def test_a_bounded_coefficient_stays_inside(prior):
    model = bl.Model("stack_loss ~ air_flow + water_temp", PLANT, prior_on={"air_flow": prior})
    assert pm.draw(model.to_pymc()["coef"], 100, random_seed=1)[:, 1].min() > prior.get("lower", 0)
    np.testing.assert_allclose(model.map(engine="pymc").estimate, model.map().estimate, rtol=1e-5)


def test_do_and_observe():
    compiled = bl.Model("stack_loss ~ air_flow", PLANT).to_pymc()
    fixed = pm.do(compiled, {"coef": np.array([-40.0, 1]), "sigma": np.float64(2)})
    expected = stats.norm.logpdf(PLANT["stack_loss"], PLANT["air_flow"] - 40, 2).sum()
    assert fixed.compile_logp()({}) == pytest.approx(expected)
    other = pm.observe(fixed, {"stack_loss": PLANT["air_flow"].to_numpy() - 40.0})
    assert other.compile_logp()({}) == pytest.approx(len(PLANT) * stats.norm.logpdf(0, 0, 2))


def test_the_density_of_coef_is_the_priors():
    on = {"Intercept": {"name": "gaussian", "scale": 30}}
    prior = {"name": "laplace", "scale": 2, "standardize": False}
    compiled = bl.Model("stack_loss ~ air_flow", PLANT, prior=prior, prior_on=on).to_pymc()
    expected = stats.norm.logpdf(-40, 0, 30) + stats.laplace.logpdf(1, 0, 2)
    assert pm.logp(compiled["coef"], np.array([-40.0, 1])).eval() == pytest.approx(expected)


@pytest.mark.parametrize("family", ["student", "ordinal", "softmax", "weibull"])
def test_prior_draws_are_ours(family):
    model = families.model_of(family, small(family).assign(x0=lambda data: data["x0"] + 50))
    compiled, ours = model.to_pymc(), model.prior_predictive(500, seed=1)["prior"]
    for variable, theirs in zip(
        compiled.free_RVs, pm.draw(compiled.free_RVs, 500, random_seed=1), strict=True
    ):
        test = stats.ks_2samp(theirs, ours[variable.name].to_numpy()[0])
        assert np.min(test.pvalue) > 1e-4


def test_a_fractional_weights_row_is_one_copy():
    weights = np.linspace(0.5, 3, len(PLANT))
    model = bl.Model("stack_loss ~ air_flow", PLANT, weights=weights, weight_type="frequency")
    fixed = pm.do(model.to_pymc(), {"coef": np.array([-40.0, 1]), "sigma": np.float64(2)})
    each = stats.norm.logpdf(PLANT["stack_loss"], PLANT["air_flow"] - 40, 2)
    by_row = fixed.compile_logp(fixed["stack_loss"], sum=False)({})[0]
    np.testing.assert_allclose(by_row, np.minimum(weights, 1) * each)
    assert fixed.compile_logp()({}) == pytest.approx(weights @ each)


def test_the_coordinates_are_well_conditioned_on_uncentred_columns():
    year = np.arange(1990.0, 2020)
    data = pd.DataFrame({"year": year, "y": 0.3 * year + np.sin(year)})
    on = {"Intercept": {"name": "gaussian", "scale": 1e6}}
    likelihood = {"name": "gaussian", "sigma": 1}
    compiled = bl.Model(
        "y ~ year + I(year**2)", data, likelihood=likelihood, prior="uniform", prior_on=on
    ).to_pymc()
    gradient, name = compiled.compile_dlogp(), compiled.value_vars[0].name
    hessian = [gradient({name: step}) - gradient({name: 0 * step}) for step in np.eye(3)]
    assert np.linalg.cond(hessian) < 20


class TestPosteriorFrom:
    model = bl.Model("stack_loss ~ air_flow", PLANT)

    def idata(self, shift=0.0, diverged=0, **groups):
        drawn = self.model.sample(seed=1).idata["posterior"]
        coef = drawn["coef"].to_numpy() + shift * np.arange(4)[:, None, None]
        groups["posterior"] = {"coef": coef, "sigma": drawn["sigma"].to_numpy()}
        groups["sample_stats"] = {"diverging": np.arange(4000).reshape(4, -1) < diverged}
        return container(groups, {"term": ["Intercept", "air_flow"]}, {"coef": ["term"]})

    def test_good_draws_come_back(self, tmp_path):
        idata = self.idata()
        back = self.model.posterior_from(idata)
        np.testing.assert_allclose(back.coef, idata["posterior"]["coef"].mean(["chain", "draw"]))
        back.save(tmp_path / "fit.nc")
        assert bl.load(tmp_path / "fit.nc").coef.equals(back.coef)

    @pytest.mark.parametrize(
        ("flaw", "words"), [({"shift": 0.1}, "R-hat"), ({"diverged": 50}, "50 of 4,000")]
    )
    def test_bad_chains_are_refused(self, flaw, words):
        with pytest.raises(bl.ConvergenceError, match=words) as caught:
            self.model.posterior_from(self.idata(**flaw))
        assert not caught.value.posterior.diagnostics.passed

    def test_another_models_draws_are_refused(self):
        with pytest.raises(bl.SpecError, match="another model's"):
            bl.Model("stack_loss ~ water_temp", PLANT).posterior_from(self.idata())
        with pytest.raises(bl.SpecError, match="no 'nu'"):
            self.model.replace(likelihood={"name": "student", "nu": "estimate"}).posterior_from(
                self.idata()
            )
        with pytest.raises(bl.SpecError, match="other values"):
            self.model.posterior_from(self.idata(observed_data={"stack_loss": np.ones(21)}))
        with pytest.raises(bl.SpecError, match="posterior group"):
            self.model.posterior_from(PLANT)


def test_plain_find_map_shows_how_far_off_it_stops():
    x = np.linspace(1950, 1970, 21)
    data = pd.DataFrame({"x": x, "y": 1e6 + 3e2 * x + np.sin(x) * 50})
    model = bl.Model("y ~ x + I(x**2)", data, prior="uniform")
    plain, whitened = (model.compare(find_map=how, seed=1) for how in ("plain", True))
    assert plain.objective_gap > 0.01 > 1e-6 > abs(whitened.objective_gap)
    assert "its own defaults" in " ".join(plain.summary().notes)
    assert "whitened" in " ".join(whitened.summary().notes)
