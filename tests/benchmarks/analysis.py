"""What follows a fit: prediction, checks, comparisons, effects, updates and files."""

import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from families import model_of, simulate

import bayeslin as bl
from tests.benchmarks.harness import Row
from tests.benchmarks.harness import timed as timed_for_long

COLUMNS = 10
FORMULA = "y ~ " + " + ".join(f"x{j}" for j in range(COLUMNS))
timed = partial(timed_for_long, budget=0.3, most=4)


def cases():
    for name, measure, sizes in [
        ("Predict with intervals, logistic MLE", predict_point, (1_000, 1_000_000)),
        ("Predict with intervals, Gauss-Gamma", partial(predict, "gaussian"), (1_000, 1_000_000)),
        ("Predict with intervals, 4,000 draws", partial(predict, "bernoulli"), (1_000, 1_000_000)),
        ("The same, Poisson", partial(predict, "poisson"), (1_000_000,)),
        ("The same, Student", partial(predict, "student"), (1_000_000,)),
        ("The same, softmax", partial(predict, "softmax"), (1_000_000,)),
        ("Class probabilities, 4,000 draws", predict_proba, (1_000, 1_000_000)),
        ("Posterior predictive, 4,000 draws", posterior_predictive, (200, 10_000)),
        ("Prior predictive, 500 draws", prior_predictive, (200, 10_000)),
        ("Exact LOO", exact_loo, (200, 1_000_000)),
        ("PSIS-LOO, logistic", smoothed_loo, (200, 5_000)),
        ("Compare two logistic posteriors", compare, (200, 3_000)),
        ("5-fold MLE, MAP and posterior, logistic", cross_validate, (200, 10_000)),
        ("Marginal effects, logistic MLE", point_effects, (200, 100_000)),
        ("Marginal effects, logistic posterior", posterior_effects, (200, 10_000)),
        ("Prior sensitivity, logistic", sensitivity, (200, 10_000)),
        ("Update a Gauss-Gamma posterior", update, (200, 1_000_000)),
        ("Save and load a logistic posterior", save_and_load, (200, 10_000)),
    ]:
        for rows in sizes:
            yield f"{name}, {rows:,} × {COLUMNS}", partial(measure, rows)
    for name, family, levels in [
        ("150 levels", "bernoulli", 150),
        ("600 levels", "bernoulli", 600),
        ("30 classes", "softmax", 4),
    ]:
        for verb, kind in {"map": "MAP", "sample": "posterior"}.items():
            yield f"Marginal effects, {name}, {kind}", partial(many_effects, family, levels, verb)


@cache
def frame(family, rows):
    return simulate(family, rows, COLUMNS)[0]


@cache
def posterior(family, rows):
    prior = "gauss-gamma" if family == "gaussian" else "gaussian"
    return model_of(family, frame(family, rows), prior=prior).sample(seed=1)


def alone(work, call):
    return Row(work, timed(call)[0], {})


def predict_point(rows, work):
    train, new = frame("bernoulli", 1_000), frame("bernoulli", rows)
    ours, theirs = model_of("bernoulli", train).mle(), smf.logit(FORMULA, train).fit(disp=0)
    peer, _ = timed(lambda: theirs.get_prediction(new).summary_frame())
    return Row(work, timed(lambda: ours.predict(new))[0], {"statsmodels": peer})


def predict(family, rows, work):
    return alone(work, partial(posterior(family, 1_000).predict, frame(family, rows)))


def predict_proba(rows, work):
    fit = posterior("bernoulli", 1_000)
    return alone(work, partial(fit.predict_proba, frame("bernoulli", rows)))


def posterior_predictive(rows, work):
    return alone(work, posterior("bernoulli", rows).posterior_predictive)


def prior_predictive(rows, work):
    return alone(work, posterior("bernoulli", rows).prior_predictive)


def exact_loo(rows, work):
    fit = posterior("gaussian", rows)
    return alone(work, lambda: replace(fit).loo())  # A copy has nothing cached.


def smoothed_loo(rows, work):
    fit = posterior("bernoulli", rows)
    idata = fit.to_arviz(log_likelihood=True)
    ours, peer = timed(lambda: replace(fit).loo())[0], timed(lambda: az.loo(idata))[0]
    return Row(work, ours, {"ArviZ": peer}, note="ArviZ is handed the log likelihood")


def compare(rows, work):
    small = bl.Model("y ~ x0", frame("bernoulli", rows), likelihood="bernoulli").sample(seed=1)
    fits = {"small": small, "large": posterior("bernoulli", rows)}
    idatas = {name: fit.to_arviz(log_likelihood=True) for name, fit in fits.items()}
    ours, _ = timed(lambda: bl.compare({n: replace(f) for n, f in fits.items()}, evidence=False))
    return Row(work, ours, {"ArviZ": timed(lambda: az.compare(idatas))[0]}, note="with stacking")


def cross_validate(rows, work):
    compared = model_of("bernoulli", frame("bernoulli", rows)).compare(find_map=False, seed=1)
    return alone(work, partial(compared.cross_validate, 5))


def point_effects(rows, work):
    data = frame("bernoulli", rows)
    ours, theirs = model_of("bernoulli", data).mle(), smf.logit(FORMULA, data).fit(disp=0)
    peers = {"statsmodels": timed(theirs.get_margeff)[0]}
    return Row(work, timed(partial(ours.marginal_effects, data))[0], peers, note="on all the rows")


def posterior_effects(rows, work):
    return alone(work, posterior("bernoulli", rows).marginal_effects)


def many_effects(family, levels, verb, work):
    rng, rows, classes = np.random.default_rng(0), 6_000, 30 if family == "softmax" else 2
    X, codes = rng.normal(size=(rows, 3)), np.arange(rows) % levels
    utility = X @ rng.normal(0, 0.4, (3, classes)) + rng.normal(0, 0.4, (levels, classes))[codes]
    y = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)
    data = pd.DataFrame(X).add_prefix("x").assign(g=pd.Categorical(codes), y=y)
    model = bl.Model("y ~ .", data, likelihood=family)
    fit = model.map() if verb == "map" else model.sample(seed=1)
    seconds = timed(lambda: fit.contrasts("g", control=0))[0]
    note = f"{rows:,} rows; contrasts with one level take {seconds:.2g} s"
    return Row(work, timed(fit.marginal_effects)[0], {}, note=note)


def sensitivity(rows, work):
    return alone(work, posterior("bernoulli", rows).sensitivity)


def update(rows, work):
    return alone(work, partial(posterior("gaussian", 1_000).update, frame("gaussian", rows)))


def save_and_load(rows, work):
    fit = posterior("bernoulli", rows)
    idata = fit.idata
    with tempfile.TemporaryDirectory() as folder:
        path, paths = Path(folder) / "fit.nc", (Path(folder) / f"{n}.nc" for n in range(100))

        def with_arviz():
            idata.to_netcdf(fresh := next(paths))  # ArviZ keeps a file that it has read open.
            return az.from_netcdf(fresh)["posterior"].load()

        ours, _ = timed(lambda: (fit.save(path), bl.load(path)))
        return Row(work, ours, {"ArviZ": timed(with_arviz)[0]}, note="ArviZ keeps only the draws")
