"""The quick form of simulation-based calibration. `tests/calibration.py` is the full one."""

from functools import cache

import calibration
import numpy as np
import pytest

from bayeslin.objective.problem import Problem

REPLICATES = {"conjugate": 100, "metropolis": 16, "gibbs": 8, "hmc": 5, "wide": 3}
# HMC sums Tweedie's series at every step, for over a minute, so only the full form runs it.
CASES = [case for case in calibration.cases() if (case.engine, case.family) != ("hmc", "tweedie")]


@cache
def ranks(case):
    return calibration.ranks(case, REPLICATES[case.engine])[0]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_ranks_are_uniform(case):
    assert calibration.p_value(ranks(case)) > 1e-4


@pytest.mark.parametrize("engine", REPLICATES)
def test_ranks_are_uniform_over_all_families(engine):
    pooled = np.concatenate([ranks(case)[:, [0, -1]] for case in CASES if case.engine == engine])
    assert calibration.p_value(pooled) > 1e-3


def test_calibration_catches_a_likelihood_counted_four_times(monkeypatch):
    loss = Problem.loss
    monkeypatch.setattr(Problem, "loss", lambda *at: 4 * loss(*at))
    monkeypatch.setattr("bayeslin.samplers.target.density.mode_if_proper", lambda _: None)
    found, _ = calibration.ranks(calibration.Case("metropolis", "poisson"), 60)
    assert calibration.p_value(found) < 1e-3
