"""Where an estimate is on a boundary, is one of many, or does not exist."""

import numpy as np
import pytest

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LINE = {"x": [0, 2, 3, 7], "y": [5, 1, -1, -9]}
RNG = np.random.default_rng(4)
WIDE = RNG.normal(size=(9, 15)), RNG.normal(size=9)


@pytest.mark.parametrize(("likelihood", "scale"), [("gaussian", "sigma"), ("laplace", "scale")])
def test_an_exact_fit_has_a_scale_of_zero(likelihood, scale):
    fit = bl.Model("y ~ x", LINE, likelihood=likelihood).mle()
    assert fit.coef.to_list() == pytest.approx([5, -2])
    assert fit.extras[scale] == 0
    assert fit.predict({"x": [10]}).iloc[0].to_list() == pytest.approx([-15] * 5)


def test_powers_far_from_zero_are_not_called_collinear():
    x = 1000 + np.arange(12.0)
    y = (x - 1005) ** 3 + np.tile([0.5, -0.5], 6)
    fit = bl.Model("y ~ x + I(x**2) + I(x**3)", {"x": x, "y": y}).mle()
    assert fit.coef.iloc[-1] == pytest.approx(np.polyfit(x - 1005, y, 3)[0], rel=1e-6)


def test_the_median_of_an_even_count_is_one_of_many():
    fit = bl.Model("y ~ 1", {"y": [0, 3, 4, 20]}, likelihood="laplace").mle()
    assert 3 - 1e-9 <= fit.coef.item() <= 4 + 1e-9
    assert fit.extras["scale"] == pytest.approx(21 / 4)
    assert "others" in str(fit.summary())


def test_regular_counts_end_at_the_poisson_fit():
    data = {"g": list("aaabbb"), "y": [2, 2, 2, 5, 6, 7]}
    fit = bl.Model("y ~ g", data, likelihood="negative-binomial").mle()
    assert fit.extras["dispersion"] == 0
    assert np.exp(fit.coef).to_list() == pytest.approx([2, 3])
    assert (fit.se**2).to_list() == pytest.approx([1 / 6, 1 / 6 + 1 / 18])


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        ("bernoulli", [0, 1, 0, 1, 1, 1]),
        ("poisson", [1, 4, 2, 0, 0, 0]),
        ("negative-binomial", [1, 9, 2, 0, 0, 0]),
        ("softmax", [0, 1, 2, 0, 1, 1]),
        ("ordinal", [0, 1, 2, 2, 2, 2]),
        ("cox", [1, 2, 3, 4, 5, 6]),
    ],
)
def test_separation_names_its_column_and_leaves_the_map(likelihood, y):
    model = bl.Model("y ~ late", {"late": [0, 0, 0, 1, 1, 1], "y": y}, likelihood=likelihood)
    with pytest.raises(bl.NoEstimateError, match="late"):
        model.mle()
    assert model.map().optimality < 1e-6


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_interpolation_has_no_joint_mode_and_its_ways_out_work(prior):
    model = bl.Model.from_arrays(*WIDE, prior={"name": prior, "scale": 1})
    with pytest.raises(bl.NoEstimateError, match="sigma.*cv.*evidence.*gauss-gamma"):
        model.map()
    for change in (
        {"likelihood": {"name": "gaussian", "sigma": 1}},
        {"prior": {"name": prior, "lam": "cv"}},
        {"prior": {"name": prior, "lam": "evidence"}},
        {"prior": "gauss-gamma"},
    ):
        assert model.replace(**change).map().optimality < 1e-6


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        ("gaussian", [1, 4]),
        ("bernoulli", [1, 1, 1]),
        ("negative-binomial", [0, 0, 0, 0, 7]),
        ({"name": "bernoulli", "link": "cauchit"}, [0, 0, 0, 0, 1]),
    ],
)
def test_an_improper_posterior_is_refused(likelihood, y):
    with pytest.raises(bl.NoEstimateError, match="improper"):
        bl.Model("y ~ 1", {"y": y}, likelihood=likelihood, prior="uniform").sample(seed=0)


def test_a_flat_prior_counts_as_density_one_in_the_evidence():
    unit = {"name": "gaussian", "sigma": 1}
    posterior = bl.Model("y ~ 1", {"y": [0, 1, 5]}, likelihood=unit, prior="uniform").sample(seed=0)
    assert posterior.log_evidence == pytest.approx(-np.log(2 * np.pi) - np.log(3) / 2 - 14 / 2)


def test_compare_fills_in_what_exists():
    data = {"a": [1, 2, 4, 5, 9], "y": [2, 1, 5, 4, 7]}
    compared = bl.Model("y ~ a + I(2 * a)", data).compare(find_map=False, seed=0)
    table = compared.to_frame()
    assert table["MLE"].isna().all()
    assert table[["MAP", "mean"]].notna().all(axis=None)
    assert "not unique" in str(compared)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(("likelihood", "extra"), [("gamma", "shape"), ("beta", "precision")])
def test_a_response_with_no_spread_has_no_finite_precision(likelihood, extra, copies):
    model = bl.Model("y ~ 1", {"y": [0.3] * copies}, likelihood=likelihood, prior="uniform")
    for verb in (model.mle, model.map, model.sample):
        with pytest.raises(bl.NoEstimateError, match=extra):
            verb()


def test_a_rate_that_presses_against_zero_is_named():
    data = {"x": np.arange(12), "y": [0, 0, 0, 0, 0, 0, 1, 2, 4, 7, 9, 14]}
    with pytest.raises(bl.NoEstimateError, match="link's range.*nears 0"):
        bl.Model("y ~ x", data, likelihood={"name": "poisson", "link": "identity"}).mle()


@pytest.mark.parametrize("likelihood", ["bernoulli", "poisson"])
def test_every_level_without_events_is_named(likelihood):
    data = {"ward": list("aaaabbccdddd"), "y": [0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 1, 1]}
    with pytest.raises(bl.NoEstimateError) as raised:
        bl.Model("y ~ ward", data, likelihood=likelihood).mle()
    named = {level for level in "bcd" if f"ward[T.{level}]" in str(raised.value)}
    assert named == {"b", "c"}
