"""Questions put to a fit, beside R. Neither side's time includes the fit."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslin as bl
from tests.benchmarks.harness import Row, timed

COX = {"name": "cox", "event": "event"}
IN_R = """
suppressMessages({{library(survival); library({package})}}); data <- read.csv("{path}")
fit <- {fit}
cat(system.time({question})[["elapsed"]])
"""
# Each has our model and question, and then R's package, model and question.
QUESTIONS = {
    "Contrasts of risks": (
        ("event ~ arm * x + z", "bernoulli", lambda fit: fit.contrasts("arm")),
        (
            "marginaleffects",
            "glm(event ~ arm * x + z, binomial, data)",
            "avg_comparisons(fit, variables = list(arm = 'pairwise'))",
        ),
    ),
    "Likelihood ratios of terms": (
        ("event ~ arm * x + z", "bernoulli", lambda fit: fit.anova()),
        ("car", "glm(event ~ arm * x + z, binomial, data)", "Anova(fit)"),
    ),
    "Two-way clusters": (
        ("time ~ arm + x + z", "gaussian", lambda fit: fit.robust(cluster=["firm", "year"])),
        ("sandwich", "lm(time ~ arm + x + z, data)", "vcovCL(fit, data[c('firm', 'year')])"),
    ),
    "Proportional hazards": (
        ("time ~ arm + x + z", COX, lambda fit: fit.test_hazards()),
        ("survival", "coxph(Surv(time, event) ~ arm + x + z, data)", "cox.zph(fit)"),
    ),
    "Concordance": (
        ("time ~ arm + x + z", COX, lambda fit: fit.concordance),
        ("survival", "coxph(Surv(time, event) ~ arm + x + z, data)", "concordance(fit)"),
    ),
}


def simulated(rows):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    firm, year, event = rng.integers(0, [[500], [40], [2]], (3, rows))
    columns = {"x": x, "z": z, "firm": firm, "year": year, "event": event}
    return pd.DataFrame(columns).assign(
        arm=rng.choice(list("abcd"), rows), time=rng.exponential(np.exp(x / 2))
    )


def compared(ours, theirs, rows, work):
    (formula, likelihood, ask), (package, model, question) = ours, theirs
    data = simulated(rows)
    seconds, _ = timed(partial(ask, bl.Model(formula, data, likelihood=likelihood).mle()))
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "rows.csv"), index=False)
        script = IN_R.format(package=package, path=path.as_posix(), fit=model, question=question)
        peer = float(subprocess.check_output(["Rscript", "-e", script]))
    return Row(work, seconds, {package: peer}, target=1)


def cases():
    for name, sides in QUESTIONS.items():
        yield f"{name}, 200,000 rows", partial(compared, *sides, 200_000)
