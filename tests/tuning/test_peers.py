import shutil
import subprocess

import numpy as np
import pytest
from families import model_of, simulate
from sklearn import linear_model

import bayeslin as bl

RIDGE, LASSO = {"name": "gaussian", "lam": 20}, {"name": "laplace", "lam": 8}
NET = {"name": "elastic-net", "l1": 5, "l2": 15}
SCALED = {"standardize": True}


def fitted(family, prior, **settings):
    data = simulate(family)[0].assign(w=np.resize([1, 2, 4], 200), x1=lambda rows: 3 * rows["x1"])
    return data, model_of(family, data, prior=prior, weights="w", **settings).map()


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        *(("gaussian", prior) for prior in ("uniform", RIDGE, LASSO, NET, LASSO | SCALED)),
        ("gaussian", RIDGE | SCALED),
        ("gaussian", {"name": "gauss-gamma", "lam": 20}),
        ("gaussian", {"name": "laplace", "lam": "cv"}),
        ("gaussian-precision", NET),
        *(("bernoulli", prior) for prior in ("uniform", RIDGE, LASSO, NET | SCALED)),
        *((family, RIDGE) for family in ("softmax", "poisson", "gamma")),
        ("quantile", LASSO),
    ],
)
def test_scikit_learn_finds_the_same_coefficients(family, prior):
    data, fit = fitted(family, prior)
    settings = fit.penalty_as("sklearn")
    peer = getattr(linear_model, settings.estimator)(**settings.settings)
    tight = {"tol": 1e-11, "max_iter": 20_000, "random_state": 0}
    peer.set_params(**{name: at for name, at in tight.items() if name in peer.get_params()})
    X = data[["x0", "x1"]].to_numpy()
    sd = np.repeat(X, data["w"], axis=0).std(axis=0) if "StandardScaler" in str(settings) else 1
    weights = data["w"] * (data["precision"] if "precisions" in str(settings) else 1)
    coef = np.squeeze(peer.fit(X / sd, data["y"], sample_weight=weights).coef_) / sd
    coef = (coef[1:] - coef[0]).T if family == "softmax" else coef
    np.testing.assert_allclose(fit.coef.iloc[1:], coef, atol=1e-5)


def has_glmnet():
    command = ["Rscript", "-e", "stopifnot(nzchar(system.file(package='glmnet')))"]
    return shutil.which("Rscript") and not subprocess.run(command, check=False).returncode


def test_glmnet_finds_the_same_coefficients(tmp_path):
    if not has_glmnet():
        pytest.skip("needs Rscript with glmnet")
    cases = [("gaussian", prior) for prior in (RIDGE, LASSO, NET, NET | SCALED)]
    cases += [(family, NET) for family in ("bernoulli", "poisson", "cox-breslow", "binomial")]
    responses = {
        "cox-breslow": "survival::Surv(d$y, d$event)",
        "binomial": "cbind(d$trials - d$y, d$y)",
    }
    script, expected = ["suppressMessages(library(glmnet)); glmnet.control(thresh = 1e-20)"], []
    for number, (family, prior) in enumerate(cases):
        data, fit = fitted(family, prior)
        data.to_csv(tmp_path / f"{number}.csv")
        call = str(fit.penalty_as("glmnet")).splitlines()[0].replace("y,", "y, weights=d$w,", 1)
        script += [
            f"d <- read.csv('{number}.csv'); x <- cbind(d$x0, d$x1)",
            f"y <- {responses.get(family, 'd$y')}",
            f"cat(sprintf('%.10f', as.numeric({call}$beta)), '\\n')",
        ]
        expected.append(fit.coef[["x0", "x1"]])
    (tmp_path / "fit.R").write_text("\n".join(script))
    run = subprocess.run(
        ["Rscript", "fit.R"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    np.testing.assert_allclose(np.loadtxt(run.stdout.splitlines()), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "prior", "settings", "tool", "reason"),
    [
        ("probit", RIDGE, {}, "glmnet", "logit"),
        ("poisson", LASSO, {}, "sklearn", "poisson likelihood with this prior"),
        ("poisson", RIDGE, {"offset": "x0"}, "sklearn", "no offset"),
        ("student", RIDGE, {}, "glmnet", "no student family"),
        ("gaussian", RIDGE | {"mean": 1}, {}, "sklearn", "centred at zero"),
        ("gaussian", "student", {}, "sklearn", "only L1 and L2"),
        ("gaussian", RIDGE, {"prior_on": {"x0": LASSO}}, "sklearn", "different priors"),
        ("gaussian", RIDGE, {}, "sklern", "Did you mean 'sklearn'"),
    ],
)
def test_what_the_peer_cannot_fit_is_refused(family, prior, settings, tool, reason):
    with pytest.raises(bl.SpecError, match=reason):
        fitted(family, prior, **settings)[1].penalty_as(tool)


@pytest.mark.parametrize("tool", ["sklearn", "glmnet"])
def test_a_censored_model_is_not_passed_off_as_least_squares(tool):
    likelihood = {"name": "gaussian", "censor_below": 8}
    plant = bl.datasets.load("stackloss")
    with pytest.raises(bl.SpecError, match="censored"):
        bl.Model("stack_loss ~ air_flow", plant, likelihood=likelihood).mle().penalty_as(tool)


def test_the_default_prior_is_refused_since_it_covers_the_intercept():
    with pytest.raises(bl.SpecError, match="give it a 'lam'"):
        fitted("gaussian", "gaussian")[1].penalty_as("sklearn")
