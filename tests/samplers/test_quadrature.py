"""Skewed and heavy-tailed posteriors against quadrature, and sabotaged samplers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.objective.problem import Problem
from bayeslin.samplers import hmc
from bayeslin.samplers.gaussian import gibbs
from bayeslin.samplers.independence import evidence, metropolis
from bayeslin.samplers.target.bounds import Bounds
from bayeslin.samplers.target.density import Target

X = np.array([-1.7, -1.1, -0.6, -0.3, 0.2, 0.5, 0.9, 1.6])
LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
EVENTS, COUNTS = np.array([0, 0, 1, 0, 0, 1, 1, 1]), np.array([0, 0, 1, 0, 0, 3, 0, 2])
SEPARATED, GRADES = 1 * (X > 0), np.array([0, 0, 0, 2, 1, 0, 2, 2])
REAL = np.array([-0.9, 0.4, -1.2, 0.1, 0.7, -0.2, 3.1, 0.8])
STEPS = np.linspace(-1, 1, 502)[1:-1]
LINE, WIDE, POSITIVE = np.sinh(4 * STEPS), np.sinh(9 * STEPS), np.exp(7 * STEPS - 3)
TWO = {"name": "gaussian", "scale": 2}


@dataclass
class Case:
    """A model of two parameters a and b, in the reported order, with their log joint density."""

    formula: str
    y: np.ndarray
    settings: dict
    axes: tuple
    log_joint: object
    engines: tuple = ("metropolis", "hmc")

    def sample(self, engine):
        data = pd.DataFrame({"x": X, "size": np.abs(X), "y": self.y})
        return bl.Model(self.formula, data, **self.settings).sample(2500, seed=1, engine=engine)

    @cached_property
    def log_mass(self):
        a, b = self.axes
        with np.errstate(all="ignore"):
            density = self.log_joint(a[:, None, None], b[None, :, None])[..., 0]
        return np.nan_to_num(density, nan=-np.inf) + np.log(np.outer(*map(np.gradient, self.axes)))

    def error(self, posterior):
        """Return the largest miss of a quantile, in standard errors of 2,000 independent draws."""
        mass, misses = special.softmax(self.log_mass), []
        for at, axis in enumerate(self.axes):
            marginal = mass.sum(axis=1 - at)
            points = np.interp(LEVELS, marginal.cumsum() - marginal / 2, axis)
            below = (posterior._draws.reported[..., at].reshape(-1, 1) < points).mean(axis=0)
            misses.append(np.abs(below - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS) / 2000))
        return np.max(misses)


def rows(log_density):
    return log_density.sum(axis=-1, keepdims=True)


def logistic(y, eta):
    return rows(special.log_expit((2 * y - 1) * eta))


def horseshoe(w, scale):
    """The regularised horseshoe on one coefficient, with its local factor integrated out."""
    local = np.tan(np.pi / 2 * (np.arange(150) + 0.5) / 150)
    variance = 1 / ((X.std() / (scale * local)) ** 2 + 1 / 4)
    density = np.exp(-(w**2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    return np.log(density.mean(axis=-1, keepdims=True))


def ordinal(low, high):
    cdf = special.expit(np.concatenate(np.broadcast_arrays(-np.inf, low, high, np.inf), axis=-1))
    return rows(np.log(np.diff(cdf)[..., GRADES]))


KNOWN_NOISE = {"name": "gaussian", "sigma": 1.5}
HALF_NORMAL_SCALE = {"prior_scale": {"name": "gaussian", "scale": 1}}
CASES = {
    "separated": Case(
        "y ~ x",
        SEPARATED,
        {"likelihood": "bernoulli", "prior": {"name": "student", "scale": 2.5}},
        (WIDE, WIDE),
        lambda a, b: logistic(SEPARATED, a + b * X) + stats.t.logpdf(b, 3, scale=2.5),
    ),
    "sparse counts": Case(
        "y ~ x",
        COUNTS,
        {"likelihood": "poisson", "prior": "uniform"},
        (LINE, LINE),
        lambda a, b: rows(stats.poisson.logpmf(COUNTS, np.exp(a + b * X))),
    ),
    "dispersion": Case(
        "y ~ 1",
        COUNTS,
        {"likelihood": "negative-binomial", "prior": "uniform", "prior_on": {"dispersion": TWO}},
        (LINE, POSITIVE),
        lambda a, d: (
            rows(stats.nbinom.logpmf(COUNTS, 1 / d, 1 / (1 + d * np.exp(a))))
            + stats.halfnorm.logpdf(d, scale=2)
        ),
    ),
    "noisy-or": Case(
        "y ~ size",
        EVENTS,
        {"likelihood": "noisy-or", "prior": TWO},
        (POSITIVE, POSITIVE),
        lambda a, b: (
            rows(stats.bernoulli.logpmf(EVENTS, -np.expm1(-a - b * np.abs(X))))
            + stats.halfnorm.logpdf(b, scale=2)
        ),
    ),
    "thresholds": Case(
        "y ~ 1", GRADES, {"likelihood": "ordinal", "prior": "uniform"}, (LINE, LINE), ordinal
    ),
    "hinge": Case(
        "y ~ x",
        EVENTS,
        {"likelihood": "hinge", "prior": TWO},
        (LINE, LINE),
        lambda a, b: -rows(np.maximum(0, 1 - (2 * EVENTS - 1) * (a + b * X))) - b**2 / 8,
    ),
    "lasso": Case(
        "y ~ 0 + x",
        REAL,
        {"prior": {"name": "laplace", "lam": 3}},
        (LINE, POSITIVE),
        lambda w, s: rows(stats.norm.logpdf(REAL, w * X, s)) + stats.laplace.logpdf(w, scale=1 / 3),
        ("metropolis", "hmc", "gibbs"),
    ),
    "ridge": Case(
        "y ~ 0 + x",
        REAL,
        {"prior": {"name": "gaussian", "scale": 0.3, "mean": -0.2}},
        (LINE, POSITIVE),
        lambda w, s: rows(stats.norm.logpdf(REAL, w * X, s)) + stats.norm.logpdf(w, -0.2, 0.3),
        ("conjugate", "gibbs"),
    ),
    "learnt scale": Case(
        "y ~ 0 + x",
        REAL,
        {
            "likelihood": KNOWN_NOISE,
            "prior": {"name": "laplace", "lam": "learn"},
            "prior_on": HALF_NORMAL_SCALE,
        },
        (WIDE / 500, POSITIVE),
        lambda w, s: (
            rows(stats.norm.logpdf(REAL, w * X, 1.5))
            + stats.laplace.logpdf(w, scale=s)
            + stats.halfnorm.logpdf(s)
        ),
        ("metropolis", "hmc", "gibbs"),
    ),
    "horseshoe": Case(
        "y ~ 0 + x",
        REAL,
        {
            "likelihood": KNOWN_NOISE,
            "prior": {"name": "horseshoe", "slab_scale": 2},
            "prior_on": HALF_NORMAL_SCALE,
        },
        (WIDE[::2] / 500, POSITIVE[::2]),
        lambda w, s: (
            rows(stats.norm.logpdf(REAL, w * X, 1.5)) + horseshoe(w, s) + stats.halfnorm.logpdf(s)
        ),
        ("hmc", "gibbs"),
    ),
}
LARGEST_ERROR = 3.5


@pytest.mark.parametrize(
    ("name", "engine"), [(name, engine) for name, case in CASES.items() for engine in case.engines]
)
def test_quantiles(name, engine):
    assert CASES[name].error(CASES[name].sample(engine)) < LARGEST_ERROR


@pytest.mark.parametrize("name", [name for name in CASES if name != "hinge"])
def test_evidence(name):
    found = CASES[name].sample("auto").evidence
    assert found.se < 0.01
    assert found.value == pytest.approx(special.logsumexp(CASES[name].log_mass), abs=0.015)


@pytest.mark.parametrize("name", ["sparse counts", "dispersion", "horseshoe"])
def test_bridge_sampling(name):
    with computing():
        target = Target(CASES[name].sample("auto")._problem)
        found = evidence.by_bridge(target, np.random.default_rng(0))
    assert found.se < 0.01
    assert found.value == pytest.approx(special.logsumexp(CASES[name].log_mass), abs=4 * found.se)


def test_a_loss_has_no_evidence_and_says_that_its_posterior_is_generalised():
    posterior = CASES["hinge"].sample("auto")
    assert "generalised posterior" in posterior.diagnostics
    with pytest.raises(bl.SpecError, match="not a probability"):
        _ = posterior.log_evidence


def finite(change, rng):
    return np.abs(change) < 1e3


def no_slope(problem):
    return 0.0, np.zeros(len(problem))


SABOTAGE = [
    ("sparse counts", "metropolis", metropolis, "accept", lambda _, w, rng: np.arange(len(w))),
    ("lasso", "gibbs", gibbs, "accept", finite),
    ("sparse counts", "hmc", hmc, "accept", finite),
    ("lasso", "metropolis", Problem, "jacobian_terms", property(no_slope)),
    ("lasso", "gibbs", Problem, "jacobian_terms", property(no_slope)),
    ("noisy-or", "metropolis", Bounds, "log_jacobian", lambda *_: 0.0),
]


@pytest.mark.parametrize(("name", "engine", "owner", "part", "broken"), SABOTAGE)
def test_a_missing_correction_or_jacobian_is_caught(monkeypatch, name, engine, owner, part, broken):
    monkeypatch.setattr(owner, part, broken)
    monkeypatch.setattr(gibbs, "_MOST_THINNING", 1)
    try:
        posterior = CASES[name].sample(engine)
    except bl.ConvergenceError as error:
        posterior = error.posterior
    assert CASES[name].error(posterior) > LARGEST_ERROR
