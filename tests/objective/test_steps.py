"""The default prior of a ranking stays weak, however one-sided the pairs are."""

import pandas as pd
import pytest

import bayeslin as bl


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("upsets", [0, 2, 20, 50])
def test_a_feature_that_nearly_always_wins_is_not_shrunk(upsets):
    items = pd.DataFrame({"x": [0.0, 1.0]}, index=["a", "b"])
    model = bl.Model.from_pairs("~ x", items, [("b", "a")] * (100 - upsets) + [("a", "b")] * upsets)
    mode = model.map().coef["x"]
    if upsets:
        mle = model.mle()
        assert mode == pytest.approx(mle.coef["x"], abs=0.4 * mle.se["x"])
    else:
        assert mode > 4.6  # The log odds of 100 to 1.
