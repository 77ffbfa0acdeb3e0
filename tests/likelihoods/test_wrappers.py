"""Censoring, truncation, extra zeros and links over every family, against SciPy's distributions."""

import json
import pickle
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from families import TRUE_EXTRAS
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods import Likelihood
from bayeslin.likelihoods.incomplete import log_beta_cdf, log_gamma_cdf

from .test_densities import check_extras_by_row, check_pymc, close

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Verbs silence the tails too.
ROWS, TRIALS = 12, 9


@dataclass
class WithZeros:
    """Half zeros, and half a SciPy distribution, which a hurdle strips of its own zeros."""

    rest: object
    hurdle: bool

    @property
    def lost(self):
        return self.hurdle * self.rest.cdf(0)

    def cdf(self, value):
        return np.where(value < 0, 0, 1 - self.rest.sf(value) / (1 - self.lost) / 2)

    def pdf(self, value):
        counted = density(self.rest, value) * ((value > 0) | (not self.hurdle)) / (1 - self.lost)
        return (counted + (value == 0)) / 2


class Tabled:
    """A SciPy distribution of successes, whose own distribution function is a slow loop."""

    def __init__(self, truth):
        self.pmf = truth.pmf

    def cdf(self, value):
        return sum(self.pmf(count) * (value >= count) for count in range(TRIALS + 1))


@dataclass
class Claims:
    """A Poisson number of exponential claims: Tweedie's with a power of 1.5 and dispersion 0.5."""

    eta: object

    def cdf(self, value):
        """The sum is a noncentral chi-squared variable with no degrees of freedom."""
        rate, scale = 4 * np.exp(self.eta / 2), np.exp(self.eta / 2) / 4
        above = special.chndtr(2 * rate, 2, 2 * np.clip(value, 0, 200) / scale)
        return np.where(value < 0, 0, 1 - above)

    def pdf(self, value):
        claims = np.arange(1, 50)[:, None]
        sizes = stats.gamma.pdf(value, claims, scale=np.exp(self.eta / 2) / 4)
        mixed = (stats.poisson.pmf(claims, 4 * np.exp(self.eta / 2)) * sizes).sum(axis=0)
        return np.where(value == 0, self.cdf(0), mixed)


def density(truth, value):
    return truth.pmf(value) if hasattr(truth, "pmf") else truth.pdf(value)


PLAIN = {
    "gaussian": lambda eta: stats.norm(eta, 0.8),
    "student": lambda eta: stats.t(5, eta, 0.8),
    "lognormal": lambda eta: stats.lognorm(0.8, scale=np.exp(eta)),
    "gamma": lambda eta: stats.gamma(1.7, scale=np.exp(eta) / 1.7),
    "inverse-gaussian": lambda eta: stats.invgauss(np.exp(eta) / 1.7, scale=1.7),
    "beta": lambda eta: stats.beta(9 * special.expit(eta), 9 * special.expit(-eta)),
    "weibull": lambda eta: stats.weibull_min(1.7, scale=np.exp(-eta / 1.7)),
    "exponential": lambda eta: stats.expon(scale=np.exp(-eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negative-binomial": lambda eta: stats.nbinom(2, 2 / (2 + np.exp(eta))),
    "binomial": lambda eta: stats.binom(TRIALS, special.expit(eta)),
    "beta-binomial": lambda eta: Tabled(
        stats.betabinom(TRIALS, 2 * special.expit(eta), 2 * special.expit(-eta))
    ),
    "tweedie": Claims,
}
TRUTHS = PLAIN | {
    name: lambda eta, plain=plain, name=name: WithZeros(PLAIN[plain](eta), "hurdle" in name)
    for plain in PLAIN
    for name in (f"hurdle-{plain}", f"zero-inflated-{plain}")
    if name in Likelihood.registry
}
LINKED = {
    "gaussian/log": lambda eta: PLAIN["gaussian"](np.exp(eta)),
    "gaussian/inverse": lambda eta: PLAIN["gaussian"](1 / eta),
    "poisson/identity": lambda eta: PLAIN["poisson"](np.log(eta)),
    "poisson/sqrt": lambda eta: PLAIN["poisson"](2 * np.log(eta)),
    "gamma/identity": lambda eta: PLAIN["gamma"](np.log(eta)),
    "gamma/inverse": lambda eta: PLAIN["gamma"](-np.log(eta)),
    "binomial/log": lambda eta: stats.binom(TRIALS, np.exp(eta)),
}
LIMITS = {
    "none": {},
    "censored": {"censor_below": "floor", "censor_above": "ceiling", "interval_end": "end"},
    "truncated": {"truncate_below": "low", "truncate_above": "high"},
}
LIMITS["both"] = LIMITS["censored"] | LIMITS["truncated"]
NAMES = [*TRUTHS, *LINKED]


def case(name, limits):
    """Return a likelihood, a predictor, rows of every kind, and extras."""
    family, _, link = name.partition("/")
    spec = {"name": family, **LIMITS[limits]} | ({"link": link} if link else {})
    spec |= {"trials": "trials"} if family.endswith("binomial") and "neg" not in family else {}
    likelihood = Likelihood.parse(spec | ({"nu": "estimate"} if family == "student" else {}))
    unit = 1 if likelihood.discrete else 0.125 if family == "beta" else 0.375
    y = np.array([1, 2, 3, 4, 5, 6, 3, 3, 1, 6, 4, 2.0])
    y[0] = 0 if likelihood.has_zeros or likelihood.discrete else 1
    unlimited = np.arange(ROWS) % 3 == 0
    data = unit * pd.DataFrame(
        {
            "y": y,
            "end": y + np.isin(range(ROWS), [2, 3, 6]),
            "floor": np.where(np.arange(ROWS) == 11, -np.inf, 2),
            "ceiling": np.where(np.arange(ROWS) == 5, np.inf, 6),
            "low": np.where(unlimited, -np.inf, np.arange(ROWS) % 2 * (y > 1)),
            "high": np.where(np.roll(unlimited, 1), np.inf, 7),
        }
    )
    roles = {role: data.assign(trials=TRIALS)[at] for role, at in likelihood.roles.items()}
    extras = {e.name: np.array([TRUE_EXTRAS.get(e.name, 0.5)]) for e in likelihood.extras}
    eta = np.random.default_rng(0).uniform(0.3, 1.2, ROWS) * (-1 if name == "binomial/log" else 1)
    return likelihood, eta, Observed(likelihood.observe(data.y, roles)), extras


def limits_of(y):
    names = ("truncate_below", "censor_below", "censor_above", "truncate_above")
    ends = np.outer([-1, -1, 1, 1], np.full(ROWS, np.inf))
    return [y.columns.get(name, end) for name, end in zip(names, ends, strict=True)]


@pytest.mark.parametrize(("name", "limits"), [*product(NAMES, LIMITS)])
def test_density_residuals_mean_and_draws_match_scipy(name, limits):
    likelihood, eta, y, extras = case(name, limits)
    truth, (low, floor, ceiling, high) = (TRUTHS | LINKED)[name](eta), limits_of(y)
    seen = truth.cdf(high) - truth.cdf(low)

    def cdf(value):
        return (truth.cdf(np.clip(value, low, high)) - truth.cdf(low)) / seen

    value, end = y["y"], y.columns.get("interval_end", y["y"])
    kinds, before = [end <= floor, value >= ceiling, end > value], cdf(value - 1e-12)
    bounds = np.select(kinds, [0, before, cdf(value)], before), np.where(kinds[1], 1, cdf(end))
    bounds = bounds[0], np.where(kinds[0], cdf(floor), bounds[1])
    expected = np.where(np.any(kinds, 0), bounds[1] - bounds[0], density(truth, value) / seen)
    close(likelihood.log_density(eta, y, extras), np.log(expected), 1e-7)
    close(np.array(likelihood.cdf_bounds(eta, y, extras)), bounds, 1e-9)

    # The mean of what is recorded is the integral of its survival function.
    step = 1 if likelihood.discrete else 1 / 64
    grid = np.arange(-30, 130, step)[:, None] + step / 2
    recorded = np.select([grid < floor, grid >= ceiling], [0, 1], cdf(grid))
    close(likelihood.mean(eta, y, extras), -30 + step * (1 - recorded).sum(axis=0), 2e-4)

    draws = likelihood.simulate(np.random.default_rng(1), np.tile(eta, (2000, 1)), y, extras)
    for cut in np.unique(value)[1:-1] + 1e-9:
        share = np.select([cut < floor, cut >= ceiling], [0, 1], cdf(cut))
        assert_allclose((draws <= cut).mean(axis=0), share, atol=0.05)


@pytest.mark.parametrize(("name", "limits"), [*product([*NAMES, "huber"], ["none", "both"])])
def test_derivatives_batches_and_extras_by_row(name, limits):
    likelihood, eta, y, extras = case(name, limits)
    # The rows are independent, so a batch that moves each variable in turn gives every derivative.
    point, (_, score, hessian) = {"eta": eta} | extras, likelihood.row_expansion(eta, y, extras)
    moved = {
        key: values + 1e-5 * np.kron(np.eye(len(point))[at], [1, -1])[:, None]
        for at, (key, values) in enumerate(point.items())
    }
    jet, position = likelihood.jet(moved["eta"], y, moved, 1), list(point).index

    def difference(batch, key):
        return (batch[2 * position(key)] - batch[2 * position(key) + 1]) / 2e-5

    for key in point:
        close(score[key], difference(jet.value, key))
    for (one, other), second in hessian.items():
        if {one, other} <= point.keys():
            close(second, difference(jet.first[one], other), 1e-5)
    check_extras_by_row(likelihood, eta, y, extras)
    assert Likelihood.parse(json.loads(json.dumps(likelihood.to_dict()))) == likelihood
    assert pickle.loads(pickle.dumps(likelihood)).name == name.partition("/")[0]


@pytest.mark.parametrize(("name", "limits"), [*product([*TRUTHS, "huber"], list(LIMITS)[1:])])
def test_far_tails_keep_their_derivatives(name, limits):
    likelihood, eta, y, extras = case(name, limits)
    # A truncated density is a ratio of two tails, whose logs must stay small enough to subtract.
    for far in (-1, 1) * np.array(30 if limits == "censored" else 7):
        at, step = eta + far, 1e-3
        value, score, hessian = likelihood.row_expansion(at, y, extras)
        above, below = (likelihood.row_expansion(at + h, y, extras) for h in (step, -step))
        close(value, (above[0] + below[0] - step**2 * hessian["eta", "eta"]) / 2, 1e-8)
        close(score["eta"], (above[0] - below[0]) / (2 * step), 1e-5)


@pytest.mark.parametrize("name", [*PLAIN, "huber"])
def test_pymc_has_the_same_tails(name):
    import pytensor
    import pytensor.tensor as pt

    family, eta, y, extras = case(name, "none")
    value, inputs = np.maximum(y["y"], y["y"][1]), {key: pt.dscalar() for key in extras}
    inputs["eta"] = pt.dvector()
    tails = [family.pymc_log_cdf(value, inputs["eta"], y, inputs, upper) for upper in (False, True)]
    total, mode = (tails[0] + 2 * tails[1]).sum(), pytensor.compile.mode.Mode("py", None)
    outputs = [total, *pt.grad(total, [*inputs.values()])]
    found = pytensor.function([*inputs.values()], outputs, mode=mode)(
        *(at[0] for at in extras.values()), eta
    )
    lower, upper = (family.log_cdf_jet(value, eta, y, extras, side, 1) for side in (False, True))
    expected = lower + 2 * upper
    close(found[0], expected.value.sum(), 1e-10)
    close([at.sum() for at in found[1:]], [expected.first[key].sum() for key in inputs], 1e-7)


@pytest.mark.parametrize(
    ("name", "limits"),
    [("exponential", "both"), ("poisson/sqrt", "none"), ("binomial/log", "none")],
)
def test_pymc_has_the_same_density_and_gradient(name, limits):
    likelihood, eta, y, extras = case(name, limits)
    check_pymc(likelihood, y, extras, [eta, 2 * eta])


@pytest.mark.parametrize("dispersion", [0, 1e-9, 1e-3])
def test_a_censored_negative_binomial_reaches_the_poisson_limit(dispersion):
    likelihood, eta, y, _ = case("negative-binomial", "censored")
    at, beyond = (
        likelihood.row_expansion(eta, y, {"dispersion": np.array([dispersion + h])})
        for h in (0, 1e-6)
    )
    close(at[1]["dispersion"], (beyond[0] - at[0]) / 1e-6, 1e-4)
    close(at[0], case("poisson", "censored")[0].log_density(eta, y, {}), 1e-12 + 20 * dispersion)


@pytest.mark.parametrize("name", ["gaussian", "gamma", "poisson", "negative-binomial"])
def test_draws_from_an_interval_that_is_almost_never_reached(name):
    likelihood = Likelihood.parse({"name": name, "truncate_below": 40})
    at = np.zeros((1000, 1)), Observed({}), {"sigma": 0.8, "shape": 1.7, "dispersion": 0.5}
    draws = likelihood.simulate(np.random.default_rng(0), *at)
    assert draws.min() > 40
    assert abs(draws.mean() - likelihood.mean(*at)[0, 0]) < 4 * draws.std() / 1000**0.5


def test_incomplete_functions_beyond_underflow():
    counts = np.arange(4000)
    for mean, k in [(1000, 20), (2, 400)]:
        logs, upper = stats.poisson.logpmf(counts, mean), mean > k
        expected = special.logsumexp(logs[(counts <= k) == upper])
        close(log_gamma_cdf(k + 1, np.log([mean]), upper), expected, 1e-12)
    expected = special.logsumexp(stats.binom.logpmf(counts[2500:], 3000, 0.3))
    close(log_beta_cdf(2500, 501, np.log([0.3]), np.log([0.7])), expected, 1e-12)


def test_hubers_limits_match_its_integral():
    huber = bl.likelihoods.Huber(sigma=0.8)

    def moment(power):
        def integrand(y):
            at = np.zeros(1), Observed({"y": np.r_[y]}), huber.fixed
            return y**power * np.exp(huber.log_density(*at))[0]

        return integrate.quad(integrand, -0.5, 3, points=[1.076])[0]

    truncated = replace(huber, truncate_below=-0.5, truncate_above=3)
    close(truncated.mean(np.zeros(1), Observed({}), huber.fixed), moment(1) / moment(0), 1e-9)
    close(
        huber.log_between(-0.5, 3, np.zeros(1), Observed({}), huber.fixed).value, np.log(moment(0))
    )


@pytest.mark.parametrize(("power", "dispersion"), [(1.05, 1), (1.5, 0.001), (1.5, 20), (1.97, 0.5)])
def test_tweedie_is_a_poisson_sum_of_gammas(power, dispersion):
    y, claims = np.array([0, 0.01, 1.9, 2, 30]), np.arange(1, 20_000)[:, None]
    rate, scale = (
        2 ** (2 - power) / dispersion / (2 - power),
        dispersion * (power - 1) * 2 ** (power - 1),
    )
    sizes = stats.gamma.logpdf(y[1:], claims * (2 - power) / (power - 1), scale=scale)
    expected = np.r_[-rate, special.logsumexp(stats.poisson.logpmf(claims, rate) + sizes, axis=0)]
    at = np.full(5, np.log(2)), Observed({"y": y}), {"power": power, "dispersion": dispersion}
    close(bl.likelihoods.Tweedie().log_density(*at), expected, 1e-10)


@pytest.mark.parametrize(("power", "dispersion"), [(1.05, 1), (1.5, 0.001), (1.5, 20), (1.97, 0.5)])
@pytest.mark.parametrize("upper", [False, True])
def test_tweedies_tails_are_those_of_its_claims(power, dispersion, upper):
    y, claims = np.array([0.5, 1.9, 2, 3.5]), np.arange(1, 5000)[:, None]
    rate = 2 ** (2 - power) / dispersion / (2 - power)
    sizes = stats.gamma(
        claims * (2 - power) / (power - 1), scale=2 * (power - 1) / (2 - power) / rate
    )
    terms = stats.poisson.logpmf(claims, rate) + (sizes.logsf if upper else sizes.logcdf)(y)
    expected = np.logaddexp(special.logsumexp(terms, axis=0), -np.inf if upper else -rate)
    at = np.full(4, np.log(2)), Observed({}), {"power": power, "dispersion": dispersion}
    close(bl.likelihoods.Tweedie().log_cdf(y, *at, upper), expected, 1e-9)


def test_tweedies_tail_ends_where_rounding_hides_its_terms():
    at = np.array([-100.0]), Observed({}), {"power": 1.5, "dispersion": 2.0}
    close(bl.likelihoods.Tweedie().log_cdf(np.ones(1), *at, upper=True), -np.exp(50), 1e-9)
