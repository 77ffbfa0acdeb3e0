"""The likelihood of one level's rows, with the effects that only those rows inform integrated out.

A level's own effects follow its rows closely, so reweighting their draws cannot leave the rows out.
Once they are integrated out, the weights are as tame as those of a row in a plain model (Merkle,
Furr and Rabe-Hesketh, 2019). The integral is adaptive: Newton's steps from the drawn effects
centre and scale the nodes. It is exact under Gaussian noise.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, slices
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.grouping import Grouping
from bayeslin.data.design.rows import Rows
from bayeslin.objective.layout import Layout
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict import training_rows
from bayeslin.postfit.predict.new_effects import covariance, matrix_root

_ELEMENTS = 1 << 16  # Of a temporary, so that it stays in the cache.
# The trapezium rule's step and reach in t, for one effect and for two. The nodes lie at
# 2 sinh(t / 2) sds, since a level with no events has one tail as long as the prior's.
_LATTICES = {1: (0.5, 5.0), 2: (0.7, 4.3)}
_SOBOL_NODES = 256  # For more effects. They give a log likelihood to about 0.01.
_NEWTON_STEPS = 2
_LEAST_MOVE = 1e-6  # Of a predictor, over which its curvature is measured.


def nested_in(outer: Grouping, problem: Problem, rows: Rows) -> list[Grouping]:
    """Return a factor, and those others of which each level lies within one of its own."""
    codes = outer.codes(rows.y.columns)

    def is_nested(inner: Grouping) -> bool:
        within, owner = inner.codes(rows.y.columns), np.empty(len(inner.levels), np.intp)
        owner[within] = codes
        return bool((owner[within] == codes).all())

    return [
        each for each in problem.groupings if not (each.is_basis or each.extra) and is_nested(each)
    ]


@dataclass(frozen=True, eq=False)
class HeldOutLevel:
    """The rows of one level, and the factors whose effects on them no other row shares."""

    problem: Problem
    layout: Layout
    factors: list[Grouping]
    rows: Rows

    def log_likelihood(self, vectors: Array, fitted: Array) -> Array:
        """Return it at each vector. `fitted` are as many draws that have seen the rows."""
        entries, design = self._effects
        reach = np.einsum("sq,knq->skn", fitted[:256, entries], design).std(axis=0)
        step = max(1, _ELEMENTS // max(design[..., 0].size, len(entries) ** 2))

        def part(span: slice) -> Array:
            return self._integral(vectors[span], fitted[span], reach.clip(_LEAST_MOVE))

        return np.concatenate(parallel_map(part, slices(len(vectors), step)))

    @cached_property
    def _levels(self) -> list[tuple[Grouping, int]]:
        columns = self.rows.y.columns
        return [(each, at) for each in self.factors for at in np.unique(each.codes(columns))]

    @cached_property
    def _effects(self) -> tuple[Array, Array]:
        """The effects' places in the vector, and their design as (predictors, rows, effects)."""
        likelihood, roles = self.problem.likelihood, self.rows.y.columns
        classes = np.ones((1, 1))
        if likelihood.predictor_shape:
            classes = np.delete(
                np.eye(likelihood.predictor_shape[0]), likelihood.reference_class, 1
            )
        entries, designs = [], []
        for factor, level in self._levels:
            span = self.layout.spans[f"effects_{factor.name}"]
            entries.append(np.arange(span.start + level, span.stop, len(factor.levels)))
            columns = factor.columns(roles).T * (factor.codes(roles) == level)[:, None]
            designs.append(np.kron(classes[:, None], columns[None]))
        return np.concatenate(entries), np.concatenate(designs, axis=2)

    def _prior_root(self, vectors: Array) -> Array:
        """Return the root of the effects' prior covariance, as (points, effects, effects)."""
        roots = {
            f.name: matrix_root(covariance(self.layout, f.name, vectors)) for f in self.factors
        }
        root, start = np.zeros((len(vectors), *[len(self._effects[0])] * 2)), 0
        for factor, _ in self._levels:
            own = slice(start, start := start + roots[factor.name].shape[1])
            root[:, own, own] = roots[factor.name]
        return root

    def _integral(self, vectors: Array, fitted: Array, reach: Array) -> Array:
        (entries, design), likelihood = self._effects, self.problem.likelihood
        without = vectors.copy()
        without[:, entries] = 0
        rest, y, extras = training_rows.arguments(self.problem, self.layout, without, self.rows)
        anchor = training_rows.arguments(self.problem, self.layout, fitted, self.rows)[0]
        # Predictors are flattened to (points, predictors × rows) for the algebra.
        flat, root = design.reshape(-1, len(entries)), self._prior_root(vectors)

        def score(eta: Array) -> Array:
            return y.weigh(likelihood.score(eta, y, extras)["eta"]).reshape(-1, *reach.shape)

        for _ in range(1 if likelihood.quadratic else _NEWTON_STEPS):
            # A secant over the predictor's own spread gives a curvature even to a loss with kinks.
            gradient, hessian = score(anchor), np.zeros_like(root)
            for k, axis in enumerate(np.eye(len(reach))):
                move = (axis[:, None] * reach[k]).reshape(anchor.shape[1:])
                curvature = (score(anchor - move) - score(anchor + move)) / (2 * reach[k])
                if likelihood.piecewise_linear:  # One draw's secants may all miss the kinks.
                    curvature[:] = curvature.mean(axis=0)
                curvature = curvature if len(reach) > 1 else curvature.clip(0)
                gradient += curvature * (anchor - rest).reshape(gradient.shape)[:, k, None]
                hessian += np.einsum("sln,lnq->sqn", curvature, design) @ design[k]
            values, axes = np.linalg.eigh(root @ hessian @ root)
            precision = 1 + values.clip(0)
            to_effects = root @ axes
            centre = np.einsum("sq,sqr->sr", gradient.reshape(len(root), -1) @ flat, to_effects)
            mode = np.einsum("sqr,sr->sq", to_effects, centre / precision) @ flat.T
            # A whole step from far out on a flat tail would overshoot the peak.
            anchor = (anchor + rest + mode.reshape(rest.shape)) / 2
        terms = []
        for node in (rule := _rule(len(entries), likelihood.quadratic))[0]:
            b = centre / precision + node / np.sqrt(precision)
            eta = rest + (np.einsum("sqr,sr->sq", to_effects, b) @ flat.T).reshape(rest.shape)
            terms.append(-likelihood.loss(eta, y, extras) - (b**2).sum(axis=1) / 2)
        heights = np.where(np.isnan(terms), -np.inf, terms) + rule[1][:, None]
        return special.logsumexp(heights, axis=0) - np.log(precision).sum(axis=1) / 2


@cache
def _rule(dimensions: int, exact: bool) -> tuple[Array, Array]:
    """Return nodes, and the logs of their weights over the standard normal's kernel."""
    if exact:
        return np.zeros((1, dimensions)), np.zeros(1)
    if dimensions in _LATTICES:
        step, reach = _LATTICES[dimensions]
        axis = step * np.arange(-(reach // step), reach // step + 1)
        t = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
        t = t[np.linalg.norm(t, axis=1) <= reach]
        return 2 * np.sinh(t / 2), np.log(step * np.cosh(t / 2) / np.sqrt(2 * np.pi)).sum(axis=1)
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(dimensions, seed=0).random(_SOBOL_NODES // 2))
    nodes = np.r_[half, -half]
    return nodes, (nodes**2).sum(axis=1) / 2 - np.log(_SOBOL_NODES)
