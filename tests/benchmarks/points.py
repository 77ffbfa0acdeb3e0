"""Point estimates beside their peers, from the user's data to the coefficients.

Each peer runs at the loosest power of ten for its tolerance that gets within 1e-8 of our objective,
which is the widest gap that we certify, and our objective must be no worse than any peer's. A peer
that never gets there, as liblinear with its penalised intercept, runs at the loosest that a tighter
one does not improve on. A note gives the ratio for a user who is content with 1e-6.
"""

import gc
import shutil
import subprocess
import tempfile
import timeit
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn import clone, linear_model, svm

import bayeslin as bl
from tests.benchmarks.harness import Row, timed

SAME, ROUGH = 1e-8, 1e-6
UNIT_NOISE = {"name": "gaussian", "sigma": 1}
LOSSES = {
    "gaussian": lambda eta, y: np.sum((y - eta) ** 2) / 2,
    "laplace": lambda eta, y: np.abs(y - eta).sum(),
    "bernoulli": lambda eta, y: np.sum(np.logaddexp(0, eta) - y * eta),
    "poisson": lambda eta, y: np.sum(np.exp(eta) - y * eta + special.gammaln(y + 1)),
    "hinge": lambda eta, y: np.maximum(0, 1 - (2 * y - 1) * eta).sum(),
    "softmax": lambda eta, y: np.sum(special.logsumexp(eta, 1) - eta[np.arange(len(y)), y]),
}


@cache
def features(rows, columns, kind):
    """Return dense columns that share a factor, sparse ones, or five numbers beside a factor."""
    rng = np.random.default_rng(0)
    if kind == "dense":
        X = rng.standard_normal((rows, columns))
        X += 0.5 * rng.standard_normal((rows, 1))
        return X
    if kind == "sparse":  # Some columns are common and most are rare, as words are.
        where = np.repeat(np.arange(rows), 40), (columns * rng.random(40 * rows) ** 3).astype(int)
        return sparse.csr_matrix((rng.exponential(size=40 * rows), where), (rows, columns))
    codes = np.arange(rows) % columns
    if kind == "uneven factor":  # Every level is seen, and a few hold most of the rows.
        codes[columns:] = columns * rng.random(rows - columns) ** 3
    levels = sparse.eye(columns, format="csr")[codes, 1:]
    return sparse.hstack([rng.standard_normal((rows, 5)), levels], format="csr")


def simulate(family, rows, columns, kind="dense"):
    X, rng = features(rows, columns, kind), np.random.default_rng(1)
    coef = rng.standard_normal((X.shape[1], 10 if family == "softmax" else 1))
    coef[50 if kind == "dense" else 500 :] = 0
    eta = X @ coef
    eta = np.squeeze((eta - eta.mean(axis=0)) / eta.std(axis=0))
    draw = {
        "gaussian": lambda: eta + rng.standard_normal(rows),
        "laplace": lambda: eta + rng.standard_t(3, rows),
        "poisson": lambda: rng.poisson(np.exp(1 + eta / 2)),
        "softmax": lambda: (eta + rng.gumbel(size=eta.shape)).argmax(axis=1),
    }
    return X, draw.get(family, lambda: (2 * eta + rng.logistic(size=rows) > 0).astype(int))()


def ours(family, X, y, l1=0, l2=0):
    likelihood = UNIT_NOISE if family == "gaussian" and (l1 or l2) else family
    prior = {"name": "laplace" if l1 else "gaussian", "lam": l1 or l2} if l1 or l2 else "uniform"
    if isinstance(X, pd.DataFrame):
        return bl.Model("y ~ .", X, likelihood=likelihood, prior=prior).map()
    return bl.Model.from_arrays(X, y, likelihood=likelihood, prior=prior).map()


def peers(family, X, l1, l2):
    """Return each peer as a function from a tolerance to an estimator."""
    import celer
    import glum
    import skglm

    (n, p), logistic = X.shape, linear_model.LogisticRegression
    dense, slow = not sparse.issparse(X), {"max_iter": 100_000}
    strength = {"alpha": (l1 or l2) / n}
    if family == "hinge":  # liblinear penalises the intercept, so it is given a large column.
        svc = partial(svm.LinearSVC, loss="hinge", C=1 / l2, intercept_scaling=3, **slow)
        return {"scikit-learn": lambda tol: svc(tol=100 * tol, random_state=0)}
    if l1 and family == "gaussian":
        return {
            "scikit-learn": lambda tol: linear_model.Lasso(tol=tol, **strength, **slow),
            "celer": lambda tol: celer.Lasso(tol=tol, **strength),
            "skglm": lambda tol: skglm.Lasso(tol=tol, **strength),
        }
    if l1:
        liblinear = partial(logistic, solver="liblinear", intercept_scaling=100, l1_ratio=1)
        return {
            "scikit-learn": lambda tol: liblinear(C=1 / l1, tol=tol, random_state=0),
            "skglm": lambda tol: skglm.SparseLogisticRegression(tol=tol, **strength),
        }
    if family == "gaussian":
        solver = "cholesky" if dense else "sparse_cg"
        found = {"scikit-learn": lambda tol: linear_model.Ridge(l2, solver=solver, tol=tol)}
    else:
        poisson = partial(linear_model.PoissonRegressor, **strength)
        make = poisson if family == "poisson" else partial(logistic, C=1 / l2 if l2 else np.inf)
        found = {
            f"scikit-learn {solver}": lambda tol, s=solver: make(solver=s, tol=tol, **slow)
            for solver in ("lbfgs", "newton-cholesky" if p <= 50 else "newton-cg")
        }
        if p > 50 and not l2:  # With no penalty it is over ten times slower than Newton-CG.
            del found["scikit-learn lbfgs"]
    if p <= 50:
        name = {"bernoulli": "binomial", "gaussian": "normal"}.get(family, family)
        glm = partial(glum.GeneralizedLinearRegressor, family=name, l1_ratio=0, **strength)
        found["glum"] = lambda tol: glm(gradient_tol=tol)
    return found


def attempts(make, X, y, excess_of):
    """Tighten a peer until it reaches our objective. Return each fit, its time and its excess."""
    tried = []
    for tolerance in 10.0 ** -np.arange(3, 11):
        peer = make(tolerance)
        took = timeit.timeit(partial(peer.fit, X, y), number=1)
        tried.append((peer, took, excess_of(peer)))
        if tried[-1][-1] < SAME:
            break
        # One tighter tolerance may stop at the same step, but two that gain little show a floor.
        if len(tried) > 2 and tried[-1][-1] > tried[-3][-1] * 0.9 and tolerance < 1e-6:
            return tried[:-2]
    return tried


def race(family, shape, target, work, l1=0, l2=0, formula=False):
    X, y = simulate(family, *shape)

    def objective(intercept, coef):
        penalty = l1 * np.abs(coef).sum() + l2 * np.sum(coef**2) / 2
        return LOSSES[family](np.squeeze(X @ coef.T + intercept), y) + penalty

    rivals = peers(family, X, l1, l2)
    gc.freeze()  # The collection before each call would otherwise walk all the peers' modules.
    seconds, fit = timed(partial(ours, family, X, y, l1, l2), budget=1)
    coef = fit.coef.to_numpy()
    value = fit.objective if family == "softmax" else objective(coef[0], coef[1:])
    times, rough, notes = {}, {}, []
    for name, make in rivals.items():
        tried = attempts(make, X, y, lambda p: float(objective(p.intercept_, p.coef_) / value - 1))
        peer, took, excess = tried[-1]
        assert excess > -SAME, f"{name} found a lower objective, by {-excess:.1e}"
        again = timeit.repeat(partial(clone(peer).fit, X, y), number=1, repeat=1 + 2 * (took < 0.5))
        times[name] = min(took, *again)
        rough[name] = min([times[name], *(took for _, took, above in tried if above < ROUGH)])
        notes += [f"{name} stops {excess:.0e} above our objective"] * (excess >= SAME)
    if min(rough.values()) < 0.9 * min(times.values()):
        notes.append(f"{min(rough.values()) / seconds:.2g}× if the peer stops within 1e-6")
    slower = sorted(times, key=times.get)[1:]
    notes += [f"{times[name] / seconds:.1f}× against {name}" for name in slower]
    if formula:
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        through, _ = timed(partial(ours, family, frame, y, l1, l2), budget=1)
        notes.append(f"by formula, {through / seconds:.2f}× the time")
    return Row(work, seconds, times, target=target, note="; ".join(notes))


def absolute_error(work):
    X, y = simulate("laplace", 100_000, 20)
    seconds, fit = timed(partial(ours, "laplace", X, y))
    if not shutil.which("Rscript"):
        return Row(work, seconds, {}, note="no Rscript on the PATH, so no peer")
    script = """
        d <- matrix(readBin(commandArgs(TRUE), "double", 2.2e6), ncol = 22, byrow = TRUE)
        x <- d[, -1]; y <- d[, 1]; fit <- function() quantreg::rq.fit(x, y, method = "pfn")
        loss <- sum(abs(y - x %*% fit()$coefficients))
        cat(min(replicate(7, system.time(fit())[["elapsed"]])), sprintf("%.17g", loss))
    """
    with tempfile.TemporaryDirectory() as folder:
        data, program = Path(folder, "data"), Path(folder, "fit.R")
        np.c_[y, np.ones(len(y)), X].tofile(data)
        program.write_text(script)
        output = subprocess.run(
            ["Rscript", program, data], capture_output=True, text=True, check=False
        )
    if output.returncode:
        return Row(work, seconds, {}, note="R has no quantreg, so no peer")
    took, loss = map(float, output.stdout.split())
    assert fit.extras["scale"] * len(y) <= loss * (1 + 1e-12)
    return Row(work, seconds, {"quantreg pfn": took}, target=2)


def scaling(family, rows, columns, work):
    X, y = simulate(family, rows, columns)
    tenth, _ = timed(partial(ours, family, X[: rows // 10], y[: rows // 10]), budget=0.5)
    seconds, _ = timed(partial(ours, family, X, y), budget=0.5)
    tracemalloc.start()
    ours(family, X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note = f"{seconds / tenth:.1f}× the time of a tenth; peak extra memory {peak / X.nbytes:.2f}× X"
    return Row(work, seconds, {}, note=note)


def cases():
    tall, wide = (1_000_000, 50), (1000, 20_000)
    words, factor = (20_000, 50_000, "sparse"), (100_000, 5000, "factor")
    yield "least squares, 1,000,000 × 50", partial(race, "gaussian", tall, 2, formula=True)
    yield "ridge, 1,000,000 × 50", partial(race, "gaussian", tall, 2, l2=10)
    yield "logistic, 1,000,000 × 50", partial(race, "bernoulli", tall, 2, formula=True)
    yield "Poisson, 1,000,000 × 50", partial(race, "poisson", tall, 2)
    yield "absolute error, 100,000 × 20", absolute_error
    yield "wide lasso, 1,000 × 20,000", partial(race, "gaussian", wide, 1, l1=100)
    yield "wide ridge, 1,000 × 20,000", partial(race, "gaussian", wide, 1, l2=1000)
    yield "sparse L1 logistic, 20,000 × 50,000", partial(race, "bernoulli", words, 1, l1=4)
    yield "hinge, 100,000 × 20", partial(race, "hinge", (100_000, 20), 1, l2=10)
    yield "wide hinge, 1,000 × 20,000", partial(race, "hinge", wide, 1, l2=1000)
    yield "sparse hinge, 20,000 × 50,000", partial(race, "hinge", words, 1, l2=30)
    yield "softmax, 10 classes, 20,000 × 200", partial(race, "softmax", (20_000, 200), 1, l2=1)
    yield "5,000 levels, least squares", partial(race, "gaussian", factor, 1)
    uneven = (*factor[:2], "uneven factor")
    yield "5,000 levels of uneven size, least squares", partial(race, "gaussian", uneven, 1)
    yield "5,000 levels, ridge logistic", partial(race, "bernoulli", factor, 1, l2=1)
    yield "5,000 levels, Poisson MLE", partial(race, "poisson", factor, 1)
    for family in ("gaussian", "bernoulli", "laplace"):
        yield f"scaling, {family}, 1,000,000 × 50", partial(scaling, family, *tall)
