"""What a printed model says."""

import pytest
from families import FAMILIES, model_of

MODELS = [(family, "gaussian") for family in FAMILIES] + [
    ("gaussian", "elastic-net"),
    ("gaussian", "l0"),
    ("bernoulli", "jeffreys"),
]


@pytest.mark.parametrize(("family", "prior"), MODELS)
def test_every_model_prints_its_loss_and_a_prior_for_each_column(family, prior):
    described = model_of(family, prior=prior).describe()
    assert "η" in described.notes[0]
    assert "flat" not in described.frame.loc[["x0", "x1"], "prior"].tolist()
