"""A model's title names the kind of model that was fitted."""

import pytest

import bayeslin as bl


@pytest.mark.parametrize(
    ("terms", "title"),
    [
        ("age", "Least squares"),
        ("s(age)", "Linear regression (additive)"),
        ("s(age) + (1 | education)", "Linear regression (multilevel)"),
    ],
)
def test_only_an_unpenalised_fit_is_called_least_squares(terms, title):
    fit = bl.Model(f"income ~ {terms}", bl.datasets.load("anes96")).mle()
    assert fit.summary().heading.startswith(f"{title}: ")
