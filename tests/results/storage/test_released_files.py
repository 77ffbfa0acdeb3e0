"""Files that release 0.1.0 saved give what that release gave from them.

Running this file with that release installed writes the files and its answers. They are the record
of format 1, so never write them with a later version.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayeslin as bl

FOLDER = Path(__file__).parent / "saved" / "0.1.0"


def _rows(count=48):
    rng = np.random.RandomState(0)  # Unlike a Generator's, this stream never changes.
    x, z, g = rng.normal(size=count), rng.uniform(1, 9, count), np.resize(list("pqr"), count)
    latent = x + 1.5 * rng.logistic(size=count)
    columns = {
        "y": 5 + x + 0.3 * z + (g == "q") + rng.normal(size=count),
        "k": rng.poisson(np.exp(0.5 + 0.4 * x)),
        "hit": np.where(latent > 0, "yes", "no"),
        "grade": np.digitize(latent, [-1, 1]),
        "t": np.ceil(10 * rng.exponential(np.exp(-0.6 * x))),
        "event": (rng.uniform(size=count) < 0.75).astype(int),
        "share": rng.uniform(0.2, 3, count),
        "copies": rng.randint(1, 4, count),
    }
    return pd.DataFrame({"x": x, "z": z, "g": g, **columns}).round(2)


OLD, NEW = _rows()[:42], _rows()[42:]


def _matrix(frame):
    return frame[["x", "z"]].to_numpy()


def _words(frame):
    return sparse.csr_array(frame[["k", "copies", "event"]].to_numpy(float))


def _fits():
    """Return each kind of fit by name. Those whose names end in "rows" keep their training rows."""

    def model(formula="y ~ x + z + g", **settings):
        return bl.Model(formula, OLD, **settings)

    def draw(model):
        return model.sample(draws=100, chains=2, seed=1)

    pairs = np.random.RandomState(1).permutation(len(OLD)).reshape(-1, 2).tolist()
    cox = {"name": "cox", "event": "event", "strata": "g"}
    generative = {
        "naive-bayes": bl.NaiveBayes("hit ~ x + g + event", OLD),
        "words": bl.NaiveBayes.from_arrays(_words(OLD), OLD["hit"]),
        "lda": bl.LDA("grade ~ x + z", OLD),
        "counting": bl.Counting("hit ~ g", OLD),
    }
    return {
        "mle": model().mle(),
        "map": model("hit ~ x * z + g", likelihood="bernoulli").map(),
        "map-rows": model("k ~ x + g", likelihood="poisson", offset="log(z)").map(),
        "lasso-cv": model(prior={"name": "laplace", "lam": "cv"}).map(),
        "ridge-evidence": draw(model(prior={"name": "gaussian", "lam": "evidence"})),
        "robust": model().mle().robust(cluster="copies"),
        "student": model(likelihood="student").map(),
        "conjugate": draw(model()),
        "conjugate-rows": draw(model("y ~ x * z")),
        "gauss-gamma": draw(model(prior="gauss-gamma")),
        "sampled-rows": draw(model("hit ~ x * z + g", likelihood="bernoulli")),
        "extra-rows": draw(model("t ~ x", likelihood="gamma")),
        "fractional-mle": model(weights="share").mle(),
        "fractional-conjugate": draw(model(weights="share")),
        "fractional-rows": draw(model("k ~ x", likelihood="poisson", weights="share")),
        "frequency-rows": draw(model(weights="copies", prior="gauss-gamma")),
        "softmax": model("grade ~ x + z", likelihood="softmax").map(),
        "ordinal-rows": draw(model("grade ~ x", likelihood="ordinal")),
        "cox": model("t ~ x + z", likelihood=cox).mle(),
        "l0": model(prior="l0").map(),
        "l0-posterior": draw(model(prior="l0")),
        "splines": model("y ~ bs(z, df=4, lower_bound=0, upper_bound=10) + poly(x, 2)").mle(),
        "kernel": draw(model("y ~ kernel(x, z, rank=5)", prior="gauss-gamma")),
        "arrays": draw(bl.Model.from_arrays(_matrix(OLD), OLD["y"].to_numpy())),
        "pairs": bl.Model.from_pairs("~ x + z", OLD, pairs).map(),
        **{f"{name}-map": each.map() for name, each in generative.items()},
        **{f"{name}-posterior": draw(each) for name, each in generative.items()},
    }


def _questions(name, fit):
    """Return what can be asked of a loaded fit, by name. A fit refuses what it does not offer."""
    new = {"arrays": _matrix, "words": _words}.get(name.split("-")[0], pd.DataFrame)(NEW)
    response = [NEW["y"].to_numpy()] if name == "arrays" else []
    questions = {
        "coef": lambda: fit.coef,
        "table": fit.to_frame,
        "lam": lambda: fit.lam or np.nan,
        "predict": lambda: fit.predict(new).select_dtypes("number"),
        "predict_proba": lambda: fit.predict_proba(new),
        "predict_survival": lambda: fit.predict_survival(new, [2, 10]),
    }
    if name.endswith("-map"):  # The release let a generative fit's intervals pass 0 and 1.
        questions["table"] = lambda: fit.to_frame().drop(columns=["lower", "upper"])
    if name in ("lasso-cv", "l0", "student"):  # The release's intervals were too narrow.
        questions["predict"] = lambda: fit.predict(new)["mean"]
    if isinstance(fit, bl.PointFit):
        return questions | {"se": lambda: fit.se, "loglik": lambda: [fit.loglik, fit.aic, fit.bic]}

    def updated():
        after = fit.update(new, *response, seed=1)
        return [*after.coef, *after.sd, after.log_evidence]

    return questions | {
        "sd": lambda: fit.sd,
        "log_evidence": lambda: fit.log_evidence,
        "update": updated,
        "loo": lambda: fit.loo(refit=0).pointwise.iloc[:, 0],
        "sensitivity": lambda: fit.sensitivity().to_frame().select_dtypes("number"),
    }


def _plain(answer):
    """Return an answer's numbers, and the labels of its rows and columns."""
    return {
        "labels": [list(map(str, axis)) for axis in getattr(answer, "axes", [])],
        "values": [float(f"{value:.10g}") for value in np.ravel(np.asarray(answer, float))],
    }


def _write():
    FOLDER.mkdir(exist_ok=True)
    lines = []
    for name, fit in _fits().items():
        fit.save(FOLDER / f"{name}.nc", data=name.endswith("rows"))
        for question, ask in _questions(name, bl.load(FOLDER / f"{name}.nc")).items():
            with suppress(bl.BayeslinError):
                lines.append(json.dumps({"fit": name, "question": question, **_plain(ask())}))
    (FOLDER / "answers.jsonl").write_text("\n".join(lines) + "\n")


def pytest_generate_tests(metafunc):
    answers = list(map(json.loads, (FOLDER / "answers.jsonl").read_text().splitlines()))
    if "answer" in metafunc.fixturenames:
        metafunc.parametrize(
            "answer", answers, ids=lambda each: f"{each['fit']}:{each['question']}"
        )


def test_a_released_file_gives_the_released_answer(answer):
    fit = bl.load(FOLDER / f"{answer['fit']}.nc")
    given = _plain(_questions(answer["fit"], fit)[answer["question"]]())
    assert given["labels"] == answer["labels"]
    assert given["values"] == pytest.approx(answer["values"], rel=1e-6, abs=1e-9, nan_ok=True)


if __name__ == "__main__":
    _write()


@pytest.mark.parametrize("name", ["sampled-rows", "conjugate-rows"])
def test_a_released_file_keeps_its_prior_when_it_is_saved_again(name, tmp_path):
    fit = bl.load(FOLDER / f"{name}.nc")
    fit.save(tmp_path / "again.nc", data=True)
    again = bl.load(tmp_path / "again.nc")
    pd.testing.assert_frame_equal(again.sensitivity().to_frame(), fit.sensitivity().to_frame())
