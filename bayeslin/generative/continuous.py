"""The parts whose features are normal within each class."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.data.frames.matrix import Matrix
from bayeslin.errors import DataError, listing
from bayeslin.generative.conjugates import Conjugate, Values
from bayeslin.generative.normals import Normals
from bayeslin.generative.part import ClassMembers, Part, Rule, dense, linear_odds
from bayeslin.generative.priors import Priors
from bayeslin.limits import require_memory


@dataclass(frozen=True, eq=False)
class Continuous(Part):
    """A part whose coef holds each class's means."""

    conjugate: ClassVar[type[Conjugate]] = Normals
    meaning: ClassVar[str] = "the class's mean for a continuous feature"

    def statistics(self, X: Matrix, labels: ClassMembers) -> tuple[Array, Array, Array]:
        """Return the counts, the means and the scatter, as `Normals` holds them."""
        raise NotImplementedError

    def learn_more(self, X: Matrix, labels: ClassMembers, known: Normals) -> Conjugate:
        return known.plus(*self.statistics(X, labels))

    def _overall(
        self, labels: ClassMembers, means: Array, squares: Array
    ) -> tuple[Array, Array, Array]:
        """Return each feature's mean, its variance, and its variance within classes."""
        shares, within = labels.totals / labels.totals.sum(), squares / labels.totals.sum()
        mean = means[0] + shares @ (means - means[0])
        total = within + shares @ (means - mean) ** 2
        if len(huge := np.flatnonzero(~np.isfinite(total))):
            names = listing(self.names[j] for j in huge)
            raise DataError(f"The values of {names} are too large to square. Rescale them.")
        return mean, total, within


def _by_class(
    X: Matrix, labels: ClassMembers, square: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return each class's mean, and `square` of its weighted deviations from that."""
    X = dense(X)

    def summarise(code: int) -> tuple[Array, Array]:
        members = np.flatnonzero(labels.codes == code)
        if not len(members):
            return np.zeros(X.shape[1]), square(X[:0])
        weights = np.ones(len(members)) if labels.weights is None else labels.weights[members]
        rows, first = X[members], X[members[0]]
        rows -= first  # A constant column is then exactly zero.
        mean = weights @ rows / labels.totals[code]
        rows -= mean
        if labels.weights is not None:
            rows *= np.sqrt(weights)[:, None]
        return first + mean, square(rows)

    means, squares = zip(*labels.each(summarise, X.size), strict=True)
    return np.array(means), np.array(squares)


def _log_student(squares: Array, df: Array, d: int, axis: int | tuple[()] = ()) -> Array:
    """Return a standard d-dimensional Student log density, summed along an axis of the squares."""
    constant = special.gammaln((df + d) / 2) - special.gammaln(df / 2) - d / 2 * np.log(df * np.pi)
    return np.sum(constant - (df + d) / 2 * np.log1p(squares / df), axis=axis)


@dataclass(frozen=True, eq=False)
class Independent(Continuous):
    """Features with a mean and a variance of their own in each class."""

    kind: ClassVar[str] = "continuous"
    extras: ClassVar[Mapping[str, tuple[str, ...]]] = {"variance": ("feature", "class")}

    def statistics(self, X: Matrix, labels: ClassMembers) -> tuple[Array, Array, Array]:
        means, squares = _by_class(X, labels, lambda rows: np.einsum("ij,ij->j", rows, rows))
        counts = np.broadcast_to(labels.totals[:, None, None], (*means.shape, 1))
        return counts, means[..., None, None], squares[..., None, None]

    def learn(self, X: Matrix, labels: ClassMembers, priors: Priors) -> Conjugate:
        statistics = self.statistics(X, labels)
        means, squares = (array[..., 0, 0] for array in statistics[1:])
        mean, total, within = self._overall(labels, means, squares.sum(axis=0))
        if len(constant := np.flatnonzero(total == 0)):
            raise DataError(
                f"{listing(self.names[j] for j in constant)} is constant, so it has no normal "
                "distribution and says nothing of the class. Leave it out."
            )
        overall = mean[:, None], total[:, None], within[:, None]
        return Normals.under(priors.normal, statistics, overall)

    def report(self, values: Values) -> dict[str, Array]:
        return {"coef": values[0][..., 0, 0].mT, "variance": values[1][..., 0, 0].mT}

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        means, variances = (np.moveaxis(reported[name], -1, 0) for name in ("coef", "variance"))
        constants = np.log(2 * np.pi * variances).sum(axis=-1).T[..., None]

        def score(X: Matrix) -> Array:
            X = dense(X)
            squares = [
                (np.square(X - mean[:, None]) @ (1 / variance)[..., None])[..., 0]
                for mean, variance in zip(means, variances, strict=True)
            ]
            return -(np.stack(squares, axis=1) + constants) / 2

        return score

    def predictive(self, posterior: Normals) -> Rule:
        df, stretch = (array[..., 0] for array in posterior.predictive())
        means = posterior.posterior.centre[..., 0, 0]
        variances = posterior.posterior.psi[..., 0, 0] * stretch

        def score(X: Matrix) -> Array:
            X = dense(X)
            densities = [
                _log_student(np.square(X - mean) / variance, own, 1, axis=1)
                for mean, variance, own in zip(means, variances, df, strict=True)
            ]
            return (densities - np.log(variances).sum(axis=1)[:, None] / 2)[None]

        return score


@dataclass(frozen=True, eq=False)
class Correlated(Continuous):
    """Features with a mean for each class, and one covariance that all classes share."""

    kind: ClassVar[str] = "correlated"
    extras: ClassVar[Mapping[str, tuple[str, ...]]] = {"covariance": ("feature", "other")}

    def statistics(self, X: Matrix, labels: ClassMembers) -> tuple[Array, Array, Array]:
        means, squares = _by_class(X, labels, lambda rows: rows.T @ rows)
        return labels.totals, means, squares.sum(axis=0)

    def learn(self, X: Matrix, labels: ClassMembers, priors: Priors) -> Conjugate:
        width = len(self.names)
        what = f"The covariance of {width:,} features"
        require_memory((80 + 16 * labels.count) * width**2, what, "Use NaiveBayes.")
        counts, means, scatter = self.statistics(X, labels)
        overall = self._overall(labels, means, np.diag(scatter))
        return Normals.under(priors.normal, (counts, means, scatter), overall)

    def learn_effective(self, X: Matrix, labels: ClassMembers, priors: Priors) -> Conjugate:
        """The covariance is an average over all the rows, and each mean over one class."""
        pooled = self.learn(X, labels.effective(np.zeros_like(labels.codes)), priors)
        assert isinstance(pooled, Normals)
        counts = labels.effective(labels.codes).totals
        return replace(pooled, counts=counts, surplus=np.array(counts.sum() - pooled.counts.sum()))

    def report(self, values: Values) -> dict[str, Array]:
        return {"coef": values[0].mT, "covariance": values[1]}

    def rule(self, reported: Mapping[str, Array]) -> Rule:
        """Leave out the term that is quadratic in x, which is the same in every class."""
        origin = reported["coef"].mean(axis=(0, 2))
        means = reported["coef"] - origin[:, None]
        slopes = np.linalg.solve(reported["covariance"], means)
        score = linear_odds(slopes, -(means * slopes).sum(axis=1) / 2)
        return lambda X: score(dense(X) - origin)

    def predictive(self, posterior: Normals) -> Rule:
        df, stretch = (array[:, None] for array in posterior.predictive())
        at, d = posterior.posterior, len(self.names)
        whitener, origin = np.linalg.inv(np.linalg.cholesky(at.psi)).T, at.centre.mean(axis=0)
        means = (at.centre - origin) @ whitener

        def score(X: Matrix) -> Array:
            rows = (dense(X) - origin) @ whitener
            squares = np.array([np.square(rows - mean).sum(axis=1) for mean in means])
            return (_log_student(squares / stretch, df, d) - d / 2 * np.log(stretch))[None]

        return score
