"""An unbiased estimate of the likelihood, from a few rows for each point however many there are.

About the mode, a row's log density is a quadratic plus a remainder r. The quadratics add up once,
for all points. Taylor's theorem bounds the remainder: |r| <= b = rate · |z|³, where z is the
whitened point and the rate is the row's own. Draw each row a Poisson number of times, with mean b,
and multiply the factors 1 + r / b. None is negative, and their product has the mean

    Π exp(b · r / b) = exp(Σ r).

Metropolis with such an estimate in place of the likelihood still targets the exact posterior, as
long as each state keeps its own estimate (Andrieu and Roberts, 2009). Σ b falls as rows are added.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeslin.arrays import Array, slices
from bayeslin.data.rows import Observed, Rows
from bayeslin.likelihoods.base import Likelihood
from bayeslin.samplers.target import Target
from bayeslin.threads import parallel_map

_DRAWN_COST = 20  # A drawn row takes as long as this many rows in a matrix product.
_MARGIN = 3.5  # Beyond the typical |z|, by five of its sds. Points further out read every row.
_FAR_SHARE = 0.02  # Of the proposals, roughly.
_SURVEYED_ROWS = 256
_MOST_INFLATION = 1e11  # Of the variances by collinearity. It multiplies the quadratic's rounding.
_MOST_DRAWN = 1 << 19  # Rows at a time. Rare events need hundreds for each point.
_CHUNK = 1 << 17  # Numbers in each temporary.


def subsampled(target: Target, rng: np.random.Generator) -> Target:
    """Return the target with an estimated likelihood, or as it is if that would save little."""
    problem = target.fixed
    if problem.parameters.extras or problem.likelihood.predictor_shape:
        return target
    if problem.penalty.joint or target.mode is None:  # A joint prior reads every row anyway.
        return target
    normal, parameters = target.near_mode, problem.parameters
    centre, root = (parameters.coef(parameters.values(at)) for at in (normal.centre, normal.root))
    remainders = _Remainders(problem.likelihood, centre, root)
    rates = remainders.rates(problem.rows.sample(_SURVEYED_ROWS))
    share = _FAR_SHARE + np.mean(np.fmin(rates / remainders.heavy_rate, 1))
    if share > 0.5:
        return target
    quadratic = problem.unpenalised.expand(normal.centre)
    if quadratic.hessian.diagonal() @ normal.sd**2 > _MOST_INFLATION:
        return target
    rows, whitener = problem.rows.map(remainders.annotate), np.linalg.inv(normal.root)

    def loss(theta: Array) -> Array:
        step = theta[:, : len(problem)] - normal.centre
        moves, seed = parameters.coef(parameters.values(step)), int(rng.integers(2**63))
        radii = np.linalg.norm(step @ whitener, axis=1)
        rise = np.vecdot(step, quadratic.gradient + step @ quadratic.hessian / 2)
        known = np.where(radii <= remainders.radius, quadratic.value + rise, 0)
        return known + rows.fold(partial(remainders.loss, moves, radii, seed))

    return target.with_loss(loss, share)


@dataclass(frozen=True)
class _Remainders:
    """What the quadratics about the coefficients `centre` leave out, at centre + z @ root."""

    likelihood: Likelihood
    centre: Array
    root: Array

    @property
    def radius(self) -> float:
        """The largest |z| for which `rates` holds."""
        return len(self.root) ** 0.5 + _MARGIN

    @property
    def heavy_rate(self) -> float:
        """The rate above which it is quicker to read a row for every point than to draw it."""
        return 1 / (_DRAWN_COST * len(self.root) ** 1.5)

    def rates(self, rows: Rows) -> Array:
        """Return each row's bound on |r| / |z|³."""
        # By Cauchy and Schwarz, z moves a row's predictor by at most |z| · length.
        length = rows.fold(self._lengths, np.append, batch=len(self.root))
        eta, reach = rows.predictor(self.centre), self.radius * length
        third = self.likelihood.third_derivative_bound(eta - reach, eta + reach, rows.y)
        return rows.y.weigh(third * length**3 / 6)

    def annotate(self, rows: Rows) -> Rows:
        """Return the rows with their rates and quadratics, and the centre as their offset."""
        eta = rows.predictor(self.centre)
        level, score, hessian = self.likelihood.row_expansion(eta, rows.y, self.likelihood.fixed)
        terms = {"level": level, "slope": score["eta"], "bend": hessian["eta", "eta"] / 2}
        columns = {**rows.y.columns, **terms, "rate": self.rates(rows)}
        return replace(rows, y=Observed(columns, rows.y.weights), offset=eta)

    def loss(self, steps: Array, radii: Array, seed: int, block: Rows) -> Array:
        """Return a block's loss at the far points, and at the others its estimate of -Σ r."""
        near, heavy = radii <= self.radius, ~(block.y["rate"] < self.heavy_rate)
        rng = np.random.default_rng([seed, len(block.place), *block.place])
        rates, cubes = np.where(heavy, 0, block.y["rate"]), np.where(near, radii**3, 0)
        total = -self._log_estimate(steps, cubes, block, rates, rng)
        total[~near] = _by_chunk(self._whole_loss, steps[~near], block)
        if heavy.any():
            total[near] -= _by_chunk(self._whole_remainder, steps[near], block.take(heavy))
        return total

    def _log_estimate(
        self, steps: Array, cubes: Array, block: Rows, rates: Array, rng: np.random.Generator
    ) -> Array:
        edges = np.cumsum(rates)
        counts = rng.poisson(edges[-1] * cubes)
        cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _MOST_DRAWN)) + 1
        groups = (np.split(each, cuts) for each in (steps, cubes, counts))
        return np.concatenate(list(map(partial(self._log_product, block, edges, rng), *groups)))

    def _log_product(
        self,
        block: Rows,
        edges: Array,
        rng: np.random.Generator,
        steps: Array,
        cubes: Array,
        counts: Array,
    ) -> Array:
        """Draw `counts` rows for each point, and return the log of their factors' product."""
        points = rng.permutation(np.repeat(np.arange(len(steps)), counts))
        # The rows are drawn in order, which is the quickest way to find them and to read them.
        chosen = np.searchsorted(edges, np.sort(rng.random(len(points))) * edges[-1], side="right")

        def log_factors(span: slice) -> Array:
            rows, at = block.take(chosen[span]), points[span]
            moves = np.einsum("ij,ij->i", rows.design.dense(), steps.take(at, axis=0))
            ratios = self._remainder(moves, rows) / (rows.y["rate"] * cubes[at])
            return np.log1p(ratios.clip(-1, 1))  # Only rounding, as of huge counts, goes beyond.

        factors = parallel_map(log_factors, _spans(len(points), len(self.centre)))
        return np.bincount(points, np.concatenate(factors), len(steps)).astype(float)

    def _whole_loss(self, steps: Array, rows: Rows) -> Array:
        return self.likelihood.loss(rows.predictor(steps), rows.y, self.likelihood.fixed)

    def _whole_remainder(self, steps: Array, rows: Rows) -> Array:
        return self._remainder(rows.design.matvec(steps), rows).sum(axis=-1)

    def _remainder(self, moves: Array, rows: Rows) -> Array:
        y, extras = rows.y, self.likelihood.fixed
        remainder = self.likelihood.log_density(rows.offset + moves, y, extras)
        remainder -= y["level"] + moves * (y["slope"] + moves * y["bend"])
        return y.weigh(remainder)

    def _lengths(self, block: Rows) -> Array:
        whitened = block.design.matvec(self.root)
        return np.sqrt(np.einsum("ij,ij->j", whitened, whitened))


def _by_chunk(evaluate: Callable[[Array, Rows], Array], steps: Array, rows: Rows) -> Array:
    spans = _spans(len(steps), len(rows))
    return np.concatenate(parallel_map(lambda span: evaluate(steps[span], rows), spans))


def _spans(count: int, width: int) -> list[slice]:
    return slices(max(count, 1), max(1, _CHUNK // width))
