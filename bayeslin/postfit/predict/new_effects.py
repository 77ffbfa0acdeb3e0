"""What the effects of groups that no training row had add to a predictor, and averages over that.

However many factors and columns there are, a row's new effects add one normal variable to each of
its predictors. So an average over new groups is an integral in as many dimensions as there are
predictors. On such an integrand the trapezium rule converges geometrically (Trefethen and Weideman,
2014). It needs far fewer nodes than Gauss-Hermite quadrature once the sd is large.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin.data.design.grouping import UNSEEN, Grouping
from bayeslin.objective.layout import Layout

# The nodes' spacing in the predictor's unit, for one predictor and for more. A logistic curve's
# average is then good to 1e-10 and to 1e-5, and a survival curve's to 1e-5.
_STEP, _LATTICE_STEP = 0.8, 1.5
_REACH, _LATTICE_REACH = 6.0, 5.0  # How far the nodes go, in sds.
_MOST_TILT = 8.0  # The mass of exp(sd · z) lies about z = sd, which the nodes follow this far.
_MOST_NODES = 2048  # In a lattice. A larger one gives way to this many of Sobol's points.
_RESOLVED = 0.99  # The share of a posterior's draws whose sd the spacing is chosen for.
_SETTLED = 1e-3  # A halving that moves a log density by less leaves about the square as error.
_MOST_HALVINGS = 7  # They resolve a count of 10,000, whose density is 0.01 wide in the predictor.


def covariance(layout: Layout, name: str, vectors: Array) -> Array:
    """Return the covariance of one level's effects, as (points, terms, terms)."""
    sd = vectors[:, layout.spans[f"sd_{name}"]]
    width = sd.shape[1]
    corr: Array = np.eye(width)
    if f"corr_{name}" in layout.spans:
        corr = vectors[:, layout.spans[f"corr_{name}"]].reshape(-1, width, width)
    return sd[:, :, None] * corr * sd[:, None, :]


def matrix_root(covariances: Array) -> Array:
    """Return the symmetric root of each (..., k, k) matrix, which may be singular."""
    values, axes = np.linalg.eigh(covariances)
    return (axes * np.sqrt(values.clip(0))[..., None, :]) @ axes.swapaxes(-1, -2)


def added_covariance(
    layout: Layout, factors: Sequence[Grouping], vectors: Array, roles: Mapping[str, Any]
) -> Array:
    """Return z' Σ z, summed over each row's unseen levels, as (points, k, k, rows)."""
    total: Any = 0.0
    for factor in factors:
        columns = factor.columns(roles) * (factor.codes(roles) == UNSEEN)
        between, width = covariance(layout, factor.name, vectors), len(columns)
        k = between.shape[1] // width
        by_pair = between.reshape(-1, k, width, k, width).swapaxes(2, 3)
        total = total + np.tensordot(by_pair, columns[:, None] * columns, 2)
    return total


@dataclass(frozen=True, eq=False)
class NewEffects:
    """The normal variable that new groups add to the predictors of some rows.

    Attributes
    ----------
    covariance
        As (points, k, k, rows) for k predictors that have coefficients. None if nothing is added.
    reference
        The position of the predictor that is always zero, if there is one for each class.
    unit
        A move in the predictor over which a mean is nearly linear: 1, or the noise's scale.
    """

    covariance: Array | None = None
    reference: int | None = None
    unit: float = 1.0

    @property
    def variance(self) -> Any:
        """The variance that is added to the only predictor, as (points, rows), or else 0."""
        return 0.0 if self.covariance is None else self.covariance[:, 0, 0].clip(0)

    def mean(self, function: Callable[[Array], Array], eta: Array) -> Array:
        """Return the average over new groups of a smooth function of the predictors."""
        if self.covariance is None:
            return function(eta)
        total: Any = 0.0
        for node, weight in zip(*self.rule, strict=True):
            total = total + weight * function(eta + self._shift(node))
        return total

    @property
    def rule(self) -> tuple[Array, Array]:
        """The standard normal nodes of `mean`, as (nodes, predictors), and their weights."""
        assert self.covariance is not None
        return _rule(self.covariance.shape[1], self._size)

    @property
    def rough_rule(self) -> tuple[Array, Array]:
        """A `rule` of fewer nodes that finds a probability to 1e-4, which serves at a draw."""
        nodes, weights = self.rule
        return _rough_rule(self._size) if nodes.shape[1] == 1 else (nodes, weights)

    def at_nodes(self, eta: Array, nodes: Array) -> Array:
        """Return the predictors with a copy of the rows for each of some nodes, side by side.

        `nodes` is (predictors, copies, rows), where the rows may share one value.
        """
        if self.reference is None:
            moved = self._root[:, None] * nodes[0]
        else:
            moved = np.einsum("sckn,kmn->scmn", self._root, nodes)
        return (eta[..., None, :] + moved).reshape(*eta.shape[:-1], -1)

    def log_mean(self, log_density: Callable[[Array], Array], eta: Array) -> Array:
        """Return the log of a density's average. The nodes are halved until they resolve it."""
        if self.covariance is None:
            return log_density(eta)

        def summed(nodes: Array, log_weights: Array) -> Array:
            total: Any = -np.inf
            for node, log_weight in zip(nodes, log_weights, strict=True):
                term = log_weight + log_density(eta + self._shift(node))
                total = np.logaddexp(total, np.where(np.isnan(term), -np.inf, term))
            return total

        nodes, weights = self.rule
        result, grid = summed(nodes, np.log(weights)), nodes[:, 0]
        for _ in range(_MOST_HALVINGS if nodes.shape[1] == 1 else 0):
            step = grid[1] - grid[0]
            between = grid[1:] - step / 2
            others = summed(between[:, None], np.log(step / np.sqrt(2 * np.pi)) - between**2 / 2)
            before, result = result, np.logaddexp(result, others) - np.log(2)
            change = special.logsumexp(result, axis=0) - special.logsumexp(before, axis=0)
            if not (np.abs(change) > _SETTLED).any():
                break
            grid = np.sort(np.r_[grid, between])
        return result

    @cached_property
    def _root(self) -> Array:
        assert self.covariance is not None
        if self.reference is None:
            return np.sqrt(self.variance)
        root = np.moveaxis(matrix_root(np.moveaxis(self.covariance, -1, 1)), 1, -1)
        return np.insert(root, self.reference, 0, axis=1)

    def _shift(self, node: Array) -> Array:
        return self._root * node[0] if self.reference is None else node @ self._root

    @cached_property
    def _size(self) -> float:
        """The largest sd in the predictor's unit, rounded up so that nearby points share a rule."""
        assert self.covariance is not None
        largest = np.einsum("skkn->skn", self.covariance).max(axis=(1, 2))
        sd = np.sqrt(np.quantile(np.nan_to_num(largest), _RESOLVED)) / self.unit
        return float(2 ** (np.ceil(4 * np.log2(max(sd, 0.5))) / 4))


@cache
def _rough_rule(sd: float) -> tuple[Array, Array]:
    """Return Gauss-Hermite's nodes where the sd is small, and else a lattice's in one dimension."""
    if sd <= 1:
        nodes, weights = hermite_e.hermegauss(round(2 + 5 * sd))
        return nodes[:, None], weights / weights.sum()
    step = max(min(_LATTICE_STEP / sd, 1), 2 * _LATTICE_REACH / _MOST_NODES)
    nodes = step * np.arange(-(_LATTICE_REACH // step), _LATTICE_REACH // step + 1)
    return nodes[:, None], special.softmax(-(nodes**2) / 2)


@cache
def _rule(dimensions: int, sd: float) -> tuple[Array, Array]:
    """Return standard normal nodes as (nodes, dimensions), and their weights."""
    if dimensions == 1:
        reach = _REACH + min(sd, _MOST_TILT)
        step = max(min(_STEP / sd, _STEP), 2 * reach / _MOST_NODES)
    else:
        reach, step = _LATTICE_REACH, min(_LATTICE_STEP / sd, 1)
    axis = step * np.arange(-(reach // step), reach // step + 1)
    if dimensions > 1 and len(axis) ** dimensions > 2 * _MOST_NODES:
        from scipy.stats import qmc

        half = special.ndtri(qmc.Sobol(dimensions, seed=0).random(_MOST_NODES // 2))
        return np.r_[half, -half], np.full(_MOST_NODES, 1 / _MOST_NODES)
    nodes = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
    nodes = nodes[np.linalg.norm(nodes, axis=1) <= reach]
    return nodes, special.softmax(-(nodes**2).sum(axis=1) / 2)
