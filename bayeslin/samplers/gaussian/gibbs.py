"""Gibbs sampling for a quadratic likelihood under priors that are scale mixtures of normals.

Given each prior's latent variables the coefficients are jointly normal, and given the coefficients
each prior draws its own latent variables. Sigma and any learnt scale move by Metropolis with the
coefficients integrated out, since they would crawl if the coefficients held them in place.
"""

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.objective.penalty import Penalty, Placement
from bayeslin.objective.problem import Problem
from bayeslin.samplers import running
from bayeslin.samplers.base import DeclinedError, Draws, Request, Sampler
from bayeslin.samplers.gaussian.conditional import Conditional, Factored
from bayeslin.samplers.target.density import Target
from bayeslin.solvers.existence import estimates, propriety

_WINDOWS = (30, 40, 60, 100)  # Warm-up steps, after each of which the proposals are fitted again.
_DF = 4.0  # The scales' proposals have Student's tails, which are heavier than their posterior's.
_TRADES = 6  # The shifts of a global scale against its local factors that each step compares.
_MOST_THINNING = 64  # Chains that need more have failed to mix, and another engine takes over.
_FIRST_SPREAD = 0.7  # The sd of a log scale's first proposals: a factor of 2.
_WALK_LOG_SIZES = (-1.2, 0.5)  # A random-walk step is from 0.3 to 1.6 of the proposals' spread.
_MOST_CHAINS = 32
_BATCH_ENTRIES = 3e4  # Over all the chains' matrices. Beyond it, batching saves no time.


def accept(log_ratio: Array, rng: np.random.Generator) -> Array:
    """Return which chains take the proposed scales."""
    return log_ratio > -rng.standard_exponential(len(log_ratio))


class _GibbsChains:
    """Independent chains. `scales` is the part of theta after the coefficients, all logs."""

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        self.problem = problem = target.problem
        self.rng, self.algebra = rng, Conditional(problem)
        self.first = problem.parameters.coefs.stop
        self.priors = _on_coefs(problem)
        self.locals = [np.ones((count, len(placed.index))) for placed in self.priors]
        others = tuple(placed for placed in problem.penalty.proper if placed not in self.priors)
        self.hyperprior = Penalty(others, len(problem))
        self.centre = problem.start[self.first :].copy()
        self.spread = np.full(len(self.centre), _FIRST_SPREAD)
        spare = problem.rows.count - self.first
        if problem.parameters.scale_position is not None and spare > 2:
            self.centre[0] = estimates.least_squares_point(target.fixed)[self.first]
            self.spread[0] = spare**-0.5
        self.scales = self.centre + self.spread * rng.standard_normal((count, len(self.centre)))

    def move(self) -> running.Record:
        """Update the scales, the coefficients and the latent variables."""
        given, parameters = self._move_scales(), self.problem.parameters
        if not np.isfinite(given.log_likelihood).all():
            raise DeclinedError("the columns are too nearly dependent for its Cholesky factors")
        values, offsets = self._values(self.scales), self.algebra.draw(given, self.rng)
        noise = given.sigma * self.rng.standard_normal((len(offsets), len(self.algebra.flat)))
        values[:, parameters.coefs] = self.algebra.coef(offsets, noise)
        self.locals = [
            p.density.draw_local(self.rng, values[:, p.index], local, p.stretch(values))
            for p, local in zip(self.priors, self.locals, strict=True)
        ]
        for at, placed in enumerate(self.priors):
            if placed.density.locally_scaled:
                self.locals[at] = self._trade(placed, self.locals[at], values)
        return {"values": values, "scales": self.scales}

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin steps each, and keep `count`."""
        values = running.record(self.move, count, thin, "Gibbs")["values"]
        return {"reported": self.problem.parameters.report(values)}

    def warm_up(self) -> None:
        """Fit the scales' proposals to where the chains have lately been."""
        for length in _WINDOWS:
            scales = running.record(self.move, length, 1, "Gibbs warm-up")["scales"]
            scales = scales[:, length // 3 :]  # The first third still shows the start.
            self.centre = scales.mean(axis=(0, 1))
            self.spread = np.maximum(scales.std(axis=(0, 1)), self.spread / 10)

    def _move_scales(self) -> Factored:
        """Propose from the fitted Student's t or by a random walk, with equal probability."""
        given, current = self._score(self.scales)
        if not self.scales.size:
            return given
        rng, shape = self.rng, self.scales.shape
        afresh = rng.random(shape[0]) < 0.5
        noise = self.spread * rng.standard_t(_DF, shape)
        walk = self.scales + noise * np.exp(rng.uniform(*_WALK_LOG_SIZES, (shape[0], 1)))
        scales = np.where(afresh[:, None], self.centre + noise, walk)
        trial, proposed = self._score(scales)
        correction = afresh * (self._log_proposal(self.scales) - self._log_proposal(scales))
        moved = accept(proposed - current + correction, rng)
        self.scales = np.where(moved[:, None], scales, self.scales)
        given.take_from(trial, moved)
        return given

    def _trade(self, placed: Placement, local: Array, values: Array) -> Array:
        """Move a global scale against its local factors, and return them; `values` follows.

        Their products stay as they are, so only the priors have a say. With the local factors held
        fixed instead, each large coefficient would pin the global scale.
        """
        at, logs = placed.stretcher or 0, np.log(local)
        # Every chain picks one of a grid of shifts, set at random about its own place.
        grid = np.arange(_TRADES) - self.rng.integers(_TRADES, size=(len(local), 1))
        shifts = grid * self.rng.uniform(0.5, 1.5) / np.sqrt(local.shape[1])
        prior = self.hyperprior.covering(at).penalty(values[:, [at]] * np.exp(shifts))
        own = placed.density.local_log_density(logs[:, None] - shifts[..., None]).sum(axis=-1)
        choice = np.argmax(own + shifts - prior + self.rng.gumbel(size=shifts.shape), axis=1)
        shift = shifts[np.arange(len(local)), choice]
        self.scales = self.scales + np.outer(shift, np.arange(self.first, values.shape[1]) == at)
        values[:, at] *= np.exp(shift)
        return np.exp(logs - shift[:, None])

    def _log_proposal(self, scales: Array) -> Array:
        square = ((scales - self.centre) / self.spread) ** 2
        return -(_DF + 1) / 2 * np.log1p(square / _DF).sum(axis=1)

    def _values(self, scales: Array) -> Array:
        values = np.zeros((len(scales), len(self.problem)))
        values[:, self.first :] = np.exp(scales) * self.problem.parameters.unit[self.first :]
        return values

    def _score(self, scales: Array) -> tuple[Factored, Array]:
        """Return the factors at these scales, and their log density given the latent variables."""
        problem, values = self.problem, self._values(scales)
        variance = np.empty_like(values)
        for placed, local in zip(self.priors, self.locals, strict=True):
            variance[:, placed.index] = placed.density.variance(local, placed.stretch(values))
        extras = problem.parameters.unpack(values)[1]
        sigma = extras[problem.likelihood.parameters[0].name] * np.ones((len(scales), 1))
        given = self.algebra.factor(np.sqrt(variance[:, self.algebra.shrunk]), sigma)
        jacobian = scales @ problem.jacobian_terms[1][self.first :]
        return given, given.log_likelihood + jacobian - self.hyperprior.value(values)


def _on_coefs(problem: Problem) -> list[Placement]:
    return [p for p in problem.penalty.proper if p.index[0] < problem.parameters.coefs.stop]


def unsupported_reason(target: Target) -> str | None:
    """Say why the coefficients are not normal given some variances, or return None."""
    priors = _on_coefs(target.problem)
    if not target.problem.likelihood.quadratic:
        return "the loss is not quadratic"
    if target.problem.penalty.bounded:
        return "a prior has bounds"
    if not priors or not all(placed.density.normal_mixture for placed in priors):
        return "the coefficients' prior is not a scale mixture of normals"
    return None


def run(target: Target, request: Request) -> Draws:
    """Warm up and sample."""
    propriety.require_proper_quadratic(target.fixed)
    size = min(len(target.problem.rows), len(target.problem))
    count = running.chain_count(request, min(_MOST_CHAINS, _BATCH_ENTRIES / size**2))
    chains = _GibbsChains(target, count, request.rng)
    chains.warm_up()
    done = running.until_mixed(chains.advance, count, request, 2, _MOST_THINNING)
    fault = target.missed_mode(done.chains["reported"])
    return done.draws(request, "gibbs", f"Gibbs sampling with {count} short chains", fault)


GIBBS = Sampler("gibbs", unsupported_reason, run)
