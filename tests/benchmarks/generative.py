"""Naive Bayes and LDA beside scikit-learn's, from arrays to a fit and from a fit to predictions."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import sparse
from sklearn import naive_bayes
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bayeslin as bl
from tests.benchmarks.harness import Row, timed

quickly = partial(timed, budget=0.2, most=3)


@cache
def documents(rows, words, classes):
    """Return counts of about 60 words a document, of Zipf frequencies, and their classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    drawn = (words ** rng.random((rows, 60))).astype(np.int32) - 1
    drawn[:, :5] = (drawn[:, :5] + y[:, None]) % words
    starts = np.arange(0, drawn.size + 1, 60, dtype=np.int32)
    X = sparse.csr_array((np.ones(drawn.size), drawn.ravel(), starts), (rows, words))
    X.sum_duplicates()
    return X, y


@cache
def measurements(rows, columns, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    return rng.normal(size=(rows, columns)) + rng.normal(0, 0.2, (classes, columns))[y], y


def fitting(ours, peer, data, work):
    X, y = data()
    seconds = [quickly(call)[0] for call in (lambda: ours(X, y), lambda: peer.fit(X, y))]
    return Row(work, seconds[0], {type(peer).__name__: seconds[1]}, target=_target(X))


def predicting(ours, peer, data, work):
    X, y = data()
    fit = ours(X, y)

    def first_prediction():  # A new blueprint has not yet taken the logs that it keeps.
        return replace(fit, info=replace(fit._info)).predict_proba(X)

    mine, found = quickly(first_prediction)
    theirs, expected = quickly(partial(peer.fit(X, y).predict_proba, X))
    note = f"probabilities differ by {np.abs(found.to_numpy() - expected).max():.0e}"
    if ours is posterior:
        note = "averaged over the posterior; the peer plugs in a point"
    target = None if ours is posterior else _target(X)
    return Row(work, mine, {type(peer).__name__: theirs}, target=target, note=note)


def _target(X):
    return 1 if X.shape[0] >= 100_000 else None


def smoothed(features, X, y):
    return bl.NaiveBayes.from_arrays(X, y, features=features).map()


def posterior(X, y):
    return bl.NaiveBayes.from_arrays(X, y).sample()


def mle(cls, X, y):
    return cls.from_arrays(X, y).mle()


def cases():
    text = {
        "multinomial naive Bayes": (partial(smoothed, "counts"), naive_bayes.MultinomialNB()),
        "Bernoulli naive Bayes": (partial(smoothed, "binary"), naive_bayes.BernoulliNB()),
        "multinomial posterior": (posterior, naive_bayes.MultinomialNB()),
    }
    normal = {
        "Gaussian naive Bayes": (partial(mle, bl.NaiveBayes), naive_bayes.GaussianNB()),
        "LDA": (partial(mle, bl.LDA), LinearDiscriminantAnalysis(solver="lsqr")),
    }
    for models, make, sizes in [
        (text, documents, [(1000, 2000, 2), (100_000, 50_000, 2), (100_000, 100_000, 20)]),
        (normal, measurements, [(1000, 10, 3), (200_000, 50, 5)]),
    ]:
        for name, (ours, peer) in models.items():
            for size in sizes:
                shape = "{:,} × {:,}, {} classes".format(*size)
                for verb, measure in {"Fit": fitting, "Predict": predicting}.items():
                    yield (
                        f"{verb} {name}, {shape}",
                        partial(measure, ours, peer, partial(make, *size)),
                    )
