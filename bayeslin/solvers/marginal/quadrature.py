"""The marginal loss of one factor by adaptive Gauss-Hermite quadrature (Liu and Pierce, 1994).

The levels are independent given the other parameters, so each has an integral of its own, over
nodes that are centred and scaled by its Laplace approximation. The gradient is the mean of the
score over the same nodes, which is Fisher's identity.
"""

from functools import cache

import numpy as np
from scipy import sparse, special

from bayeslin._utils import small_matrices as small
from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_reduce
from bayeslin.data.design.rows import add
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.solvers.marginal.laplace import Mode

# The nodes along each axis that are tried in turn, for one column and for two.
ORDERS = {1: (3, 7, 15, 31, 63, 127, 255, 511, 1023), 2: (3, 7, 15, 31, 63, 127)}
_CHUNK_ELEMENTS = 1 << 16  # Predictors scored at a time, so that temporaries stay in the cache.
_LEAST_LOG_WEIGHT = -60.0  # Nodes beyond this lie eleven standard deviations out.
# Along an axis where the rows hold a small share of the information, and no predictor moves by more
# than that share's root, the integrand is nearly normal. Its order is halved below each of these.
_WEAK_SHARES = np.array([0.2, 0.02, 2e-3, 2e-4])


def suits(problem: MultilevelProblem) -> bool:
    """Whether the integral splits into one of few dimensions for each level."""
    (first, *others), likelihood = problem.priors, problem.likelihood
    separate = likelihood.independent_rows and not likelihood.predictor_shape
    alone = (
        not (others or first.grouping.is_basis or first.grouping.extra) and first.width in ORDERS
    )
    return separate and alone and not likelihood.quadratic


@cache
def _rule(orders: tuple[int, ...]) -> tuple[Array, Array]:
    """Return nodes as (width, nodes), and the logs of their weights over the normal's kernel."""
    axes, weights = zip(*map(special.roots_hermitenorm, orders), strict=True)
    nodes = np.reshape(np.meshgrid(*axes), (len(orders), -1))
    log_weights = np.log(np.reshape(np.meshgrid(*weights), nodes.shape) / np.sqrt(2 * np.pi)).sum(0)
    kept = log_weights > _LEAST_LOG_WEIGHT * max(1, max(orders) / 31)
    return nodes[:, kept], (log_weights + (nodes**2).sum(axis=0) / 2)[kept]


def _finite(array: Array) -> Array:
    return array if np.isfinite(array.sum()) else np.nan_to_num(array, copy=False)


def integrate(mode: Mode, order: int) -> tuple[float, Array, list[Array]]:
    """Return the marginal loss, and its gradients in the values and in Σ."""
    loss, (root,) = mode.problem.whole_loss, mode.roots.each
    factor, likelihood, width = loss.design.factors[0], loss.likelihood, len(root)
    eta, y, extras = loss.arguments(mode.local.w)
    rows, centre = len(y), mode.standard.reshape(width, -1)
    # The last axis is that of Σ's least variance, so that a singular Σ makes it a weak one.
    axes, sds, turned = np.linalg.svd(root)
    turn = turned.T
    spread = np.linalg.cholesky(turn.T @ np.moveaxis(mode.factor.inverse.blocks, -1, 0) @ turn)
    informed = 1 - (spread**2).sum(axis=1).min(axis=0)
    spread = (turn @ spread).transpose(1, 2, 0)
    # How far each row's predictor moves along each of its level's standardised axes.
    reach = small.apply(small.transposed(spread).take(factor.codes, -1), root.T @ factor.columns)
    members = sparse.csc_array((y.frequencies, factor.codes, np.arange(rows + 1)))
    peak = members @ likelihood.log_density(eta, y, extras) - (centre**2).sum(axis=0) / 2
    halvings = (np.maximum(informed, (reach**2).max(axis=1))[:, None] < _WEAK_SHARES).sum(axis=1)
    nodes, log_weights = _rule(tuple(max(3, order >> int(by)) for by in halvings - halvings.min()))

    def over(span: slice) -> tuple[Array, ...]:
        z = nodes[:, span]
        at = eta + z.T @ reach, y, extras
        b = centre[:, None] + np.einsum("ijl,jn->inl", spread, z)
        heights = (members @ likelihood.log_density(*at).T).T - (b**2).sum(axis=0) / 2
        mass = _finite(np.exp(heights - peak + log_weights[span, None]))
        of_rows, score = mass.take(factor.codes, axis=1), likelihood.score(*at)
        # A node so far out that its score overflows has no mass.
        weighted = {
            name: _finite((part.swapaxes(0, -2) * of_rows).swapaxes(0, -2))
            for name, part in score.items()
        }
        sums = (weighted[name].sum(axis=0) for name in names)
        return mass.sum(axis=0), z @ weighted["eta"], *sums

    names = ["eta", *(extra.name for extra in likelihood.extras)]
    chunks = slices(len(log_weights), max(1, _CHUNK_ELEMENTS // rows))
    mass, with_nodes, *scores = parallel_reduce(over, add, chunks)
    share = -y.weigh(1 / mass[factor.codes])
    by_eta, with_nodes = scores[0] * share, with_nodes * share
    by_extras = {name: score @ share for name, score in zip(names[1:], scores[1:], strict=True)}
    by_values = loss.pull_back({"eta": by_eta} | by_extras)[loss.count :]
    # The gradient in Λ is the mean of (the gradient in u) · b', where b = centre + spread · z.
    with_b = by_eta * centre.take(factor.codes, -1) + small.apply(
        spread.take(factor.codes, -1), with_nodes
    )
    # That is 2 B Λ. Solving B Σ + Σ B for the symmetric B divides no mixed entry by a tiny sd.
    half = axes.T @ factor.columns @ with_b.T @ turn * sds / 2
    by_covariance = axes @ ((half + half.T) / np.add.outer(sds**2, sds**2)) @ axes.T
    value = mode.factor.log_determinant / 2 - (peak + np.log(mass)).sum()
    return float(value), by_values, [by_covariance]
