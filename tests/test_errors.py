"""A slip in a call gets an error that names the way out."""

import pandas as pd
import pytest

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


@pytest.mark.parametrize(
    ("call", "right"),
    [
        (lambda model: model.mle(slover="auto"), "solver"),
        (lambda model: model.map(engin="pymc"), "engine"),
        (lambda model: model.mle().summary(levle=0.9), "level"),
        (lambda model: model.mle().predict(FIELD, levels=0.9), "level"),
        (lambda model: model.sample(sed=1), "seed"),
        (lambda model: model.compare(findmap=False), "find_map"),
        (lambda model: model.prior_predictive(draw=1), "draws"),
        (lambda model: model.replace(priors="uniform"), "prior"),
        (lambda model: bl.NaiveBayes("plot ~ rain", FIELD).sample(chain=1), "chains"),
        (lambda model: bl.LDA("plot ~ rain", FIELD, weight="rows"), "weights"),
    ],
)
def test_a_misspelt_keyword_gets_the_right_one(call, right):
    with pytest.raises(bl.SpecError, match=f"Did you mean '{right}'"):
        call(bl.Model("crop ~ rain", FIELD))
