"""Censored, zero-heavy, late-entering and unequally spread responses, beside R, glum and NumPyro.

Each point fit starts from a data frame and has the peer that is fastest at it. The note gives the
largest gap between the two fits' slopes, in standard errors. NumPyro's time includes compiling.
For Tweedie, glum finds the coefficients alone, without the dispersion's MLE or the likelihood.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslin as bl
from tests.benchmarks.harness import Row, timed

R_SCRIPT = """
suppressMessages(library({package})); d <- read.csv("{path}"); f <- {response} ~ {features}
fit <- function(d) suppressWarnings({call})
invisible(fit(head(d, 1000)))
took <- system.time(found <- fit(d))[["elapsed"]]
slopes <- if (inherits(found, "glmmTMB")) fixef(found)$cond else coef(found)
cat(took, slopes[grep("^(count_)?x", names(slopes))])
"""
LIKELIHOODS = {
    "Tobit": {"name": "gaussian", "censor_below": 0},
    "zero-inflated Poisson": {"name": "zero-inflated-poisson"},
    "hurdle Poisson": {"name": "hurdle-poisson"},
    "hurdle negative binomial": {"name": "hurdle-negative-binomial"},
    "Tweedie, power given": {"name": "tweedie", "power": 1.5},
    "lognormal survival": {"name": "lognormal", "event": "event"},
    "Cox with entry": {"name": "cox", "event": "event", "entry": "entry"},
    "modelled sigma": {"name": "gaussian", "sigma": "~ x0 + x1"},
}


def simulated(model, rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    eta, noise = 0.5 + X @ rng.normal(0, 0.5 / np.sqrt(columns), columns), rng.normal(size=rows)
    mean, kept, end = np.exp(eta), rng.random(rows) > 0.3, rng.exponential(4, rows)
    time = np.exp(eta + noise) if model == "lognormal survival" else rng.exponential(1 / mean)
    entry = rng.random(rows) if model == "Cox with entry" else 0
    responses = {
        "Tobit": np.maximum(eta + noise, 0),
        "zero-inflated Poisson": kept * rng.poisson(mean),
        "hurdle Poisson": kept * rng.poisson(mean),
        "hurdle negative binomial": kept * rng.poisson(mean * rng.gamma(2, 0.5, rows)),
        "Tweedie, power given": rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
        "modelled sigma": eta + noise * np.exp(0.3 * X[:, 0] - 0.2 * X[:, 1]),
    }
    y = responses.get(model, entry + np.minimum(time, end))
    return pd.DataFrame(X).add_prefix("x").assign(y=y, event=1 * (time < end), entry=entry)


def features(data):
    return list(data.filter(regex="^x"))


def declared(model, data):
    return bl.Model(f"y ~ {' + '.join(features(data))}", data, likelihood=LIKELIHOODS[model])


def in_r(package, call, response, data, ending=""):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "rows.csv"), index=False)
        given = {"package": package, "call": call, "response": response, "path": path.as_posix()}
        script = R_SCRIPT.format(features=" + ".join(features(data)) + ending, **given)
        seconds, *slopes = map(float, subprocess.check_output(["Rscript", "-e", script]).split())
    return seconds, slopes


def glum_tweedie(data):
    from glum import GeneralizedLinearRegressor, TweedieDistribution

    glm = GeneralizedLinearRegressor(family=TweedieDistribution(1.5), alpha=0, gradient_tol=1e-8)
    return timed(lambda: glm.fit(data[features(data)], data.y).coef_)


def survival(call, response):
    return {"survival": partial(in_r, "survival", call, response)}


def statsmodels_inflated(data):
    """It is several times quicker than pscl's `zeroinfl`."""
    import statsmodels.api as sm

    def fit():
        model = sm.ZeroInflatedPoisson(data.y, sm.add_constant(data[features(data)]))
        return model.fit(maxiter=200, disp=0).params[features(data)]

    return timed(fit, most=1)


PEERS = {
    "Tobit": survival('survreg(f, d, dist = "gaussian")', 'Surv(y, y > 0, type = "left")'),
    "zero-inflated Poisson": {"statsmodels": statsmodels_inflated},
    "hurdle Poisson": {"pscl": partial(in_r, "pscl", "hurdle(f, d)", "y", ending="| 1")},
    "Tweedie, power given": {"glum": glum_tweedie},
    "lognormal survival": survival('survreg(f, d, dist = "lognormal")', "Surv(y, event)"),
    "Cox with entry": survival("coxph(f, d, timefix = FALSE)", "Surv(entry, y, event)"),
    "modelled sigma": {
        "glmmTMB": partial(in_r, "glmmTMB", "glmmTMB(f, d, dispformula = ~ x0 + x1)", "y")
    },
}


def point(model, work):
    data = simulated(model, 100_000, 20)
    seconds, fit = timed(lambda: declared(model, data).mle(), budget=0.7)
    ((name, peer),) = PEERS[model].items()
    theirs, slopes = peer(data)
    gap = np.abs((fit.coef[features(data)] - slopes) / fit.se[features(data)]).max()
    return Row(work, seconds, {name: theirs}, target=2, note=f"slopes within {gap:.1g} se")


def numpyro_draws(model, data):
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy.special import log_ndtr
    from numpyro.infer import MCMC, NUTS

    from tests.benchmarks.posterior_peers import stacked

    def joint(X, y):
        w = numpyro.sample("w", dist.Normal(0, 2.5).expand([X.shape[1] + 1]))
        eta = w[0] + X @ w[1:]
        if model == "Tobit":
            sigma = numpyro.sample("sigma", dist.HalfNormal(2.5))
            each = jnp.where(y > 0, dist.Normal(eta, sigma).log_prob(y), log_ndtr(-eta / sigma))
        elif model == "modelled sigma":
            v = numpyro.sample("v", dist.Normal(0, 2.5).expand([3]))
            each = dist.Normal(eta, jnp.exp(v[0] + X[:, :2] @ v[1:])).log_prob(y)
        else:
            share = numpyro.sample("share", dist.Uniform(0, 1))
            r = numpyro.sample("r", dist.HalfCauchy(5))
            positive = -jnp.expm1(-r * jnp.log1p(jnp.exp(eta) / r))
            above = dist.NegativeBinomial2(jnp.exp(eta), r).log_prob(y) - jnp.log(positive)
            each = jnp.where(y > 0, jnp.log1p(-share) + above, jnp.log(share))
        numpyro.factor("fit", each.sum())

    run = MCMC(NUTS(joint), num_warmup=500, num_samples=1000, num_chains=4, progress_bar=False)
    run.run(jax.random.PRNGKey(1), data[features(data)].to_numpy(), data.y.to_numpy())
    return stacked(np.asarray(at) for at in run.get_samples(group_by_chain=True).values())


def posterior(model, work):
    from tests.benchmarks.posterior_peers import by_numpyro
    from tests.benchmarks.posteriors import smallest_ess, timed_once, warm

    data = simulated(model, 1000, 10)
    seconds, ours = timed(lambda: declared(model, data).sample(seed=1), budget=0.5)
    warm(by_numpyro)
    peer_seconds, draws = timed_once(numpyro_draws, model, data)
    peers = {"NumPyro": smallest_ess(draws) / peer_seconds}
    return Row(
        work, smallest_ess(ours._draws.reported) / seconds, peers, "ESS/s", 20, seconds=seconds
    )


def cases():
    for model in PEERS:
        yield f"MLE, {model}, 100,000 × 20", partial(point, model)
    for model in ("Tobit", "hurdle negative binomial", "modelled sigma"):
        yield f"Posterior, {model}, 1,000 × 10", partial(posterior, model)
