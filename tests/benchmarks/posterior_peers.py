"""The same posteriors by NumPyro on standardised columns, and by Bambi with nutpie.

Each function goes from a data frame to chains of draws, as (chains, draws, parameters).
"""

import logging
from functools import partial

import numpy as np

BAMBI_FAMILIES = {
    "gaussian": "gaussian",
    "bernoulli": "bernoulli",
    "binomial": "binomial",
    "poisson": "poisson",
    "negative-binomial": "negativebinomial",
    "student": "t",
    "laplace": "laplace",
    "gamma": "gamma",
    "beta": "beta",
}


def features(data):
    return [name for name in data.columns if name.startswith("x")]


def stacked(arrays):
    return np.concatenate([np.reshape(a, (*a.shape[:2], -1)) for a in arrays], axis=-1)


def by_bambi(family, prior, data, draws=1000):
    import bambi

    logging.getLogger("pymc").setLevel(logging.ERROR)
    logging.getLogger("bambi").setLevel(logging.ERROR)
    response = "p(y, trials)" if family == "binomial" else "y"
    priors = {"nu": 4} if family == "student" else {}
    if prior == "laplace":
        priors["common"] = bambi.Prior("Laplace", mu=0, b=10)
    model = bambi.Model(
        f"{response} ~ {' + '.join(features(data))}",
        data,
        family=BAMBI_FAMILIES[family],
        link="log" if family == "gamma" else None,
        priors=priors,
    )
    fit = model.fit(draws, chains=4, inference_method="nutpie", random_seed=1, progressbar=False)
    return stacked(at.to_numpy() for at in fit["posterior"].data_vars.values())


def by_numpyro(family, prior, data, draws=1000, chains=4, width=None):
    """`width` is the scale of the slopes' prior, in place of one that is merely weak."""
    import numpyro

    numpyro.set_host_device_count(4)
    import jax
    from numpyro.infer import MCMC, NUTS

    data = data.sort_values("y", ascending=False) if family == "cox" else data
    X = data[features(data)].select_dtypes("number").to_numpy()
    X = (X if family == "noisy-or" else X - X.mean(axis=0)) / X.std(axis=0)
    columns = {name: data[name].to_numpy() for name in ("y", "trials", "event")}
    factors = [np.asarray(data[name].cat.codes, int) for name in data.select_dtypes("category")]
    model = _model(family, prior, width, factors, classes=data.y.nunique())
    kernel = NUTS(model, target_accept_prob=0.95 if prior == "horseshoe" else 0.8)
    run = MCMC(
        kernel, num_warmup=draws // 2, num_samples=draws, num_chains=chains, progress_bar=False
    )
    run.run(jax.random.PRNGKey(1), X, **columns)
    samples = run.get_samples(group_by_chain=True)
    return stacked(np.asarray(at) for name, at in samples.items() if not name.startswith("_"))


def _model(family, prior, width, factors, classes):
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    def model(X, y, trials, event):
        many = family in ("softmax", "multiclass-hinge")
        shape = (X.shape[1], classes - 1) if many else X.shape[1:]
        size = y.std() if family in ("gaussian", "student", "laplace", "huber") else 0.25
        size = width / 10 if width else size
        scale = None
        if family in _WITH_SCALE:
            scale = numpyro.sample("scale", dist.HalfNormal(40 * size))
        if prior == "horseshoe":  # Five expected non-zeros, and the slab of bayeslin's default.
            guess = 5 / (shape[0] - 5) * (2 if width else size) / np.sqrt(len(y))
            reach = numpyro.sample("tau", dist.HalfCauchy(guess))
            reach *= numpyro.sample("_local", dist.HalfCauchy(jnp.ones(shape)))
            z = numpyro.sample("_z", dist.Normal(jnp.zeros(shape)))
            w = numpyro.deterministic("w", z * reach / jnp.sqrt(1 + (reach / (10 * size)) ** 2))
        elif family == "noisy-or":
            w = numpyro.sample("w", dist.HalfNormal(jnp.full(shape, 2.5)))
        else:
            laws = {"laplace": dist.Laplace, "student": partial(dist.StudentT, 3)}
            spread = 10 * size * (scale if prior == "gauss-gamma" else 1)
            w = numpyro.sample("w", laws.get(prior, dist.Normal)(jnp.zeros(shape), spread))
        eta = X @ w
        for at, level in enumerate(factors):  # Indexing is far quicker than a product with dummies.
            effects = numpyro.sample(f"u{at}", dist.Normal(jnp.zeros(level.max()), 20 * size))
            eta += jnp.pad(effects, (1, 0))[level]
        if family not in ("ordinal", "cox"):
            law = dist.HalfNormal(10.0) if family == "noisy-or" else dist.Normal(0, 40 * size)
            eta += numpyro.sample("b", law.expand(shape[1:]))
        if many:  # A reference class, without which NUTS would crawl along a ridge.
            eta = jnp.pad(eta, ((0, 0), (1, 0)))
        numpyro.factor("fit", _log_likelihood(family, eta, scale, y, trials, event).sum())

    return model


_WITH_SCALE = (
    *("gaussian", "student", "laplace", "huber"),
    *("negative-binomial", "gamma", "beta", "weibull"),
)


def _log_likelihood(family, eta, s, y, trials, event):
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax import lax, nn

    def huber():
        size = jnp.abs(y - eta) / s
        return -jnp.where(size < 1.345, size**2 / 2, 1.345 * (size - 1.345 / 2)) - jnp.log(s)

    def ordinal():
        ordered = dist.transforms.OrderedTransform()
        cuts = numpyro.sample(
            "cuts", dist.TransformedDistribution(dist.Normal(0, 3).expand([2]), ordered)
        )
        return dist.OrderedLogistic(eta, cuts).log_prob(y)

    def zero_inflated():
        gate = numpyro.sample("gate", dist.Uniform(0, 1))
        return dist.ZeroInflatedPoisson(gate, jnp.exp(eta)).log_prob(y)

    def multiclass_hinge():
        return -nn.relu(1 + eta - jnp.take_along_axis(eta, y[:, None], axis=1))

    return {
        "gaussian": lambda: dist.Normal(eta, s).log_prob(y),
        "student": lambda: dist.StudentT(4, eta, s).log_prob(y),
        "laplace": lambda: dist.Laplace(eta, s).log_prob(y),
        "huber": huber,
        "bernoulli": lambda: dist.BernoulliLogits(eta).log_prob(y),
        "binomial": lambda: dist.BinomialLogits(eta, trials).log_prob(y),
        "noisy-or": lambda: jnp.where(y, jnp.log(-jnp.expm1(-eta)), -eta),
        "softmax": lambda: dist.CategoricalLogits(eta).log_prob(y),
        "ordinal": ordinal,
        "poisson": lambda: dist.Poisson(jnp.exp(eta)).log_prob(y),
        "zero-inflated-poisson": zero_inflated,
        "negative-binomial": lambda: dist.NegativeBinomial2(jnp.exp(eta), 1 / s).log_prob(y),
        "gamma": lambda: dist.Gamma(s, s * jnp.exp(-eta)).log_prob(y),
        "beta": lambda: dist.Beta(s * nn.sigmoid(eta), s * nn.sigmoid(-eta)).log_prob(y),
        "exponential": lambda: event * eta - jnp.exp(eta) * y,
        "weibull": lambda: event * (eta + jnp.log(s) + (s - 1) * np.log(y)) - jnp.exp(eta) * y**s,
        "cox": lambda: event * (eta - lax.cumlogsumexp(eta)),  # Ties are ignored, which is quicker.
        "hinge": lambda: -nn.relu(1 - (2 * y - 1) * eta),
        "multiclass-hinge": multiclass_hinge,
    }[family]()
