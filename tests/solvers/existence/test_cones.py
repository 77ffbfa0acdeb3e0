"""Separated classes under heavy-tailed priors: long tails are kept, and infinite mass refused."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bayeslin as bl
from bayeslin.samplers import hmc
from bayeslin.samplers.target.density import Target


def student(nu):
    return {"name": "student", "nu": nu, "scale": 2.5}


def one_class_apart(classes, apart, weights, rows=90, columns=3):
    """Return columns, and random classes of which one is marked off by a score of the first few."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    others = rng.choice(np.delete(np.arange(classes), apart), rows)
    return X, np.where(X[:, : len(weights)] @ weights > 0.7, apart, others)


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(hmc, "Chains", None)


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize("likelihood", ["softmax", "multiclass-hinge"])
@pytest.mark.parametrize(
    ("classes", "apart", "rows", "columns"),
    [(3, 0, 90, 1), (3, 2, 90, 3), (5, 1, 60, 40), (4, 3, 5000, 2)],
)
def test_cauchy_on_a_column_that_marks_off_one_class(likelihood, classes, apart, rows, columns):
    X, y = one_class_apart(classes, apart, [1], rows, columns)
    with pytest.raises(bl.NoEstimateError, match="improper.*separated by 'x0', which.*Cauchy"):
        bl.Model.from_arrays(X, y, likelihood=likelihood, prior=student(1)).sample(seed=1)


@pytest.mark.usefixtures("no_sampling")
def test_two_columns_whose_tails_add_up_to_cauchys():
    X, y = one_class_apart(4, 1, [1, -1], columns=5)
    with pytest.raises(bl.NoEstimateError, match="improper.*separated by 'x0'.* 'x1', which"):
        bl.Model.from_arrays(X, y, likelihood="softmax", prior=student(0.5)).sample(seed=1)


@pytest.mark.usefixtures("no_sampling")
def test_two_classes_that_each_need_the_other_column():
    X = np.random.default_rng(0).normal(size=(120, 4))
    y = np.c_[X[:, :2], np.zeros(len(X))].argmax(axis=1)
    with pytest.raises(bl.NoEstimateError, match="improper.*separated by 'x0'.* 'x1', which"):
        bl.Model.from_arrays(X, y, likelihood="softmax", prior=student(1)).sample(seed=1)


def test_one_row_on_the_wrong_side_makes_it_proper():
    X, y = one_class_apart(3, 2, [1], rows=5000, columns=1)
    y[np.argsort(X[:, 0])[100]] = 2
    posterior = bl.Model.from_arrays(X, y, likelihood="softmax", prior=student(1)).sample(seed=1)
    assert posterior.engine == "metropolis"


def test_a_cone_is_found_beside_groups_with_no_events():
    X, y = one_class_apart(3, 2, [1, 1], rows=200)
    rare = np.arange(200)[:, None] == np.flatnonzero(y == 0)[:6]
    model = bl.Model.from_arrays(np.c_[X, rare], y, likelihood="softmax", prior=student(3))
    heaviest = Target(model.map()._problem).cones[0]
    assert len(heaviest) == 3  # The class's intercept and its two slopes.


@pytest.mark.parametrize(("nu", "weights"), [(2, [1]), (1, [1, 1])])
def test_the_far_tail_of_one_separated_class(nu, weights):
    """Far out, the mass beyond a radius r falls as r^-(Σ nu - 1): here as 1 / r."""
    X, y = one_class_apart(3, 2, weights, rows=40, columns=len(weights))
    posterior = bl.Model.from_arrays(X, y, likelihood="softmax", prior=student(nu)).sample(seed=1)
    slope = posterior.idata["posterior"]["coef"].sel(term="x0").to_numpy()[..., -1]
    far = np.quantile(slope, 0.7)
    assert np.mean(slope > 10 * far) == pytest.approx(0.03, abs=0.012)


def test_separation_within_one_group_against_quadrature():
    """The other group's rows are not separated, and share no parameter with these."""
    rng = np.random.default_rng(1)
    X, inside = rng.normal(size=(70, 2)), np.arange(70) < 30
    y = np.where(inside, X.sum(axis=1) > 0, rng.random(70) < 0.5)
    design = np.c_[X * inside[:, None], X * ~inside[:, None]]
    model = bl.Model.from_arrays(
        design, y, likelihood="bernoulli", prior=student(1), intercept=False
    )
    radius, angle = np.geomspace(0.1, 1e6, 400), np.linspace(0, np.pi / 2, 300)
    coef = radius[:, None, None] * np.c_[np.cos(angle), np.sin(angle)]
    joint = -np.logaddexp(0, coef @ X[inside].T * (1 - 2 * y[inside])).sum(-1)
    joint += stats.cauchy.logpdf(coef, 0, 2.5).sum(-1)
    mass = softmax(logsumexp(joint, axis=1) + 2 * np.log(radius))
    levels = np.array([0.01, 0.5, 0.99])
    quantiles = np.interp(levels, mass.cumsum() - mass / 2, radius)
    lengths = np.linalg.norm(model.sample(4000, seed=1)._draws.reported[..., :2], axis=-1)
    shares = np.mean(lengths.reshape(-1, 1) < quantiles, axis=0)
    np.testing.assert_array_less(np.abs(shares - levels), [0.004, 0.025, 0.004])
