"""A prior with no number ignores units and origins, is weak, and is proper."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, special, stats

import bayeslin as bl


def rows(n=120, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({name: rng.normal(size=n) for name in ("x", "z", "u")})
    d["t"], d["s"] = rng.integers(0, 2, (2, n))
    d["g"], d["h"] = rng.choice(list("abc"), n), rng.choice(list("pq"), n)
    signal = 0.6 * d.x - 0.4 * d.x * d.z + 0.5 * d.t * d.x
    d["y"] = signal + rng.normal(size=n)
    d["hit"] = signal + rng.logistic(size=n) > 0
    d["count"] = rng.negative_binomial(2, 2 / (2 + np.exp(signal / 2)))
    d["time"] = rng.weibull(2, n) * np.exp(-signal / 2)
    d["grade"] = np.digitize(signal + rng.logistic(size=n), [-1, 0, 1])
    return d


def in_other_units(d):
    return d.assign(x=2015 + 3 * d.x, z=40 - d.z / 7, u=1e4 * d.u + 1e5, t=1 + 5 * d.t, s=9 - d.s)


def fitted(formula, data, **settings):
    return bl.Model(formula, data, **settings).map().predict(data, None)["mean"].to_numpy()


@pytest.mark.parametrize(
    "right_side",
    [
        "x * z",
        "x * z * u",
        "t * x",
        "t * s",
        "g * x",
        "g / x",
        "g * h * x",
        "g * x * z",
        "x + z + I(x * z)",
        "z + I(z**2) + I(z**3)",
        "x + I((x - 3) ** 2 / 10)",
        "poly(z, 3, raw=True)",
        "g * (z + I(z**2))",
        "bs(u, df=4) * x",
        "0 + g + x",
        "0 + g + g:x",
    ],
)
def test_units_and_origins_change_no_prediction(right_side):
    d, settings = rows(), {"likelihood": "bernoulli"}
    found = [fitted(f"hit ~ {right_side}", each, **settings) for each in (d, in_other_units(d))]
    assert found[1] == pytest.approx(found[0], abs=1e-7)


@pytest.mark.parametrize("prior", ["gaussian", "laplace", "student", "elastic-net", "gauss-gamma"])
def test_every_prior_with_no_number_ignores_them(prior):
    d = rows(20)
    found = [fitted("y ~ x * z + t", each, prior=prior) for each in (d, in_other_units(d))]
    assert found[1] == pytest.approx(found[0], abs=1e-7)


@pytest.mark.parametrize(
    ("response", "likelihood"),
    [
        ("y", "student"),
        ("y", "laplace"),
        ("count", "negative-binomial"),
        ("time", "gamma"),
        ("time", "weibull"),
        ("grade", "ordinal"),
    ],
)
def test_every_family_ignores_them(response, likelihood):
    d, formula = rows(60), f"{response} ~ t * x"
    found = [fitted(formula, each, likelihood=likelihood) for each in (d, in_other_units(d))]
    assert found[1] == pytest.approx(found[0], abs=1e-6)


@pytest.mark.parametrize("likelihood", ["gaussian", "gamma", "weibull"])
def test_the_units_of_the_response_change_nothing(likelihood):
    d = rows(30)
    plain = fitted("time ~ x", d, likelihood=likelihood)
    assert fitted("time ~ x", d.assign(time=d.time * 1e6), likelihood=likelihood) == pytest.approx(
        plain * 1e6, rel=1e-7
    )


def test_a_product_has_one_prior_however_it_is_written():
    d = in_other_units(rows(40))
    found = [
        fitted(f"hit ~ x + t + {product}", d, likelihood="bernoulli")
        for product in ("x:t", "I(t * x)", "I(-(x - 2000) * t / 8)")
    ]
    assert found[1] == pytest.approx(found[0], abs=1e-8)
    assert found[2] == pytest.approx(found[0], abs=1e-8)


@pytest.mark.parametrize("likelihood", ["gaussian", "poisson"])
def test_a_sparse_design_stays_sparse_and_ignores_origins(likelihood):
    d = rows(1500).assign(g=np.arange(1500) % 160)
    models = [
        bl.Model("count ~ C(g) * x", each, likelihood=likelihood) for each in (d, in_other_units(d))
    ]
    first, second = (model.map() for model in models)
    assert second._problem.rows.design.matrix.nnz < 8 * len(d)
    assert second.predict(in_other_units(d), None)["mean"].to_numpy() == pytest.approx(
        first.predict(d, None)["mean"].to_numpy(), rel=1e-5, abs=1e-6
    )


def test_sparse_and_dense_arrays_have_one_prior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 4)) * (rng.random((600, 4)) < [0.02, 0.3, 0.6, 1])
    y = rng.poisson(np.exp(X[:, 1]))
    dense, thin = (
        bl.Model.from_arrays(each, y, likelihood="poisson").map()
        for each in (X, sparse.csr_array(X))
    )
    assert thin.coef.to_numpy() == pytest.approx(dense.coef.to_numpy(), rel=1e-8)
    assert thin.se.to_numpy() == pytest.approx(dense.se.to_numpy(), rel=1e-8)


@pytest.mark.parametrize(("response", "likelihood"), [("y", "gaussian"), ("hit", "bernoulli")])
def test_partitions_have_the_prior_of_rows_in_memory(response, likelihood):
    d, formula = in_other_units(rows()), f"{response} ~ g * x + t * z + I(z**2)"
    whole, parts = (
        bl.Model(formula, each, likelihood=likelihood).map().coef
        for each in (d, dd.from_pandas(d, npartitions=3))
    )
    assert parts.to_numpy() == pytest.approx(whole.to_numpy(), rel=1e-7)


def test_a_stated_prior_keeps_its_coefficient():
    d, tight = in_other_units(rows()), {"name": "gaussian", "mean": 7, "scale": 1e-9}
    for name in ("x", "x:z", "Intercept"):
        assert bl.Model("y ~ x * z", d, prior_on={name: tight}).map().coef[name] == pytest.approx(7)


@pytest.mark.parametrize("rare", [[1, 1, 1], [-40, -40, -40], [0.9, 1, 1.1], ["b", "b", "b"]])
def test_a_rare_column_is_scaled_for_its_whole_step(rare):
    column = ["a" if isinstance(rare[0], str) else 0] * 2000 + rare
    d = pd.DataFrame({"x": column, "y": np.r_[np.arange(2000) % 20 == 0, 0, 0, 0]})
    step = 1 if isinstance(rare[0], str) else np.sqrt(np.mean(np.square(rare)))
    draws = bl.Model("y ~ x", d, likelihood="bernoulli").prior_predictive(2000, seed=1)
    assert float(draws["prior"]["coef"][..., 1].std()) == pytest.approx(5 / step, rel=0.06)


@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli", "poisson"])
def test_large_effects_that_cancel_are_kept(likelihood):
    rng = np.random.default_rng(0)
    start, length = 1000 * rng.normal(size=1000), rng.normal(size=1000)
    y = {
        "gaussian": length + rng.normal(size=1000),
        "bernoulli": length + rng.logistic(size=1000) > 0,
        "poisson": rng.poisson(np.exp(length / 2)),
    }[likelihood]
    model = bl.Model.from_arrays(np.c_[start, start + length], y, likelihood=likelihood)
    mle, mode = model.mle(), model.map()
    assert (abs(mode.coef - mle.coef) < 0.1 * mle.se).all()
    assert mode.se.to_numpy() == pytest.approx(mle.se.to_numpy(), rel=0.01)


def test_the_gaussian_posterior_and_evidence_are_those_of_the_documented_prior():
    d = rows(15).assign(x=lambda d: d.x + 50)
    x, z, y, n = d.x.to_numpy(), d.z.to_numpy(), d.y.to_numpy(), len(d)
    X = np.c_[np.ones(n), x, z, x * z]
    basis = np.eye(4)
    basis[0, 1:3] = -x.mean(), -z.mean()
    basis[:3, 3] = -np.linalg.lstsq(X[:, :3], x * z)[0]
    root = basis * 10 * y.std() / [1, x.std(), z.std(), x.std() * z.std()]
    Z, centred = X @ root, y - y.mean()

    def weighted(sigma):
        covariance = Z @ Z.T + sigma**2 * np.eye(n)
        gain = root @ np.linalg.solve(covariance, Z).T
        mean = gain @ centred + [y.mean(), 0, 0, 0]
        variance = np.diag(root @ root.T - gain @ Z @ root.T)
        density = stats.multivariate_normal.pdf(centred, cov=covariance)
        return (
            density
            * stats.halfnorm.pdf(sigma, scale=2.5 * y.std())
            * np.r_[1, mean, variance + mean**2]
        )

    total = integrate.quad_vec(weighted, 0.05, 15, epsabs=0, epsrel=1e-8)[0]
    mean, square = total[1:5] / total[0], total[5:] / total[0]
    posterior = bl.Model("y ~ x * z", d).sample(seed=1)
    assert posterior.engine == "conjugate"
    assert posterior.log_evidence == pytest.approx(np.log(total[0]), abs=1e-6)
    assert posterior.coef.to_numpy() == pytest.approx(mean, rel=1e-6)
    assert posterior.sd.to_numpy() == pytest.approx(np.sqrt(square - mean**2), rel=1e-6)


def test_the_intercepts_prior_is_at_the_exact_means_of_a_roughly_centred_design():
    d = rows(700).assign(x=lambda d: np.exp(2 * d.x))
    fixed = {"name": "gaussian", "sigma": 300}  # So noisy that the prior matters.
    posterior = bl.Model("y ~ x", d, likelihood=fixed).sample(seed=1)
    X, at_means = np.c_[np.ones(700), d.x], np.array([[1, d.x.mean()], [0, d.x.std(ddof=0)]])
    prior = at_means.T @ at_means / (10 * d.y.std(ddof=0)) ** 2
    covariance = np.linalg.inv(prior + X.T @ X / 300**2)
    mean = covariance @ (prior @ [d.y.mean(), 0] + X.T @ d.y / 300**2)
    assert posterior.coef.to_numpy() == pytest.approx(mean, rel=1e-9)
    assert posterior.sd.to_numpy() == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-9)


def test_the_evidence_ignores_the_units_of_a_precision():
    d, noise = rows(30), {"name": "gaussian", "precision": "p"}
    found = [
        bl.Model("y ~ x * z", d.assign(p=unit * np.exp(d.u)), likelihood=noise).sample(seed=1)
        for unit in (1e-4, 1e4)
    ]
    assert found[0].log_evidence == pytest.approx(found[1].log_evidence, abs=1e-8)


def test_an_update_continues_under_the_same_basis(tmp_path):
    d = in_other_units(rows(600))
    bl.Model("y ~ x * z", d[:530]).sample(seed=1).save(tmp_path / "fit.nc")
    updated = bl.load(tmp_path / "fit.nc").update(d[530:], seed=1)
    mle = bl.Model("y ~ x * z", d).mle()
    assert (abs(updated.coef - mle.coef) < 0.01 * mle.se).all()


@pytest.mark.parametrize("likelihood", ["gaussian", "student", "laplace"])
def test_there_is_a_mode_when_columns_outnumber_rows(likelihood):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    fit = bl.Model.from_arrays(X, y, likelihood=likelihood).map()
    assert 0.01 < next(iter(fit.extras.values())) < y.std()


FAMILIES = [
    ("y", "student"),
    ("count", "negative-binomial"),
    ("count", "zero-inflated-poisson"),
    ("time", "gamma"),
    ("time", "weibull"),
    ("grade", "ordinal"),
    ("grade", "softmax"),
]


@pytest.mark.parametrize(("response", "likelihood"), FAMILIES)
def test_the_objectives_derivatives_agree_with_differences(response, likelihood):
    model = bl.Model(f"{response} ~ t * x", rows(600), likelihood=likelihood)
    problem = model._stages.declared.problem
    penalty, size = problem.penalty, len(problem)
    assert penalty.leaning
    assert not problem.improper.any()
    values, steps = problem.parameters.values(problem.start) + 0.1, 1e-6 * np.eye(size)
    differences = (penalty.value(values + steps) - penalty.value(values - steps)) / 2e-6
    assert penalty.gradient(values) == pytest.approx(differences, abs=1e-8)
    hessian = np.zeros((size, size))
    penalty.add_curvature(values, hessian)
    differences = (penalty.gradient(values + steps) - penalty.gradient(values - steps)) / 2e-6
    assert hessian == pytest.approx(differences, abs=1e-8)


def test_prior_draws_of_cutpoints_are_ordered_and_about_the_columns_means():
    d = in_other_units(rows(600))
    prior = bl.Model("grade ~ x", d, likelihood="ordinal").prior_predictive(1000, seed=1)["prior"]
    cutpoints, slope = prior["cutpoints"].to_numpy()[0], prior["coef"].to_numpy()[0, :, 0]
    assert (np.diff(cutpoints) > 0).all()
    assert np.std(cutpoints[:, 0] - slope * d.x.mean()) == pytest.approx(10, rel=0.08)


def test_the_evidence_of_one_proportion():
    posterior = bl.Model("y ~ 1", {"y": [0] * 9 + [1] * 3}, likelihood="bernoulli").sample(seed=1)

    def joint(eta):
        return special.expit(eta) ** 3 * special.expit(-eta) ** 9 * stats.norm.pdf(eta, 0, 10)

    assert posterior.log_evidence == pytest.approx(
        np.log(integrate.quad(joint, -20, 20)[0]), abs=0.02
    )


@pytest.mark.parametrize(
    "prior", ["uniform", {"name": "gaussian", "lam": 1}, {"name": "laplace", "lam": "cv"}]
)
def test_other_priors_leave_the_intercept_and_extras_flat(prior):
    described = bl.Model("y ~ x", rows(), prior=prior).describe().to_frame()["prior"]
    assert described[["Intercept", "sigma"]].to_list() == ["flat", "flat, above 0"]


def test_a_flat_parameter_has_no_prior_draws():
    drawn = bl.Model("y ~ x", rows(), prior={"name": "gaussian", "lam": 1}).prior_predictive(seed=1)
    assert "sigma" not in drawn["prior"]
    assert drawn["prior"]["coef"].isnull().all(["chain", "draw"]).to_numpy().tolist() == [
        True,
        False,
    ]


def test_a_prior_whose_numbers_cover_nothing_is_refused():
    stated = {"name": "gaussian", "scale": 0.01}
    with pytest.raises(bl.SpecError, match="prior_on"):
        bl.Model("y ~ 1", rows(), prior=stated)
    with pytest.raises(bl.SpecError, match="covers nothing"):
        bl.Model("y ~ x", rows(), prior=stated, prior_on={"x": "uniform"})


def test_only_a_prior_with_a_number_is_called_ridge():
    assert "Ridge" not in str(bl.Model("y ~ x", rows()))
    assert "Ridge" in str(bl.Model("y ~ x", rows(), prior={"name": "gaussian", "lam": 1}))


@pytest.mark.parametrize(
    ("response", "likelihood"), [("grade", "ordinal"), ("grade", "softmax"), ("time", "weibull")]
)
def test_pymc_and_the_reported_vector_give_the_same_prior(response, likelihood):
    import pytensor

    from bayeslin.bridges.pymc_model import Compiled
    from bayeslin.postfit.checks.sensitivity import log_prior

    data = in_other_units(rows(520))
    fit = bl.Model(f"{response} ~ t * x", data, likelihood=likelihood).map()
    problem, theta = fit._problem, fit._solution.theta
    values = problem.parameters.values(theta)
    raised = log_prior(fit._info, problem, fit.estimate[None, None])
    assert raised.item() == pytest.approx(-problem.penalty.value(values), abs=1e-8)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        compiled = Compiled(problem)
        model, point = compiled.model, compiled.point(values)
        outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values([model["coef"]])]
        density, coef = model.compile_fn(
            outputs, inputs=model.value_vars, on_unused_input="ignore"
        )(point)
    assert density == pytest.approx(problem.penalty.log_constant - problem.objective(theta))
    assert coef == pytest.approx(fit.coef.to_numpy())
