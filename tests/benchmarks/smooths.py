"""Four smooths: REML beside mgcv's bam, and effective draws a second beside NumPyro.

NumPyro has our basis and priors of the same kind, and its time includes compiling. It has the form
of the effects that suits each size: non-centred on few rows, and centred on many, where it makes
two short chains.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslin as bl
from bayeslin.data.formula.encoder import learn
from tests.benchmarks.harness import Row, timed
from tests.benchmarks.posterior_peers import by_numpyro, stacked
from tests.benchmarks.posteriors import smallest_ess, timed_once, warm

FORMULA = "y ~ s(a) + s(b) + s(c) + s(d)"
MANY_ROWS = 100_000
BAM = """
suppressMessages(library(mgcv)); data <- read.csv("{path}")
fit <- function(rows) bam({formula}, data = rows, discrete = {discrete})
invisible(fit(head(data, 1000)))
cat(system.time(fit(data))[["elapsed"]])
"""


def simulated(rows):
    rng = np.random.default_rng(0)
    a, b, c, d = rng.random((4, rows))
    mean = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 3 * np.exp(-40 * (c - 0.3) ** 2) + np.cos(7 * d)
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": rng.normal(mean, 2)})


def reml(discrete, target, work):
    data = simulated(MANY_ROWS)
    seconds, _ = timed(lambda: bl.Model(FORMULA, data).mle(reml=True))
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "rows.csv"), index=False)
        script = BAM.format(path=path.as_posix(), formula=FORMULA, discrete=str(discrete).upper())
        peer = float(subprocess.check_output(["Rscript", "-e", script]))
    return Row(work, seconds, {"bam, discrete" if discrete else "bam": peer}, target=target)


def numpyro_draws(data):
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS

    encoder, table = learn(FORMULA, data, {})
    X = np.column_stack(table.features)
    Z = np.vstack([grouping.columns(table.roles) for grouping in encoder.groupings])
    y, many = ((data.y - data.y.mean()) / data.y.std()).to_numpy(), len(data) >= MANY_ROWS

    def model(X, Z, y):
        sd = numpyro.sample("sd", dist.FoldedDistribution(dist.StudentT(3, 0, 2.5)).expand([4, 1]))
        if many:
            u = numpyro.sample("u", dist.Normal(0, sd).expand([4, 8]))
        else:
            u = numpyro.deterministic("u", sd * numpyro.sample("_b", dist.Normal().expand([4, 8])))
        w = numpyro.sample("w", dist.Normal(0, 2.5).expand([5]))
        sigma = numpyro.sample("sigma", dist.HalfNormal(2.5))
        numpyro.sample("y", dist.Normal(w[0] + X @ w[1:] + u.ravel() @ Z, sigma), obs=y)

    warmup, draws, chains = (150, 200, 2) if many else (500, 1000, 4)
    run = MCMC(
        NUTS(model), num_warmup=warmup, num_samples=draws, num_chains=chains, progress_bar=False
    )
    run.run(jax.random.PRNGKey(1), X / X.std(axis=0), Z, y)
    samples = run.get_samples(group_by_chain=True)
    return stacked(np.asarray(at) for name, at in samples.items() if not name.startswith("_"))


def posterior(rows, work):
    data = simulated(rows)
    seconds, ours = timed(lambda: bl.Model(FORMULA, data).sample(seed=1), budget=0.5)
    warm(by_numpyro)
    peer_seconds, draws = timed_once(numpyro_draws, data)
    peers = {"NumPyro": smallest_ess(draws) / peer_seconds}
    return Row(
        work, smallest_ess(ours._draws.reported) / seconds, peers, "ESS/s", 20, seconds=seconds
    )


def cases():
    yield "REML, 4 smooths, 100,000 rows", partial(reml, False, 20)
    yield "REML on 100,000 rows, beside a peer that rounds them", partial(reml, True, None)
    for rows in (500, MANY_ROWS):
        yield f"Posterior, 4 smooths, {rows:,} rows", partial(posterior, rows)
