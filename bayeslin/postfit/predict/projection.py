"""The posterior of a quantity that is linear in each row's columns, without storing its draws.

Its quantiles are the draws' own. The mean of a smooth function f of it is Σ c_k E[h_k], where h_k
is the orthonormal Hermite polynomial of degree k in the standardised quantity. The c_k come from f
at nine nodes and the E[h_k] from the draws' moments, so f is never evaluated at the draws. The last
two terms measure the error.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from scipy import sparse, special

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import dense
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.predictor import Predictor

TOLERANCE = 0.02  # Of a mean, as a share of the Monte Carlo error of independent draws.

# Single precision leaves an error of about 1e-7 times the sum of the terms' sds. That is within the
# tolerance until the terms cancel to this share of their sum.
_MOST_CANCELLATION = 1e-3
_NARROWEST = 0.1  # In sds. A narrower interval, as under heavy tails, is lost in their rounding.
_LEAST_SIZE = 5.0  # Exponentials are rounded as much as a sum of terms of this size is.
_LEAST_ODDS = 1e-20  # Against the likeliest class. Smaller ones could underflow.
_LONGEST_REACH = 8.0  # Beyond it, in the predictor, a few nodes may miss what a link does.

_NODES, _WEIGHTS = hermite_e.hermegauss(9)
_DEGREES = np.arange(len(_NODES))
_POLYNOMIALS = np.array(  # As (degree, power).
    [np.pad(hermite_e.herme2poly([0] * k + [1]), (0, _DEGREES[-1] - k)) for k in _DEGREES]
) / np.sqrt(special.factorial(_DEGREES)[:, None])
_TO_COEFFICIENTS = _POLYNOMIALS @ _NODES ** _DEGREES[:, None] * _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True, eq=False)
class Projected:
    """What the draws say of a quantity, in each row.

    Attributes
    ----------
    centre, sd, ends
        Its mean, its sd, and its equal-tailed interval as (2, rows).
    noisy_ends
        That interval with any noise added.
    moments
        Its standardised moments of orders 0 to 8, as (9, rows).
    precise
        Marks the rows in which single precision was enough.
    draws
        Their number.
    """

    centre: Array
    sd: Array
    ends: Array
    noisy_ends: Array
    moments: Array
    precise: Array
    draws: int

    @property
    def nodes(self) -> Array:
        """The values at which `average` needs a function, in rising order, as (9, rows)."""
        return self.centre + _NODES[:, None] * self.sd

    @property
    def reach(self) -> Array:
        """A distance from the centre that no draw exceeds, by Markov's inequality."""
        return self.sd * (self.draws * self.moments[8]) ** (1 / 8)

    def average(self, at_nodes: Array) -> tuple[Array, Array]:
        """Return a function's mean over the draws, and mark the rows where it is accurate."""
        coefficients, means = _TO_COEFFICIENTS @ at_nodes, _POLYNOMIALS @ self.moments
        mean, noise = np.einsum("kn,kn->n", coefficients, means), self.draws**-0.5
        error = abs(coefficients[-2:]).sum(axis=0) * (abs(means[-2:]).sum(axis=0) + noise)
        allowed = TOLERANCE * noise * abs(coefficients[1]) + 1e-14 * abs(mean)
        return mean, self.precise & (error <= allowed) & (self.reach < _LONGEST_REACH)


@dataclass(frozen=True, eq=False)
class Projection:
    """The quantity slope · eta + intercept.

    Attributes
    ----------
    predictor, draws
        The model and its posterior.
    slope, intercept
        A number, or a column with one for each draw.
    noise
        A column of draws, which a new observation adds to the quantity, if that is wanted.
    """

    predictor: Predictor
    draws: Array
    slope: Any = 1.0
    intercept: Any = 0.0
    noise: Array | None = None

    def __call__(self, block: Block, level: float | None) -> Projected:
        """Summarise the quantity in each row."""
        from bayeslin.postfit.predict.draw_loops import summarise

        centres, spreads, loadings = self._loadings
        others = np.column_stack([block.offset, np.ones(len(block))])
        parts = [*self.predictor.design(block), (self.draws.shape[1], others)]
        parts.append((0, sparse.csr_array((len(block), 0))))
        whole, matrix = _joined(np.hstack, [at for at in parts if not sparse.issparse(at[1])])
        rare, rest = _joined(
            partial(sparse.hstack, format="csr"), [at for at in parts if sparse.issparse(at[1])]
        )
        centre = matrix @ centres[whole] + rest @ centres[rare]
        # In units of the sum of its terms' sds, no row's values can overflow or vanish.
        size = abs(matrix) @ spreads[whole] + abs(rest) @ spreads[rare]
        unit, varying = np.where(size > 0, 1 / size, 0), spreads[whole] > 0
        matrix *= np.outer(unit, spreads[whole])
        filled = matrix[:, varying].astype(np.float32, "C"), loadings[whole[varying]]
        columns, starts = rare[rest.indices], rest.indptr.astype(np.intp)
        entries = rest.data * spreads[columns] * unit.repeat(np.diff(starts))
        scattered = starts, columns, entries.astype(np.float32), loadings
        stretch = np.zeros(len(block))
        if self.noise is not None:
            stretch += self.predictor.conditions(block).precision ** -0.5
        noise = (stretch * spreads[-1] * unit).astype(np.float32), loadings[-1]
        share = (1 - level) / 2 if level else 0.0
        found = summarise(filled, scattered, noise, share, special.ndtri(share)).T
        ends = centre + size * found[1:5]
        ends[2:] += stretch * centres[-1]
        moments = np.vstack([np.outer([1, 0, 1], np.ones(len(block))), found[5:]])
        precise = (found[0] > _MOST_CANCELLATION) & np.isfinite(ends).all(axis=0)
        if level:
            widest = ends[1] - ends[0] if self.noise is None else ends[3] - ends[2]
            precise &= widest > _NARROWEST * (size * found[0] + stretch * spreads[-1])
        return Projected(
            centre, size * found[0], ends[:2], ends[2:], moments, precise, len(self.draws)
        )

    @cached_property
    def _loadings(self) -> tuple[Array, Array, Array]:
        """The means, sds and standardised draws of the entries, slope, intercept and noise."""
        ones, noise = np.ones((len(self.draws), 1)), 0 if self.noise is None else self.noise
        others = (ones * each for each in (self.slope, self.intercept, noise))
        values = np.hstack([self.draws * self.slope, *others])
        centres = values.mean(axis=0)
        values -= centres
        spreads = np.sqrt(np.einsum("sk,sk->k", values, values) / len(values))
        values /= np.where(spreads > 0, spreads, 1)
        return centres, spreads, np.ascontiguousarray(np.nan_to_num(values.T), np.float32)


@dataclass(frozen=True, eq=False)
class SoftmaxProjection:
    """The probabilities softmax(eta) of a model without group terms, on dense features."""

    predictor: Predictor
    draws: Array

    def __call__(self, block: Block, level: float | None) -> tuple[Array, Array, Array]:
        """Return the classes' means, the likeliest one's interval, and the precise rows."""
        from bayeslin.postfit.predict.draw_loops import softmax

        centre, spreads, loadings = self._loadings
        eta, share = self.predictor.eta(centre, block)[0], (1 - level) / 2 if level else 0.0
        reference = self.predictor.likelihood.reference_class
        order = np.r_[reference, np.delete(np.arange(len(eta)), reference)]
        odds = np.exp(eta - eta.max(axis=0))[order].T.astype(np.float32, "C")
        matrix = np.hstack([dense(part) for _, part in self.predictor.design(block)]) * spreads
        found = softmax(
            matrix.astype(np.float32, "C"), loadings, odds, share, special.ndtri(share)
        ).T
        means, (sd, *ends) = found[:-3][order.argsort()], found[-3:]
        # The probability against the winner has about the predictors' sd as its relative sd.
        relative = sd / (1 - means.max(axis=0))
        precise = relative > _MOST_CANCELLATION * np.maximum(abs(matrix).sum(axis=1), _LEAST_SIZE)
        precise &= (odds.min(axis=1) > _LEAST_ODDS) & (ends[0] > _NARROWEST * sd / 10)
        return means, 1 - np.array(ends[::-1]), precise

    @cached_property
    def _loadings(self) -> tuple[Array, Array, Array]:
        """The mean vector, each column's largest sd, and the centred coefficients in that unit."""
        centre, layout = self.draws.mean(axis=0, keepdims=True), self.predictor.layout
        coefs = (self.draws - centre)[:, layout.spans["coef"]]
        coefs = coefs.reshape(len(coefs), -1, len(layout.coords["term"]))
        spreads = coefs.std(axis=0).max(axis=0)
        loadings = np.nan_to_num(coefs / spreads).T.reshape(len(spreads), -1)
        return centre, spreads, loadings.astype(np.float32, "C")


def _joined(hstack: Any, parts: list[tuple[int, Any]]) -> tuple[Array, Any]:
    """Return the entries that some of a design's matrices multiply, and those side by side."""
    entries = [first + np.arange(matrix.shape[1]) for first, matrix in parts]
    return np.concatenate(entries), hstack([matrix for _, matrix in parts])
