"""The Pareto k by which a proposal is judged."""

import numpy as np
import pytest

from bayeslin.samplers.pareto import proposal_k


@pytest.mark.parametrize("k", [0.8, 1.2])
def test_a_heavy_tail_is_measured(k):
    log_weights = k * np.random.default_rng(0).standard_exponential((20, 10_000))
    assert np.mean([proposal_k(each) for each in log_weights]) == pytest.approx(k, abs=0.07)


def test_slight_bumps_on_level_weights_are_no_heavy_tail():
    bumps = 1e-6 * np.abs(np.random.default_rng(0).standard_cauchy(10_000))
    assert proposal_k(bumps) == 0


def test_a_weight_that_swamps_the_rest_is_the_heaviest_of_tails():
    with np.errstate(all="ignore"):
        assert proposal_k(np.r_[np.zeros(999), 2000]) == np.inf
