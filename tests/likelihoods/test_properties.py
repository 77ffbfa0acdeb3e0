"""What must hold for every family, on data that Hypothesis chooses."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, model_of, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayeslin as bl

every_family = pytest.mark.parametrize("family", FAMILIES)
quick = settings(max_examples=6, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)
priors = st.sampled_from(["gaussian", "laplace"])


def assert_same_fit(one, other):
    """Ties leave a choice of optima, which share only their objective."""
    assert one.objective == pytest.approx(other.objective, rel=1e-8)
    if not any("others" in note for note in one.notes):
        assert one._vector == pytest.approx(other._vector, rel=1e-5, abs=1e-6)


@every_family
@quick
@given(seed=seeds, prior=priors)
def test_the_order_of_the_rows_does_not_matter(family, seed, prior):
    data, _ = simulate(family, rows=81, seed=seed)
    shuffled = data.sample(frac=1, random_state=seed)
    assert_same_fit(*(model_of(family, rows, prior=prior).map() for rows in (data, shuffled)))


@every_family
@quick
@given(seed=seeds, prior=priors, power=st.integers(-9, 9), shift=st.floats(-1e4, 1e4))
def test_default_priors_ignore_a_columns_units_and_origin(family, seed, prior, power, shift):
    data, _ = simulate(family, rows=81, seed=seed)
    model = model_of(family, data, prior=prior)
    shift *= not model.spec.likelihood.non_negative  # There, zero means that the cause is absent.
    moved = model_of(family, data.assign(x0=(data.x0 + shift) * 10.0**power), prior=prior).map()
    fit = model.map()
    assert moved.objective == pytest.approx(fit.objective, rel=1e-8)
    if not any("others" in note for note in fit.notes):
        slopes = np.ravel(moved.coef.loc["x0"]) * 10.0**power
        assert slopes == pytest.approx(np.ravel(fit.coef.loc["x0"]), rel=1e-5, abs=1e-6)


@every_family
@quick
@given(seed=seeds, prior=st.sampled_from(["gaussian", "laplace"]))
def test_sparse_and_dense_arrays_agree(family, seed, prior):
    data, _ = simulate(family, rows=81, columns=4, seed=seed)
    X = data.filter(like="x").to_numpy() * (np.random.default_rng(seed).random((81, 4)) < 0.6)
    roles = bl.likelihoods.Likelihood.parse(FAMILIES[family]).roles
    likelihood = FAMILIES[family] | {role: data[name].to_numpy() for role, name in roles.items()}
    assert_same_fit(
        *(
            bl.Model.from_arrays(matrix, data.y, likelihood=likelihood, prior=prior).map()
            for matrix in (X, sparse.csr_array(X))
        )
    )


@every_family
@quick
@given(
    seed=seeds,
    prior=st.sampled_from(
        [{"name": "gaussian", "lam": 3}, {"name": "laplace", "lam": 5}, "student", "elastic-net"]
    ),
)
def test_no_nearby_point_beats_the_map(family, seed, prior):
    fit = model_of(family, simulate(family, rows=60, seed=seed)[0], prior=prior).map()
    theta, rng = fit._solution.theta, np.random.default_rng(seed)
    steps = rng.normal(size=(300, len(theta))) * 10.0 ** rng.uniform(-6, -1.5, (300, 1))
    steps *= rng.random(steps.shape) < 0.6  # Moves along a kink as well as across it.
    with np.errstate(all="ignore"):
        assert fit._problem.objective(theta + steps).min() >= fit.objective - 1e-9


awkward = st.sampled_from([0.0, 0.0, 1.0, 1.0, 2.0, 3.0, -1.0, 0.5, 0.25, 1e-9, 1e9, 7.0])


@st.composite
def awkward_frames(draw):
    rows = draw(st.integers(1, 9))

    def column(values):
        return draw(st.lists(values, min_size=rows, max_size=rows))

    responses = [st.integers(0, 1), st.integers(0, 3), st.integers(1, 4), awkward]
    responses.append(st.sampled_from([0.1, 0.5, 0.9]))
    return pd.DataFrame(
        {
            "y": column(draw(st.sampled_from(responses))),
            "x0": column(awkward),
            "x1": column(st.integers(0, 2)),
            "event": column(st.integers(0, 1)),
            "stratum": column(st.integers(0, 1)),
            "trials": 4,
            "precision": 2.0,
        }
    )


@every_family
@settings(quick, max_examples=40)
@given(data=awkward_frames(), prior=st.sampled_from(["uniform", "gaussian", "laplace"]))
def test_any_input_gives_a_certified_answer_or_a_bayeslin_error(family, data, prior):
    with suppress(bl.BayeslinError):
        fit = model_of(family, data, prior=prior).map()
        assert np.isfinite(fit._vector).all()
        assert fit.optimality < 1e-3
        assert fit.summary().to_frame().shape[0] == len(fit._vector)
