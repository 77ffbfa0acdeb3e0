"""The command line: a whole process that fits a CSV file, beside a script that does the same."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from families import simulate

from tests.benchmarks.harness import Row, timed

COLUMNS = 10
FORMULA = "y ~ group + " + " + ".join(f"x{j}" for j in range(COLUMNS))
PEERS = {"gaussian": "ols({formula!r}, data).fit()", "bernoulli": "logit({formula!r}, data).fit()"}
SCRIPT = """
import pandas as pd
import statsmodels.formula.api as smf

data = pd.read_csv({path!r})
print(smf.{fit}.summary())
"""


def cases():
    for name, verb, family, sizes in [
        ("Least squares", "mle", "gaussian", (200, 500_000)),
        ("Logistic MLE", "mle", "bernoulli", (200, 500_000)),
        ("Logistic posterior", "sample", "bernoulli", (200,)),
    ]:
        for rows in sizes:
            yield f"{name} of a CSV, {rows:,} × {COLUMNS + 1}", partial(measure, verb, family, rows)


def measure(verb, family, rows, work):
    data = simulate(family, rows, COLUMNS)[0]
    data["group"] = data["stratum"].map(dict(enumerate(["north", "south", "west"])))
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data.csv")
        data.to_csv(path, index=False, float_format="%.6g")
        ours = _process("-m", "bayeslin", verb, path, FORMULA, "--likelihood", family)
        peer = _process("-c", SCRIPT.format(path=path, fit=PEERS[family].format(formula=FORMULA)))
    note = "" if verb == "mle" else "the peer finds only the MLE"
    return Row(work, ours, {"pandas and statsmodels": peer}, note=note)


def _process(*arguments):
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # As an installed package's bytecode is.
    command = [sys.executable, *arguments]
    run = partial(subprocess.run, command, env=cached, check=True, capture_output=True)
    return timed(run, budget=4, most=4)[0]
