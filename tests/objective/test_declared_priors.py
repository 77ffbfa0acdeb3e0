"""A prior falls on the parameters as the user named and coded them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayeslin as bl

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FIELD = pd.DataFrame(
    {
        "plot": ["north", "east", "west"] * 2,
        "rows": [8, 4, 6] * 2,
        "rain": [1.0, 2, 4, 8, 16, 32],
        "crop": [7, 2, 10, 9, 4, 14],
    }
)


def mle(formula, data=FIELD, **settings):
    return bl.Model(formula, data, **settings).mle()


def test_prior_on_takes_a_term_as_it_was_typed():
    pinned = {"name": "gaussian", "scale": 1e-9}
    model = bl.Model("crop ~ rows:I(rain^2)", FIELD, prior_on={"I(rain^2):rows": pinned})
    assert model.map().coef.to_numpy() == pytest.approx([46 / 6, 0], abs=1e-6)
    with pytest.raises(bl.SpecError, match="twice"):
        model.replace(prior_on={"I(rain^2):rows": pinned, "rows:I(rain**2)": "uniform"})


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (False, True), ("dead", "alive")])
def test_the_event_moves_the_sign_and_not_the_probabilities(labels):
    data = pd.DataFrame({"y": [labels[0]] + [labels[1]] * 4})
    for event, sign in zip(labels, (-1, 1), strict=True):
        fit = mle("y ~ 1", data, likelihood={"name": "bernoulli", "event": event})
        assert fit.coef.item() == pytest.approx(sign * np.log(4))
        assert fit.predict_proba(data).iloc[0].to_dict() == pytest.approx(
            {labels[0]: 0.2, labels[1]: 0.8}
        )


@pytest.mark.parametrize("prior", ["gaussian", "laplace"])
def test_the_reference_class_changes_no_penalised_probability(prior):
    first, other = (
        bl.Model(
            "plot ~ rain + crop",
            FIELD,
            likelihood={"name": "softmax", "reference": reference},
            prior={"name": prior, "lam": 1},
        )
        .map()
        .predict_proba(FIELD)
        for reference in ("east", "west")
    )
    assert other[first.columns].to_numpy() == pytest.approx(first.to_numpy(), abs=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_prior_on_the_intercept_is_on_the_reported_one(store):
    X = np.column_stack([np.ones(6), FIELD.rain + 50])
    model = bl.Model.from_arrays(
        store(X[:, 1:]),
        FIELD.crop,
        likelihood={"name": "gaussian", "sigma": 1},
        prior={"name": "gaussian", "lam": 3, "mean": 1},
        prior_on={"Intercept": {"name": "gaussian", "scale": 0.5, "mean": -2}},
        offset=FIELD.rows.to_numpy(),
    )
    cov = np.linalg.inv(X.T @ X + np.diag([4, 3]))
    expected = cov @ (X.T @ (FIELD.crop - FIELD.rows) + [-8, 3])
    posterior = model.sample(seed=0)
    assert model.map().coef.to_numpy() == pytest.approx(expected)
    assert [*posterior.coef, *posterior.sd] == pytest.approx([*expected, *np.sqrt(cov.diagonal())])


@pytest.mark.parametrize(
    "settings",
    [{"prior": "beta"}, {"prior": "dirichlet"}, {"share_prior": {"name": "beta", "a": 1, "b": 9}}],
)
@pytest.mark.parametrize("cls", [bl.NaiveBayes, bl.LDA])
def test_a_prior_that_covers_nothing_is_not_ignored(cls, settings):
    with pytest.raises(bl.SpecError, match="covers nothing"):
        cls("plot ~ rain", FIELD, **settings)
