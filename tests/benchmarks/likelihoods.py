"""Every family's `mle()`, or `map()` for the hinges, beside the fastest peers that fit it.

Each call starts from arrays. Peers for smooth losses that take a tolerance on the gradient get
1e-8, for an accuracy like ours. A peer whose slopes miss ours by over a twentieth of a standard
error (0.01 for the hinges) is named in the note, and counts only if there is no other. The slowest
peers are left out. Where no library fits the model, the peer is SciPy on our own loss and gradient.
The commonest families are also run on correlated columns in uneven units.
"""

import gc
import time
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from families import FAMILIES, simulate
from glum import GeneralizedLinearRegressor
from lifelines import CoxPHFitter, WeibullAFTFitter
from scipy import optimize
from sklearn import linear_model, svm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

import bayeslin as bl
from bayeslin.data.design.rows import Observed
from tests.benchmarks.harness import Row, timed

ROWS, COLUMNS = 100_000, 20
COMMONEST = ("gaussian", "bernoulli", "poisson", "gamma", "huber", "softmax")
LINKS = sm.families.links
TOLERANCE = 1e-8
GLUM = partial(GeneralizedLinearRegressor, alpha=0, gradient_tol=TOLERANCE)


def ones(X):
    return np.c_[np.ones(len(X)), X]


def estimator(make, **settings):
    return lambda X, data: make(**settings).fit(X, data.y.to_numpy()).coef_


def contrasts(fit):
    def slopes(X, data):
        coef = fit(X, data)
        return (coef[1:] - coef[0]).T

    return slopes


def model(make, **options):
    return lambda X, data: make(data.y.to_numpy(), ones(X)).fit(**options).params[1:][: X.shape[1]]


def binomial(link):
    def slopes(X, data):
        outcomes = np.c_[data.y, data.trials - data.y]
        return sm.GLM(outcomes, ones(X), sm.families.Binomial(link)).fit().params[1:]

    return slopes


def binary(link):
    return {"statsmodels": model(partial(sm.GLM, family=sm.families.Binomial(link)))}


def glms(family, scikit_learn, **settings):
    return {
        "glum": estimator(GLUM, family=family),
        **{
            f"scikit-learn {solver}": estimator(
                scikit_learn, solver=solver, tol=TOLERANCE, **settings
            )
            for solver in ("lbfgs", "newton-cholesky")
        },
    }


def glum_binomial(X, data):
    fit = GLUM(family="binomial").fit
    return fit(X, data.y / data.trials, sample_weight=data.trials).coef_


def glum_exponential(X, data):
    fit = GLUM(family="poisson").fit
    return fit(X, data.event, offset=np.log(data.y)).coef_


def weighted(X, data):
    return linear_model.LinearRegression().fit(X, data.y, sample_weight=data.precision).coef_


def student(nu):
    def slopes(X, data):
        with redirect_stdout(None):  # It announces itself.
            fit = TLinearModel(data.y.to_numpy(), ones(X), fix_df=nu).fit(method="bfgs", disp=0)
        return fit.params[1:][: X.shape[1]]

    return slopes


def ordered(X, data):
    fit = OrderedModel(data.y.to_numpy(), X, distr="logit").fit(method="lbfgs", disp=0)
    return fit.params[: X.shape[1]]


def breslow(X, data):
    return sm.PHReg(data.y, X, data.event, ties="breslow").fit().params


def lifelines_cox(strata=None):
    def slopes(X, data):
        frame = data.filter(regex=f"^(x.*|y|event|{strata})$")
        return CoxPHFitter().fit(frame, "y", "event", strata=strata).params_.to_numpy()

    return slopes


def lifelines_weibull(X, data):
    frame = data.filter(regex="^(x.*|y|event)$")
    fitted = WeibullAFTFitter().fit(frame, "y", "event").params_
    return -fitted["lambda_"][frame.filter(like="x").columns] * np.exp(fitted["rho_"].iloc[0])


def scipy_optimiser(family, X, data):
    """L-BFGS-B on our own loss and exact gradient: the best that a hand-made fit would do."""
    likelihood = bl.likelihoods.Likelihood.parse(FAMILIES[family]).bind(data.y)
    y = Observed(
        likelihood.observe(data.y, {role: data[at] for role, at in likelihood.roles.items()})
    )
    design, (level, extras) = ones(X) if likelihood.has_intercept else X, likelihood.start(y)
    width, names = design.shape[1], [extra.name for extra in likelihood.extras]
    edges = np.cumsum([width, *(extra.size for extra in likelihood.extras)])

    def objective(point):
        coef, *others = np.split(point, edges[:-1])
        at = design @ coef, y, likelihood.fixed | dict(zip(names, others, strict=True))
        first = likelihood.first_order(*at)
        gradient = np.concatenate([first["eta"] @ design, *(first[name] for name in names)])
        return likelihood.loss(*at) / len(X), gradient / len(X)

    start = np.hstack([np.full(width, 0.1 * likelihood.non_negative), *map(extras.get, names)])
    start[0] = level
    lower = np.full(len(start), 1e-9 if likelihood.non_negative else -np.inf)
    lower[width:] = 1e-3 if likelihood.has_intercept else -np.inf
    bounds, options = optimize.Bounds(lower), {"ftol": 1e-14, "gtol": TOLERANCE}
    found = optimize.minimize(objective, start, jac=True, bounds=bounds, options=options)
    return found.x[width - X.shape[1] : width]


PEERS = {
    "gaussian": {
        "scikit-learn": estimator(linear_model.LinearRegression),
        "statsmodels": model(sm.OLS),
    },
    "gaussian-precision": {"scikit-learn": weighted},
    "laplace": {"statsmodels": model(sm.QuantReg)},
    "quantile": {"statsmodels": model(sm.QuantReg, q=0.8)},
    "student": {"statsmodels": student(4)},
    "student-nu": {"statsmodels": student(False)},
    "bernoulli": glms("binomial", linear_model.LogisticRegression, C=np.inf)
    | {"statsmodels": model(sm.Logit, disp=0)},
    "probit": {"statsmodels": model(sm.Probit, disp=0)},
    "cloglog": binary(LINKS.CLogLog()),
    "loglog": binary(LINKS.LogLog()),
    "cauchit": binary(LINKS.Cauchy()),
    "binomial": {"glum": glum_binomial, "statsmodels": binomial(LINKS.Logit())},
    "binomial-cloglog": {"statsmodels": binomial(LINKS.CLogLog())},
    "softmax": {
        "scikit-learn": contrasts(
            estimator(linear_model.LogisticRegression, C=np.inf, tol=TOLERANCE)
        ),
        "statsmodels": model(sm.MNLogit, disp=0),
    },
    "ordinal": {"statsmodels": ordered},
    "poisson": glms("poisson", linear_model.PoissonRegressor, alpha=0)
    | {"statsmodels": model(sm.Poisson, disp=0)},
    "negative-binomial": {"statsmodels": model(sm.NegativeBinomial, disp=0, maxiter=200)},
    "gamma": glms("gamma", linear_model.GammaRegressor, alpha=0),
    "beta": {"statsmodels": model(BetaModel, disp=0)},
    "exponential": {"glum": glum_exponential},
    "weibull": {"lifelines": lifelines_weibull},
    "cox": {"lifelines": lifelines_cox()},
    "cox-breslow": {"statsmodels": breslow},
    "cox-strata": {"lifelines": lifelines_cox("stratum")},
    "hinge": {
        "scikit-learn": estimator(svm.LinearSVC, intercept_scaling=3, loss="hinge", max_iter=5000)
    },
}


def ours(family, X, data):
    spec = FAMILIES[family]
    likelihood = bl.likelihoods.Likelihood.parse(spec)
    given = spec | {role: data[column].to_numpy() for role, column in likelihood.roles.items()}
    declare = partial(bl.Model.from_arrays, X, data.y.to_numpy(), likelihood=given)
    if likelihood.is_density:
        return declare().mle()
    return declare(prior={"name": "gaussian", "lam": 1}).map()


def capped(call):
    """Time a call as usual, but once only if it takes over a second."""
    start = time.perf_counter()
    result = call()
    elapsed = time.perf_counter() - start
    return (elapsed, result) if elapsed > 1 else timed(call, budget=0.3, most=10)


def mixed(X):
    """Return columns of the same span: neighbours correlate at 0.7; units vary a hundredfold."""
    places = np.arange(X.shape[1])
    root = np.linalg.cholesky(0.7 ** np.abs(places - places[:, None]))
    return (X @ root.T + 1) * np.geomspace(0.1, 10, len(places))


def measure(family, work, columns=np.ascontiguousarray):
    gc.freeze()  # The collection before each call would otherwise walk all the peers' modules.
    data = simulate(family, ROWS, COLUMNS)[0]
    X = columns(data.filter(like="x").to_numpy())
    seconds, fit = timed(partial(ours, family, X, data), budget=0.3, most=10)
    likelihood, slopes = bl.likelihoods.Likelihood.parse(FAMILIES[family]), fit.coef[-COLUMNS:]
    allowed = pd.DataFrame(fit.se[-COLUMNS:]).fillna(1) / 20 if likelihood.is_density else 0.01
    fallback = {} if likelihood.piecewise_linear else {"SciPy": partial(scipy_optimiser, family)}
    peers, inexact = {}, {}
    for name, peer in PEERS.get(family, fallback).items():
        theirs, found = capped(partial(peer, X, data))
        error = np.abs(np.ravel(found) - np.ravel(slopes))
        (peers if (error <= np.ravel(allowed)).all() else inexact)[name] = theirs
    note = f"less accurate: {', '.join(inexact)}" if inexact else ""
    return Row(work, seconds, peers or inexact, target=2, note=note)


def cases():
    size = f"{ROWS:,} × {COLUMNS}"
    for family in FAMILIES:
        yield f"{family}, {size}", partial(measure, family)
    for family in COMMONEST:
        yield f"{family}, {size}, correlated", partial(measure, family, columns=mixed)
