"""Multilevel posteriors: effective draws a second beside NumPyro, and Bambi with nutpie.

The measure is the smallest bulk ESS of the coefficients and the scales. NumPyro has standardised
columns, and for each factor whichever of the centred and non-centred forms we found to be quicker.
Its time includes compiling. On large tables it makes two short chains, and on the largest it starts
from a variational fit, since its own warm-up takes over seven minutes there.
"""

import logging
from dataclasses import dataclass
from functools import partial

import formulaic
import numpy as np
import pandas as pd

import bayeslin as bl
from tests.benchmarks.harness import Row, timed
from tests.benchmarks.multilevel import real, simulated, toenail, verbal
from tests.benchmarks.posterior_peers import by_numpyro, stacked
from tests.benchmarks.posteriors import smallest_ess, timed_once, warm

HUGE = 100_000


@dataclass(frozen=True)
class Case:
    """A model. Each of `groups` is a slope or "1", a factor, and whether NumPyro centres it."""

    table: object
    fixed: str
    groups: tuple
    likelihood: str
    target: float
    peer_draws: int = 1000
    with_bambi: bool = False

    @property
    def formula(self):
        return self.fixed + "".join(f" + ({slope} | {by})" for slope, by, _ in self.groups)


def numpyro_draws(case, data):
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    y, X = (part.to_numpy() for part in formulaic.model_matrix(case.fixed, data))
    y, X = y[:, 0], _standardised(X[:, 1:])
    y = _standardised(y) if case.likelihood == "gaussian" else y.astype(int)
    codes = [pd.factorize(data[by])[0] for _, by, _ in case.groups]
    slopes = [None if x == "1" else _standardised(data[x].to_numpy()) for x, _, _ in case.groups]
    model = partial(_model, numpyro, case, [int(each.max()) + 1 for each in codes])
    arguments, kernel, warmup = (X, y, codes, slopes), NUTS(model), case.peer_draws // 2
    if len(data) >= HUGE:
        kernel, warmup = _started(model, arguments), 25
    chains = 4 if case.peer_draws == 1000 else 2
    run = MCMC(
        kernel,
        num_warmup=warmup,
        num_samples=case.peer_draws,
        num_chains=chains,
        progress_bar=False,
    )
    run.run(jax.random.PRNGKey(1), *arguments)
    samples = run.get_samples(group_by_chain=True)
    return stacked(np.asarray(at) for name, at in samples.items() if not name.startswith("_"))


def _started(model, arguments):
    """Return NUTS with its start and its metric from a variational fit, which spares a warm-up."""
    import jax
    from numpyro import infer, optim
    from numpyro.infer.autoguide import AutoNormal

    guide = AutoNormal(model, init_loc_fn=infer.init_to_feasible)
    adam = optim.Adam(lambda step: 0.1 * 0.995**step)
    svi = infer.SVI(model, guide, adam, infer.Trace_ELBO())
    fitted = svi.run(jax.random.PRNGKey(0), 800, *arguments, progress_bar=False).params
    start = guide.median(fitted)
    sds = np.concatenate([np.ravel(fitted[f"{name}_auto_scale"]) for name in sorted(start)])
    return infer.NUTS(
        model,
        step_size=0.1,
        inverse_mass_matrix=sds**2,
        adapt_mass_matrix=False,
        max_tree_depth=7,
        init_strategy=infer.init_to_value(values=start),
    )


def _model(numpyro, case, levels, X, y, codes, slopes):
    import jax.numpy as jnp
    import numpyro.distributions as dist

    eta = X @ numpyro.sample("w", dist.Normal(0, 2.5).expand(X.shape[1:]))
    for (_, by, centred), size, code, x in zip(case.groups, levels, codes, slopes, strict=True):
        half = dist.FoldedDistribution(dist.StudentT(3, 0, 2.5))
        sd = numpyro.sample(f"sd_{by}", half.expand([1 if x is None else 2]))
        corr = 0.0 if x is None else numpyro.sample(f"corr_{by}", dist.Uniform(-1, 1))

        def effects(name, mean, spread, centred=centred, size=size):
            if centred:
                return numpyro.sample(name, dist.Normal(mean, spread).expand([size]))
            return mean + spread * numpyro.sample(name, dist.Normal().expand([size]))

        u = effects(f"_u_{by}", 0.0, sd[0])
        eta += u[code]
        if x is not None:
            mean, spread = corr * sd[1] / sd[0] * u, sd[1] * jnp.sqrt(1 - corr**2)
            eta += effects(f"_v_{by}", mean, spread)[code] * x
    if case.likelihood == "ordinal":
        ordered = dist.transforms.OrderedTransform()
        cuts = dist.TransformedDistribution(dist.Normal(0, 3).expand([2]), ordered)
        numpyro.sample("y", dist.OrderedLogistic(eta, numpyro.sample("cuts", cuts)), obs=y)
        return
    eta += numpyro.sample("b", dist.Normal(0, 10))
    laws = {
        "gaussian": lambda: dist.Normal(eta, numpyro.sample("sigma", dist.HalfNormal(2.5))),
        "bernoulli": lambda: dist.BernoulliLogits(eta),
        "poisson": lambda: dist.Poisson(jnp.exp(eta)),
    }
    numpyro.sample("y", laws[case.likelihood](), obs=y)


def _standardised(columns):
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def bambi_draws(case, data):
    import bambi

    for name in ("pymc", "bambi"):
        logging.getLogger(name).setLevel(logging.ERROR)
    model = bambi.Model(case.formula, data, family=case.likelihood)
    fit = model.fit(1000, chains=4, inference_method="nutpie", random_seed=1, progressbar=False)
    kept = fit["posterior"].data_vars.items()
    return stacked(at.to_numpy() for name, at in kept if "|" not in name or "sigma" in name)


def posterior(case, work):
    data = case.table()
    model = partial(bl.Model, case.formula, data, likelihood=case.likelihood)
    if case.peer_draws == 1000:
        seconds, ours = timed(lambda: model().sample(seed=1))
    else:
        seconds, ours = timed_once(lambda: model().sample(seed=1))
    rate, engine = ours.to_frame()["ess"].min() / seconds, ours.engine
    del ours
    warm(by_numpyro)
    peers = {"NumPyro": numpyro_draws}
    if case.with_bambi:
        bambi_draws(case, data)
        peers["Bambi + nutpie"] = bambi_draws
    timings = {name: timed_once(peer, case, data) for name, peer in peers.items()}
    rates = {name: smallest_ess(draws) / taken for name, (taken, draws) in timings.items()}
    note = f"{engine}, {seconds:.2g} s; " + "; ".join(
        f"{name} {taken:.2g} s" for name, (taken, _) in timings.items()
    )
    note += f" for 2 × {case.peer_draws} draws" * (case.peer_draws < 1000)
    return Row(work, rate, rates, "ESS/s", case.target, note)


def intercepts(**centred):
    return tuple(("1", by, form) for by, form in centred.items())


def graded():
    return verbal().assign(grade=lambda d: d.resp.map({"no": 0, "perhaps": 1, "yes": 2}))


ANGER = "Anger + Gender + btype + situ"
CASES = {
    "`sleepstudy`, Gaussian slopes": Case(
        partial(real, "lme4", "sleepstudy"),
        "Reaction ~ Days",
        (("Days", "Subject", False),),
        "gaussian",
        100,
        with_bambi=True,
    ),
    "`epil`, Poisson": Case(
        partial(real, "MASS", "epil"),
        "y ~ lbase * trt + lage + V4",
        intercepts(subject=True),
        "poisson",
        30,
    ),
    "`toenail`, logistic": Case(
        toenail, "bad ~ treatment * time", intercepts(patientID=False), "bernoulli", 30
    ),
    "`VerbAgg`, crossed logistic": Case(
        verbal, f"yes ~ {ANGER}", intercepts(id=False, item=True), "bernoulli", 20
    ),
    "`VerbAgg`, ordinal": Case(graded, f"grade ~ {ANGER}", intercepts(id=True), "ordinal", 20),
    "`grouseticks`, nested counts": Case(
        partial(real, "lme4", "grouseticks"),
        "TICKS ~ C(YEAR) + cHEIGHT",
        intercepts(INDEX=False, BROOD=False, LOCATION=False),
        "poisson",
        20,
    ),
    "`InstEval`, crossed Gaussian": Case(
        partial(real, "lme4", "InstEval"),
        "y ~ service",
        intercepts(s=False, d=True, dept=False),
        "gaussian",
        20,
        300,
    ),
    "500,000 rows, 20,000 groups, Gaussian slopes": Case(
        simulated, "y ~ x + z + w", (("x", "g", True),), "gaussian", 20, 150
    ),
    "500,000 rows, 20,000 groups, logistic": Case(
        simulated, "hit ~ x + z + w", intercepts(g=True), "bernoulli", 20, 150
    ),
}


def cases():
    for work, case in CASES.items():
        yield work, partial(posterior, case)
