"""Cross-validated penalties, timed from the arrays to the final fit."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from celer import celer_path
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold

import bayeslin as bl
from tests.benchmarks.harness import Row, timed

CV_GLMNET = """
suppressMessages(library(glmnet))
a <- commandArgs(TRUE); n <- as.integer(a[2]); p <- as.integer(a[3])
d <- matrix(readBin(a[1], "double", n * (p + 1)), n); x <- d[, -1]; y <- d[, 1]
run <- function() system.time(cv.glmnet(x, y, family = a[4], standardize = FALSE))[["elapsed"]]
cat(min(replicate(3, run())))
"""


def cases():
    yield "10-fold lasso path, 100,000 × 50", partial(lasso, 100_000, 50, 5)
    yield "10-fold lasso path, 1,000 × 20", partial(lasso, 1_000, 20, None)
    yield "10-fold L1 logistic path, 10,000 × 20", partial(logistic, "laplace")
    yield "10-fold L2 logistic path, 10,000 × 20", partial(logistic, "gaussian")
    yield "leave-one-out ridge, 100,000 × 50", ridge


def simulate(rows, columns):
    """Return columns with a correlation of 0.2, of which one in five matters."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2
    coef = rng.normal(size=columns) * (np.arange(columns) % 5 == 0)
    return X, X @ coef + rng.logistic(size=rows)


def ours(X, y, prior, likelihood="gaussian"):
    settings = {"likelihood": likelihood, "prior": {"name": prior, "lam": "cv"}}
    seconds, fit = timed(lambda: bl.Model.from_arrays(X, y, **settings).map())
    return seconds, f"{len(fit.tuning.lams)} values of lam"


def cv_glmnet(X, y, family):
    """Return glmnet's time by name, or nothing if R or glmnet is absent."""
    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data"), Path(folder, "time.R")
        np.c_[y, X].T.tofile(data)
        script.write_text(CV_GLMNET)
        command = ["Rscript", script, data, *map(str, X.shape), family]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    return {} if run.returncode else {"cv.glmnet": float(run.stdout)}


def celer_folds(X, y):
    """Solve each fold's path, which is most of what celer's LassoCV does."""
    for train, _ in KFold(10).split(X):
        rows, response = X[train] - X[train].mean(axis=0), y[train] - y[train].mean()
        celer_path(np.asfortranarray(rows), response, "lasso", tol=1e-4)


def beside_glmnet(peers):
    seconds = peers.get("cv.glmnet")
    return f"cv.glmnet took {seconds:.2g} s" if seconds else "cv.glmnet skipped: not installed"


def lasso(rows, columns, target, work):
    X, y = simulate(rows, columns)
    (seconds, grid), peers = ours(X, y, "laplace"), cv_glmnet(X, y, "gaussian")
    peers["scikit-learn"] = timed(lambda: LassoCV(cv=10).fit(X, y))[0]
    if rows <= 10_000:  # celer is built for wide data, and reads every row in every sweep.
        peers["celer"] = timed(partial(celer_folds, X, y))[0]
    return Row(work, seconds, peers, target=target, note=f"{grid}; {beside_glmnet(peers)}")


def logistic(prior, work):
    X, score = simulate(10_000, 20)
    y = score > 0
    seconds, note = ours(X, y, prior, "bernoulli")
    if prior == "laplace":
        peers = cv_glmnet(X, y, "binomial")
        return Row(work, seconds, peers, note=f"{note}; {beside_glmnet(peers)}")
    peer = LogisticRegressionCV(cv=10, scoring="neg_log_loss", solver="newton-cholesky")
    peers = {"scikit-learn": timed(lambda: peer.fit(X, y))[0]}
    return Row(work, seconds, peers, note=f"{note}; the peer tries 10")


def ridge(work):
    X, y = simulate(100_000, 50)
    seconds, note = ours(X, y, "gaussian")
    peer = RidgeCV(np.geomspace(1e-2, 1e8, 100))
    return Row(work, seconds, {"scikit-learn": timed(lambda: peer.fit(X, y))[0]}, note=note)
