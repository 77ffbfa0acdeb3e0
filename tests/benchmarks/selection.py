"""Firth's estimate and subset selection, timed from the arrays to the fit."""

from functools import partial

import numpy as np
from abess import LinearRegression, LogisticRegression
from firthmodels import FirthLogisticRegression

import bayeslin as bl
from tests.benchmarks.harness import Row, timed

SUBSET_PEERS = {"gaussian": LinearRegression, "bernoulli": LogisticRegression}


def cases():
    for rows, columns in (200, 10), (100_000, 20):
        yield f"Firth logistic, {rows:,} × {columns}", partial(firth, rows, columns)
    for rows, columns in (200, 30), (5_000, 100):
        yield f"L0 least squares, {rows:,} × {columns}", partial(subset, "gaussian", rows, columns)
    for rows, columns in (200, 10), (20_000, 30):
        yield f"L0 logistic, {rows:,} × {columns}", partial(subset, "bernoulli", rows, columns)
    for rows, columns in (200, 15), (10_000, 200):
        yield f"spike-and-slab, {rows:,} × {columns}", partial(averaged, rows, columns)


def simulate(likelihood, rows, columns):
    """Return columns with a correlation of 0.2, of which one in five matters."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2
    y = X[:, ::5] @ rng.uniform(-1, 1, columns // 5) + rng.logistic(size=rows)
    return X, y if likelihood == "gaussian" else 1 * (y > 0)


def firth(rows, columns, work):
    X, y = simulate("bernoulli", rows, columns)

    def fit():
        found = bl.Model.from_arrays(X, y, likelihood="bernoulli", prior="jeffreys").map()
        return found.coef[1:], found.se

    ours, (coef, _) = timed(fit, 1)
    theirs, peer = timed(lambda: FirthLogisticRegression(backend="numpy").fit(X, y), 1)
    note = f"with standard errors; coefficients within {np.abs(coef - peer.coef_).max():.0e}"
    return Row(work, ours, {"firthmodels (NumPy)": theirs}, note=note)


def subset(likelihood, rows, columns, work):
    """Both minimise BIC. The peer is a heuristic, so its subset is refitted and scored too."""
    X, y = simulate(likelihood, rows, columns)
    model = partial(bl.Model.from_arrays, y=y, likelihood=likelihood)
    ours, fit = timed(lambda: model(X, prior=bl.priors.L0(np.log(rows) / 2)).map(), 1)
    theirs, peer = timed(lambda: SUBSET_PEERS[likelihood](ic_type="bic").fit(X, y), 1)
    excess = round(model(X[:, peer.coef_ != 0]).mle().bic - fit.bic, 1) + 0.0
    return Row(work, ours, {"abess": theirs}, note=f"{fit.engine}; the peer's BIC is {excess:+g}")


def averaged(rows, columns, work):
    X, y = simulate("gaussian", rows, columns)
    seconds, posterior = timed(lambda: bl.Model.from_arrays(X, y, prior="l0").sample(seed=0), 1)
    return Row(work, seconds, {}, note=f"{posterior.diagnostics.ess_bulk:,.0f} effective draws")
