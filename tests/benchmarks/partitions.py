"""A logistic model on Parquet files, on two workers of 1 GB each, beside dask-glm.

Every call starts from the files, and is timed once: ours includes making the model. The client is
this process, so run the area on its own for its peak memory to mean anything.
"""

import atexit
import logging
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from shutil import disk_usage
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask_glm.algorithms import newton
from distributed import Client, KilledWorker, LocalCluster

import bayeslin as bl
from bayeslin.data.dask.partitioned import Partitions
from tests.benchmarks.harness import Row

SMALL, LARGE = 2_000_000, 20_000_000
FILE_ROWS = 200_000
NAMES = [f"x{j}" for j in range(30)]
FORMULA = "y ~ " + " + ".join(NAMES)
VERBS = {
    "MLE": lambda model: model.mle(),
    "MAP": lambda model: model.map(),
    "posterior": lambda model: model.sample(seed=1),
}

_open = ExitStack()
_seconds = {}


def cases():
    for rows in (SMALL, LARGE):
        for verb in VERBS:
            yield f"Logistic {verb}, {rows:,} × 30 on Dask", partial(measure, rows, verb)


def measure(rows, verb, work):
    files = _files(rows)
    spying = mock.patch.object(Partitions, "reduce", autospec=True, side_effect=Partitions.reduce)
    with spying as spy, _watched() as cost:
        fit = VERBS[verb](bl.Model(FORMULA, dd.read_parquet(files), likelihood="bernoulli"))
    passes = sum(len(call.args[0]) > 1 for call in spy.call_args_list)
    seconds = _seconds[rows, verb] = cost["seconds"]
    notes = [f"{passes} passes", f"client {cost['bytes'] / 1e6:,.0f} MB"]
    if rows == LARGE and (SMALL, verb) in _seconds:
        notes.append(f"{seconds / _seconds[SMALL, verb]:.1f} times as long as a tenth of the rows")
    if verb == "posterior":
        notes.append(f"4,000 draws worth {fit._draws.mixing.ess:,.0f}")
    peers = {}
    if verb == "MLE":
        try:
            peers["dask-glm"], coef = _dask_glm(files)
            notes.append(f"estimates within {np.abs(coef - fit.coef).max():.0e}")
        except KilledWorker:
            notes.append("dask-glm's workers died")
    return Row(work, seconds, peers, target=2 if peers else None, note="; ".join(notes))


def _dask_glm(files):
    """Time its Newton solver. A last step under 1e-4 leaves an error of about its square."""
    with _watched() as cost:
        frame = dd.read_parquet(files).assign(one=1.0)
        values = frame[["one", *NAMES, "y"]].to_dask_array(lengths=[FILE_ROWS] * len(files))
        coef = newton(values[:, :-1], values[:, -1], tol=1e-4)
    return cost["seconds"], np.asarray(coef)


@cache
def _folder():
    """Start the cluster, and return a folder that is deleted when the process ends."""
    folder = Path(_open.enter_context(tempfile.TemporaryDirectory(prefix="bayeslin-")))
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )
    _open.enter_context(Client(_open.enter_context(cluster)))
    atexit.register(_open.close)
    return folder


@cache
def _files(rows):
    """Write the files that are not there yet, and let every worker import what a fit needs."""
    paths = [_folder() / f"{number}.parquet" for number in range(rows // FILE_ROWS)]
    if disk_usage(_folder()).free < 2 * 8 * rows * len(NAMES):
        raise OSError(f"'{_folder()}' has too little free space for {rows:,} rows.")
    dask.compute(*(dask.delayed(_write)(path) for path in paths if not path.exists()))
    bl.Model(FORMULA, dd.read_parquet(paths[:2]), likelihood="bernoulli").mle()
    return paths


def _write(path):
    """Simulate columns with a correlation of 0.2, and a response from them."""
    rng = np.random.default_rng(int(path.stem))
    X = rng.normal(size=(len(NAMES), FILE_ROWS)) + 0.5 * rng.normal(size=FILE_ROWS)
    eta = np.linspace(-0.5, 0.5, len(NAMES)) @ X - 1
    frame = pd.DataFrame(X.T, columns=NAMES).assign(y=(rng.logistic(size=FILE_ROWS) < eta) * 1.0)
    frame.to_parquet(path, index=False, use_dictionary=False)


@contextmanager
def _watched():
    """Yield a dict that ends up with the seconds taken and this process's peak memory."""
    cost, done, process = {"bytes": 0}, threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.02):
            cost["bytes"] = max(cost["bytes"], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        yield cost
    finally:
        cost["seconds"] = time.perf_counter() - start
        done.set()
