"""The rows' scores, and the variance of their weighted sum: the meat of a sandwich.

Everything is in whitened coordinates. `bread` is a matrix A with A'A the inverse Hessian in the
parameters' values, and a row's *influence* is A u, where u is the score of one copy of the row.
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Dataset, Rows
from bayeslin.errors import NoEstimateError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.parameters import Parameters
from bayeslin.postfit.inference.quantile_curvature import on_kink

_MOST_CELLS = 1 << 22  # Of a dense (rows, parameters) temporary: 32 megabytes.
_FULL_LEVERAGE = 1 - 1e-8
# Above this leverage a row all but fits itself, so its residual says nothing of its variance.
_LONE_LEVERAGE = 0.9
_MOST_IMPLIED_LEVERAGE = 0.25  # One that is implied by a score is noisy, and can pass 1.


def has_leverage(likelihood: Likelihood) -> bool:
    """Whether a row has one leverage, which takes one predictor and an ordinary Hessian."""
    return likelihood.has_intercept and not (
        likelihood.predictor_shape or likelihood.piecewise_linear
    )


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores at one point.

    Attributes
    ----------
    parameters, values, bread
        The layout, the point, and the root of the inverse Hessian there.
    sampling
        Whether a row of weight w is one observation, of variance w² u u', or w copies: w u u'.
    power
        A score is divided by (1 - leverage) to this power.
    spare_lone_rows
        Whether a row that all but fits itself is given the likelihood's own variance. Otherwise a
        leverage of 1 is refused.
    """

    parameters: Parameters
    values: Array
    bread: Array
    sampling: bool = False
    power: float = 0.0
    spare_lone_rows: bool = False

    def meat(self, rows: Dataset, balanced: bool = False) -> Array:
        """Return the variance of the weighted sum of the influences.

        `balanced` weights give each class the same total whatever its size, so only the variance
        within the classes counts, as in a stratified sample.
        """
        products = rows.fold(self._products)
        if not balanced:
            return products
        totals, counts = rows.fold(self._class_totals)
        several = counts > 1  # One row shows no variance within its class.
        return products - totals[several].T / counts[several] @ totals[several]

    def _class_totals(self, block: Rows) -> tuple[Array, Array]:
        members = np.arange(len(self.parameters.likelihood.classes))[:, None] == block.y["y"]
        shares = block.y.weigh(members)
        totals = sum(shares[:, at] @ self.influence(block.take(at)) for at in self._spans(block))
        return np.asarray(totals), members.sum(axis=1)

    def _products(self, block: Rows) -> Array:
        weights = block.y.frequencies ** (2 if self.sampling else 1)
        if block.design.is_sparse and has_leverage(self.parameters.likelihood):
            by_eta, by_extra = self._scores(block)
            by_coef = block.design.select(self.parameters.column).scaled(by_eta).matrix
            scores = sparse.hstack([by_coef, *map(sparse.csr_array, by_extra.values())], "csr")
            return self.bread @ Design(scores).gram(weights) @ self.bread.T
        spans = [slice(None)] if block.coupled else self._spans(block)
        parts = (Design(self.influence(block.take(at))).gram(weights[at]) for at in spans)
        return reduce(np.add, parts)

    def influence(self, block: Rows) -> Array:
        """Return A u for one copy of each row, as (rows, parameters)."""
        likelihood, design = self.parameters.likelihood, block.design.dense()
        by_eta, by_extra = self._scores(block)
        if likelihood.independent_rows:
            by_coef = np.einsum("...n,nj->n...j", by_eta, design)
        else:
            curvature = likelihood.second_order(*self._arguments(block)).predictor
            by_coef = curvature.score_residuals(design, block.y)  # type: ignore[attr-defined]
        influence = self.parameters.pack(by_coef, by_extra) @ self.bread.T
        if has_leverage(likelihood) or likelihood.piecewise_linear or not self.power:
            return influence
        # Where a row has no one curvature, its score's outer product stands in for it.
        leverage = block.y.weigh(np.sum(influence**2, axis=1)) / by_eta[..., 0].size
        return influence / (1 - np.minimum(leverage, _MOST_IMPLIED_LEVERAGE))[:, None] ** self.power

    @cached_property
    def _axes(self) -> Array:
        """The coefficients' covariance root given the extras, so that no leverage passes 1."""
        extras = self.bread[:, self.parameters.coefs.stop :]
        lengths = np.linalg.norm(extras, axis=0)
        basis = np.linalg.qr(extras[:, lengths > 0])[0]
        return self.parameters.coef(self.bread - basis @ (basis.T @ self.bread))

    def _spans(self, block: Rows) -> list[slice]:
        return slices(len(block), max(1, _MOST_CELLS // max(len(self.parameters), 1)))

    def _arguments(self, block: Rows) -> tuple:
        coef, extras = self.parameters.unpack(self.values)
        return block.predictor(coef), block.y, extras

    def _scores(self, block: Rows) -> tuple[Array, dict[str, Array]]:
        """Return each row's score in its predictor and in each extra, corrected for leverage."""
        likelihood, at = self.parameters.likelihood, self._arguments(block)
        score = likelihood.score(*at)
        if self.power and has_leverage(likelihood):
            curvature = likelihood.second_order(*at).predictor.diagonal() / block.y.frequencies
            score = self._corrected(score, np.maximum(curvature, 0), block)
        if likelihood.piecewise_linear:  # On a kink the score has no sign, so it takes its sd.
            variance = likelihood.second_order(*at).predictor.diagonal() / block.y.frequencies
            score["eta"] = np.where(on_kink(block.y["y"] - at[0]), np.sqrt(variance), score["eta"])
        nothing = np.zeros(len(block))  # No row says anything of a prior's own scale.
        by_extra = {
            name: np.atleast_2d(score.get(name, nothing)).T for name in self.parameters.spans
        }
        return score["eta"], by_extra

    def _corrected(
        self, score: dict[str, Array], curvature: Array, block: Rows
    ) -> dict[str, Array]:
        """Divide each score by a power of 1 - h, where h = curvature · x' H⁻¹ x is the leverage."""
        reach = [
            np.sum(block.design.take(at).matvec(self._axes) ** 2, 0) for at in self._spans(block)
        ]
        leverage = curvature * np.concatenate(reach) * (block.y.frequencies if self.sampling else 1)
        if not self.spare_lone_rows and leverage.max(initial=0) > _FULL_LEVERAGE:
            raise NoEstimateError(
                "A row has a leverage of 1: it alone determines a coefficient, so HC2 and HC3 "
                "divide by zero. Use 'HC0' or 'HC1'."
            )
        lone = self.spare_lone_rows & (leverage > _LONE_LEVERAGE)
        divisor = np.where(lone, 1, 1 - leverage) ** self.power
        corrected = {name: per_row / divisor for name, per_row in score.items()}
        return corrected | {"eta": np.where(lone, np.sqrt(curvature), corrected["eta"])}


def matrix_root(covariance: Array) -> Array:
    """Return the symmetric square root of a matrix, with any negative eigenvalue taken as 0."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
