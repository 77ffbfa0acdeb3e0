"""Every family's density and derivatives, against finite differences, SciPy and PyMC."""

import json
from dataclasses import fields
from itertools import pairwise

import numpy as np
import pytest
from families import FAMILIES, simulate
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayeslin as bl
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import Likelihood
from bayeslin.likelihoods.links import LINKS, Gosset, make_link
from bayeslin.likelihoods.special import log_gamma, summed_softplus, trigamma

ROWS = 21
SPECS = FAMILIES | {
    f"ordinal-{link}": {"name": "ordinal", "link": link}
    for link in LINKS
    if link not in ("logit", "log")
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Verbs silence the tails too.


def having(fact):
    return [name for name, spec in SPECS.items() if fact(Likelihood.parse(spec))]


def point(family, spread=1.0, weighted=True):
    """Return a bound likelihood, and a predictor, rows and extras to evaluate it at."""
    data, truth = simulate(family if family in FAMILIES else "ordinal", ROWS)
    likelihood, rng = Likelihood.parse(SPECS[family]).bind(data.y), np.random.default_rng(1)
    roles = {role: data[column] for role, column in likelihood.roles.items()}
    weights = rng.integers(1, 4, ROWS).astype(float) if weighted else None
    eta = spread * rng.uniform(-1, 1, (*likelihood.predictor_shape, ROWS))
    extras = {extra.name: truth[extra.name] for extra in likelihood.extras} | likelihood.fixed
    return (
        likelihood,
        np.abs(eta) + 0.05 if likelihood.non_negative else eta,
        Observed(likelihood.observe(data.y, roles), weights),
        {name: np.atleast_1d(at).astype(float) for name, at in extras.items()},
    )


def differentiate(function, x, step=1e-5):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.array([function(x + h) - function(x - h) for h in steps]) / (2 * step)


def close(actual, expected, tolerance=1e-6):
    assert np.isfinite(actual).all()
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def check_derivatives(likelihood, eta, y, extras, step=1e-5):
    names = ["eta", *(extra.name for extra in likelihood.extras)]
    at = {"eta": eta, **extras}

    def vary(method, name, pick=lambda result: result):
        def moved(x):
            return np.ravel(pick(method((at | {name: x})["eta"], y, at | {name: x})))

        return differentiate(moved, at[name], step)

    loss, first, second = likelihood.expansion(eta, y, extras)
    close(loss, likelihood.loss(eta, y, extras), 1e-12)
    for name in names:
        close(first[name], likelihood.first_order(eta, y, extras)[name], 1e-11)
        close(first[name], likelihood.loss_and_first_order(eta, y, extras)[1][name], 1e-11)
        close(first[name].ravel(), vary(likelihood.loss, name)[:, 0])
    if likelihood.piecewise_linear:
        return

    def block(one, other):
        return vary(likelihood.first_order, one, lambda first: first[other])

    C, X = block("eta", "eta"), np.random.default_rng(2).normal(size=(len(y), 3))
    wide = np.kron(np.eye(eta.size // len(y)), X)
    close(second.predictor.gram(Design(X)), wide.T @ C @ wide)
    close(second.predictor.apply(eta).ravel(), C @ eta.ravel())
    if likelihood.independent_rows:
        close(second.predictor.diagonal().ravel(), C.diagonal())
    else:
        assert (second.predictor.diagonal() >= C.diagonal() - 1e-8).all()
    for position, name in enumerate(names[1:], 1):
        close(second.cross[name].reshape(-1, eta.size), block(name, "eta"))
        for other in names[position:]:
            close(second.extras[name, other], block(name, other))


@pytest.mark.parametrize("family", SPECS)
def test_derivatives_match_finite_differences(family):
    check_derivatives(*point(family))


@pytest.mark.parametrize("dispersion", [1e-5, 0.0199, 0.0201, 30])
def test_negative_binomial_is_smooth_across_its_series(dispersion):
    likelihood, eta, y, _ = point("negative-binomial")
    check_derivatives(likelihood, eta, y, {"dispersion": np.array([dispersion])}, 3e-6)


@pytest.mark.parametrize("family", having(lambda L: L.independent_rows and not L.predictor_shape))
def test_each_row_has_the_right_derivatives_in_the_tails(family):
    likelihood, eta, y, extras = point(family, 40, weighted=False)
    value, first, second = likelihood.expansion(eta, y, extras)
    assert np.isfinite(value)

    def slope(function):
        return (function(eta + 1e-4) - function(eta - 1e-4)) / 2e-4

    close(-first["eta"], slope(lambda at: likelihood.log_density(at, y, extras)))
    if not likelihood.piecewise_linear:
        bend = slope(lambda at: likelihood.first_order(at, y, extras)["eta"])
        close(second.predictor.diagonal(), bend)


@pytest.mark.parametrize("family", ["bernoulli", "probit", "gosset", "ordinal", "softmax", "cox"])
def test_predictors_beyond_overflow_stay_exact(family):
    likelihood, eta, y, extras = point(family, 900)
    by_eta = differentiate(lambda at: likelihood.loss(at, y, extras), eta, 1e-3)
    _, first, second = likelihood.expansion(eta, y, extras)
    close(first["eta"].ravel(), by_eta)
    assert np.isfinite(second.predictor.apply(eta)).all()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", SPECS)
def test_a_batch_equals_its_points(family, weighted):
    likelihood, eta, y, extras = point(family, weighted=weighted)
    largest = 1.9 if any(extra.support == "share" for extra in likelihood.extras) else 9
    lowest = dict.fromkeys(extras, 0) | {extra.name: extra.lowest for extra in likelihood.extras}
    points = [
        (eta * s, {name: (at - lowest[name]) * s + lowest[name] for name, at in extras.items()})
        for s in (0.02, 1, largest)
    ]
    etas = np.stack([eta for eta, _ in points])
    stacked = {name: np.stack([at[name] for _, at in points]) for name in extras}
    close(likelihood.loss(etas, y, stacked), [likelihood.loss(e, y, at) for e, at in points], 1e-11)
    for name, batch in likelihood.first_order(etas, y, stacked).items():
        close(batch, [likelihood.first_order(e, y, at)[name] for e, at in points], 1e-11)


@pytest.mark.parametrize("family", having(lambda L: L.parameters))
def test_an_extra_may_hold_one_value_a_row(family):
    check_extras_by_row(*point(family))


def check_extras_by_row(likelihood, eta, y, extras):
    """The odd rows get other extras, and must come out as if every row had those."""
    odd, other = np.arange(len(y)) % 2 == 1, {name: 1.1 * at for name, at in extras.items()}
    mixed = {name: np.where(odd, other[name], at) for name, at in extras.items()}
    for method in (likelihood.log_density, likelihood.mean, likelihood.score, likelihood.hessian):
        results = [method(eta, y, at) for at in (mixed, other, extras)]
        parts = zip(*(it.values() if isinstance(it, dict) else [it] for it in results), strict=True)
        for by_row, if_odd, if_even in parts:
            close(by_row, np.where(odd, if_odd, if_even), 1e-7)
    assert likelihood.simulate(np.random.default_rng(0), eta, y, mixed).shape == eta.shape


@pytest.mark.parametrize("family", having(lambda L: L.convex))
def test_a_loss_that_claims_to_be_convex_is(family):
    for spread in (1, 5):
        likelihood, eta, y, extras = point(family, spread)
        assert likelihood.second_order(eta, y, extras).predictor.diagonal().min() > -1e-9


DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
    "gosset": stats.t(4),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_links_match_scipy(name):
    link, truth = make_link(name, None), DISTRIBUTIONS[name]
    z = np.array([-600, -38, -9, -1, 0, 0.5, 9, 38, 600.0])
    close(link.log_cdf(z), truth.logcdf(z), 1e-12)
    close(link.mirror.log_cdf(-z), truth.logsf(z), 1e-12)
    close(link.log_pdf(z), truth.logpdf(z), 1e-12)
    close(link.quantile(0.2), truth.ppf(0.2), 1e-9)


@pytest.mark.parametrize("nu", [0.5, 2, 3, 12, 30])
def test_gosset_at_any_degrees_of_freedom(nu):
    z = np.array([-1e6, -3, 0, 0.1, 50])
    close(Gosset(nu).log_cdf(z), stats.t.logcdf(z, nu), 1e-12)


def test_special_functions():
    x = np.geomspace(1, 1e9, 50)
    assert_allclose(trigamma(x), special.polygamma(1, x), rtol=1e-13)
    for x in (np.geomspace(1e-300, 1e29, 3000), np.linspace(0.01, 30, 3000)):
        assert_allclose(log_gamma(x), special.gammaln(x), rtol=1e-13, atol=1e-13)
    for spread in (1, 300, 3000):
        z = spread * np.random.default_rng(0).normal(size=(2, 43))
        close(summed_softplus(z, None), np.logaddexp(0, z).sum(axis=1), 1e-13)


SCIPY = {
    "gaussian": lambda eta, y: stats.norm(eta, 0.8),
    "gaussian-precision": lambda eta, y: stats.norm(eta, 0.8 / np.sqrt(y["precision"])),
    "laplace": lambda eta, y: stats.laplace(eta, 0.8),
    "quantile": lambda eta, y: stats.laplace_asymmetric(2, eta, 1),
    "student-nu": lambda eta, y: stats.t(5, eta, 0.8),
    "bernoulli": lambda eta, y: stats.bernoulli(special.expit(eta)),
    "noisy-or": lambda eta, y: stats.bernoulli(-np.expm1(-eta)),
    "binomial": lambda eta, y: stats.binom(y["trials"], special.expit(eta)),
    "poisson": lambda eta, y: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta, y: stats.nbinom(2, 2 / (2 + np.exp(eta))),
    "gamma": lambda eta, y: stats.gamma(1.7, scale=np.exp(eta) / 1.7),
    "beta": lambda eta, y: stats.beta(9 * special.expit(eta), 9 * special.expit(-eta)),
    "lognormal": lambda eta, y: stats.lognorm(0.8, scale=np.exp(eta)),
    "inverse-gaussian": lambda eta, y: stats.invgauss(np.exp(eta) / 1.7, scale=1.7),
    "beta-binomial": lambda eta, y: stats.betabinom(
        y["trials"].astype(int), 2 * special.expit(eta), 2 * special.expit(-eta)
    ),
    "exponential": lambda eta, y: stats.expon(scale=np.exp(-eta)),
    "weibull": lambda eta, y: stats.weibull_min(1.7, scale=np.exp(-eta / 1.7)),
}


@pytest.mark.parametrize("family", SCIPY)
def test_density_mean_and_draws_match_scipy(family):
    likelihood, eta, y, extras = point(family, 2)
    truth = SCIPY[family](eta, y)
    expected = (truth.logpmf if likelihood.discrete else truth.logpdf)(y["y"])
    if "event" in y.columns:
        expected = np.where(y["event"], expected, truth.logsf(y["y"]))
        times = np.array([0, 0.3, 2])
        curves = likelihood.log_survival(eta, times, y, extras, None)
        close(curves, truth.logsf(times[:, None]).T, 1e-12)
        close(likelihood.median(eta, y, extras, None), truth.median(), 1e-12)
    close(likelihood.log_density(eta, y, extras), expected, 1e-11)
    centre = truth.ppf(0.8) if family == "quantile" else truth.mean()
    close(likelihood.mean(eta, y, extras), centre, 1e-11)
    draws = likelihood.simulate(np.random.default_rng(3), np.tile(eta, (4000, 1)), y, extras)
    for cut in truth.ppf(np.array([[0.2], [0.5], [0.9]])):
        assert_allclose((draws <= cut).mean(axis=0), truth.cdf(cut), atol=0.035)


def test_huber_is_normalised_and_draws_from_its_density():
    huber, extras = bl.likelihoods.Huber(), {"sigma": 0.8}

    def density(value):
        return np.exp(huber.log_density(np.zeros(1), Observed({"y": np.r_[value]}), extras))[0]

    draws = huber.simulate(np.random.default_rng(0), np.zeros(40_000), Observed({}), extras)
    close(integrate.quad(density, -60, 60, points=[-1.076, 1.076])[0], 1, 1e-8)
    for cut in (-2, 0.4, 1.5):
        close(np.mean(draws < cut), integrate.quad(density, -60, cut)[0], 0.005)


@pytest.mark.parametrize("family", having(lambda L: L.is_density and hasattr(L, "levels")))
def test_class_probabilities_sum_to_one_and_match_the_density(family):
    likelihood, eta, y, extras = point(family, 30)
    log_p = likelihood.log_probabilities(eta, extras)
    close(special.logsumexp(log_p, axis=0), 0, 1e-12)
    close(log_p[y["y"], np.arange(ROWS)], likelihood.log_density(eta, y, extras), 1e-12)


def test_poisson_keeps_its_digits_at_huge_counts():
    y = Observed({"y": np.array([1e14])})
    loss = bl.likelihoods.Poisson().loss(np.log(y["y"] + 1e7), y, {})
    close(loss, -stats.norm.logpdf(1e7, scale=1e7), 1e-7)


@pytest.mark.parametrize("family", having(lambda L: L.piecewise_linear))
def test_pieces_add_up_to_the_loss(family):
    likelihood, eta, y, extras = point(family, 3)
    pieces, unit = likelihood.pieces(y), dict.fromkeys(extras, np.ones(1))
    lines = np.einsum("gjkn,kn->gjn", pieces.slopes, np.atleast_2d(eta)) + pieces.levels
    constant = likelihood.loss(y["y"], y, unit) if likelihood.location else 0
    close(y.total(lines.max(axis=1).sum(axis=0)) + constant, likelihood.loss(eta, y, unit), 1e-12)


@pytest.mark.parametrize("family", having(lambda L: not L.non_negative))
def test_the_recession_cone_is_where_the_loss_never_rises(family):
    likelihood, eta, y, extras = point(family)
    cone, steps = likelihood.recession(y), np.r_[0, np.geomspace(0.1, 300, 12)]
    for direction in np.r_[np.eye(eta.size), -np.eye(eta.size)]:
        inside = cone is not None and (cone[:, : eta.size] @ direction >= 0).all()
        # A loss that is not convex can dip and then rise, yet end below where it began.
        ray = [likelihood.loss(eta + t * direction.reshape(eta.shape), y, extras) for t in steps]
        assert inside == all(after <= before + 1e-9 for before, after in pairwise(ray))


def check_pymc(likelihood, y, extras, etas):
    import pytensor
    import pytensor.tensor as pt

    eta = pt.tensor(shape=etas[0].shape)
    free = {
        e.name: pt.vector() if e.support == "ordered" else pt.scalar() for e in likelihood.extras
    }
    fixed = {name: np.float64(at) for name, at in likelihood.fixed.items()}
    loss, inputs = likelihood.pymc_loss(eta, y, fixed | free), [eta, *free.values()]
    mode = pytensor.compile.mode.Mode("py", "fast_compile")
    compiled = pytensor.function(inputs, [loss, *pt.grad(loss, inputs)], mode=mode)
    for at in etas:
        given = (extras[name] if x.ndim else extras[name][0] for name, x in free.items())
        value, *gradients = compiled(at, *given)
        close(value, likelihood.loss(at, y, extras), 1e-10)
        first = likelihood.first_order(at, y, extras)
        for name, gradient in zip(["eta", *free], gradients, strict=True):
            close(gradient, first[name].squeeze(), 1e-7)


@pytest.mark.parametrize("family", SPECS)
def test_pymc_has_the_same_density_and_gradient(family):
    likelihood, eta, y, extras = point(family)
    check_pymc(likelihood, y, extras, [eta, 40 * eta, eta * likelihood.non_negative])


@pytest.mark.parametrize("dispersion", [0, 1e-12, 0.01, 0.3])
def test_pymc_reaches_the_poisson_limit(dispersion):
    _, eta, y, _ = point("negative-binomial")
    likelihood = bl.likelihoods.NegativeBinomial(dispersion)
    check_pymc(likelihood, y, likelihood.fixed, [eta])


def test_pymc_keeps_the_strata_of_cox_apart():
    likelihood, eta, y, extras = point("cox-strata")
    check_pymc(likelihood, y, extras, [eta - 400 * y["stratum"], 400 * eta])


@pytest.mark.parametrize("family", SPECS)
def test_parameters_round_trip_and_are_validated(family):
    likelihood = point(family)[0]
    assert Likelihood.parse(json.loads(json.dumps(likelihood.to_dict()))) == likelihood
    for field in fields(likelihood.predicted("latent")):
        if field.name in likelihood.role_fields:
            continue
        is_label = field.name in ("event", "reference")
        for wrong in [object()] if is_label else [object(), -1, np.nan, "wrong", True]:
            with pytest.raises(bl.SpecError):
                Likelihood.parse(SPECS[family] | {field.name: wrong})
