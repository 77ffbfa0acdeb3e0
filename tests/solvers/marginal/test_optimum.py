"""On small random-slope data, where optimisers stop early, the likelihood is never below lme4's.

`lme4_logliks.txt` holds the best of three runs of lme4's `lmer(y ~ x + (x | g), REML = FALSE)` on
each data set: nloptwrap on x as given, and bobyqa and Nelder-Mead on x standardised.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl


def small(seed):
    rng = np.random.RandomState(seed)  # This generator's stream is frozen.
    levels = rng.randint(3, 15)
    g = np.repeat(np.arange(levels), rng.randint(3, 9, levels))
    x = (
        rng.normal(size=len(g))
        + rng.choice([0, 2, 10])
        + rng.choice(2) * rng.normal(size=levels)[g]
    )
    u = rng.normal(size=(levels, 2)) @ (rng.normal(size=(2, 2)) * rng.choice([0, 0.3, 1, 3], 2))
    return pd.DataFrame(
        {"g": g, "x": x, "y": x + u[g, 0] + u[g, 1] * x + rng.standard_t(5, len(g))}
    )


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_no_fit_is_below_the_best_of_lme4(first):
    best = np.loadtxt(Path(__file__).with_name("lme4_logliks.txt"))
    for seed in range(first, first + 50):
        fit = bl.Model("y ~ x + (x | g)", small(seed)).mle()
        assert fit.loglik > best[seed] - 1e-6, seed
        assert np.isfinite(fit.se).all(), seed
