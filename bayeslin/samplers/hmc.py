"""Hamiltonian Monte Carlo on the whitened posterior, with all walkers in one matrix product.

Once whitened, a posterior is nearly a standard normal, whose trajectories reach an independent
point after a quarter turn. So all the walkers can take the same few steps side by side, with no
tree to build, and each gradient serves them all in one pass over the data.
"""

from functools import partial
from math import ceil

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_map
from bayeslin.samplers import running
from bayeslin.samplers.base import Draws, Request, Sampler
from bayeslin.samplers.target.density import Target

_ACCEPTANCES = (0.88, 0.95, 0.985)  # Aimed for in turn, while too many trajectories diverge.
_DIVERGENT_ERROR = 1000.0
_WINDOWS = (6, 10, 16, 24, 40, 60, 100)
_REFITS = 3  # The windows after which the coordinates change too.
_QUARTER_TURN, _LONGEST_DURATION = 2.1, 12.0  # Pi / 2, with room for jitter and for rejections.
_LONGEST_STEP = 1.2
_THREADED_PRODUCTS = 4e6, 2e8
_RESCALINGS = 3  # After each trajectory, in a cone.
_MOST_LEAPS, _MOST_THINNING = 150, 16


def accept(energy_error: Array, rng: np.random.Generator) -> Array:
    """Return which walkers move to the end of their trajectory."""
    return energy_error < rng.standard_exponential(len(energy_error))


class Chains:
    """Independent chains that share a metric, a step size and a duration.

    Attributes
    ----------
    points
        Where each one is.
    divergences, trajectories
        Running counts.
    """

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        self.target, self.rng, self.normal = target, rng, target.first_guess
        self.step_size, self.duration = len(target) ** -0.25, _QUARTER_TURN
        self.divergences = self.trajectories = 0
        # Less work is mostly Python's, which threads cannot share. More, the fold shares out.
        products = count * len(target.problem.rows) * len(target.problem)
        halved = _THREADED_PRODUCTS[0] < products < _THREADED_PRODUCTS[1]
        self._teams = [slice(count // 2), slice(count // 2, None)] if halved else [slice(None)]
        z = rng.standard_normal((count, len(target)))
        level = target.log_density(self.normal.at(z[:1] * 0))
        for _ in range(30):  # A start far out on a steep wall would never move.
            stranded = target.log_density(self.normal.at(z)) < level - 5 * len(target) - 20
            if not stranded.any():
                break
            z[stranded] /= 2
        self._go_to(self.normal.at(z))

    def _go_to(self, points: Array) -> None:
        self.points = points
        self.log_density, self.gradient = self.target.log_density_and_gradient(points)

    def move(self) -> running.Record:
        """Take one trajectory each, and return their statistics."""
        rng, count = self.rng, len(self.points)
        leaps = min(ceil(self.duration / self.step_size * rng.uniform(0.6, 1.2)), _MOST_LEAPS)
        # Uneven steps break cycles, and the rare short one frees a walker from a narrow place.
        jitter = rng.uniform(0.7, 1.2, count) * np.where(rng.random(count) < 0.04, 0.2, 1)
        step, momentum = self.step_size * jitter[:, None], rng.standard_normal(self.points.shape)
        energy = np.vecdot(momentum, momentum) / 2 - self.log_density
        ends = parallel_map(partial(self._follow, momentum, step, leaps), self._teams)
        points, momentum, gradient, log_density = map(np.concatenate, zip(*ends, strict=True))
        error = np.vecdot(momentum, momentum) / 2 - log_density - energy
        error[np.isnan(error)] = np.inf
        moved, diverging = accept(error, rng), error > _DIVERGENT_ERROR
        self.points = np.where(moved[:, None], points, self.points)
        self.gradient = np.where(moved[:, None], gradient, self.gradient)
        self.log_density = np.where(moved, log_density, self.log_density)
        self.divergences += int(diverging.sum())
        self.trajectories += count
        if self.target.conical:
            self._rescale()
        return {
            "points": self.points,
            "diverging": diverging,
            "energy": np.where(moved, energy + error, energy),
            "acceptance_rate": np.exp(-np.maximum(error, 0)),
            "n_steps": np.full(count, leaps),
        }

    def _rescale(self) -> None:
        """Take Metropolis steps along each walker's ray, which leaps of one size would crawl."""
        for factors in np.exp(self.rng.standard_normal((_RESCALINGS, len(self.points)))):
            points, log_jacobian = self.target.rescaled(self.points, factors)
            log_density = self.target.log_density(points)
            moved = accept(self.log_density - log_density - log_jacobian, self.rng)
            self.points = np.where(moved[:, None], points, self.points)
            self.log_density = np.where(moved, log_density, self.log_density)
        self.gradient = self.target.gradient(self.points)

    def _follow(self, momenta: Array, steps: Array, leaps: int, team: slice) -> tuple[Array, ...]:
        """Return the points, momenta, gradients and log densities where a team's paths end."""
        # With these in place of step / 2 and step, a leap is an exact turn on a standard normal.
        kick, drift = np.tan(steps[team] / 2), np.sin(steps[team])
        normal, points = self.normal, self.points[team].copy()
        momentum = momenta[team] + normal.pull_back(self.gradient[team]) * kick
        points += normal.stretch(drift * momentum)
        for _ in range(leaps - 1):
            momentum += normal.pull_back(self.target.gradient(points)) * (2 * kick)
            points += normal.stretch(drift * momentum)
        log_density, gradient = self.target.log_density_and_gradient(points)
        return points, momentum + normal.pull_back(gradient) * kick, gradient, log_density

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin trajectories each, and keep `count`."""
        kept = running.record(self.move, count, thin, "HMC")
        return {"reported": self.target.report(kept.pop("points")), **kept}

    def warm_up(self) -> None:
        """Fit the metric and the duration in ever longer windows, until the walkers forget fast."""
        for window, length in enumerate(_WINDOWS):
            seen = self.tune_step(_ACCEPTANCES[0], length)
            points, gradients = (seen[name][:, length // 4 :] for name in ("points", "gradient"))
            centred = points - points.mean(axis=(0, 1))
            memory = np.max(
                np.mean(centred[:, 1:] * centred[:, :-1], axis=(0, 1)) / centred.var(axis=(0, 1))
            )
            stuck = seen["acceptance_rate"].mean(axis=1) < 0.1
            if stuck.all():
                continue
            points, gradients = (a[~stuck].reshape(-1, a.shape[-1]) for a in (points, gradients))
            if window < _REFITS and self.target.problem.penalty.hierarchical:
                self.target, points = self.target.refitted(points)
                gradients = self.target.gradient(points)
            z = self.normal.whiten(points)
            self.normal = self.normal.matching_gradients(z, gradients, z.shape[1] / len(z))
            # Walkers go on from where they ended, and stuck ones from where another has been.
            last = np.arange(len(z)).reshape(np.count_nonzero(~stuck), -1)[:, -1]
            self._go_to(points[np.r_[last, self.rng.choice(len(z), stuck.sum())]])
            if window and (memory < 0.55 or self.target.conical):
                break
            if window > 1:
                self.duration = min(1.5 * self.duration, _LONGEST_DURATION)

    def tune_step(self, acceptance: float, length: int) -> running.Record:
        """Move `length` times while steering the mean acceptance, and return what was seen."""
        gains = iter(1.5 / np.sqrt(np.arange(1, length + 1)) / np.sqrt(5 * (1 - acceptance)))

        def step() -> running.Record:
            seen = self.move()
            miss = next(gains) * (seen["acceptance_rate"].mean() - acceptance)
            self.step_size = min(self.step_size * np.exp(max(miss, -1.2)), _LONGEST_STEP)
            return seen | {"gradient": self.gradient}

        return running.record(step, length, 1, "HMC warm-up")


def run(target: Target, request: Request) -> Draws:
    """Warm up and sample, with shorter steps for as long as trajectories diverge."""
    # Every walker must be warmed up, but a metric with correlations needs many to fit it.
    wanted = 24 if target.first_guess.upright else np.clip(4e6 / target.work, 48, 96)
    count = running.chain_count(request, wanted)
    walkers = Chains(target, count, request.rng)
    walkers.warm_up()
    for acceptance in _ACCEPTANCES:
        seen = walkers.tune_step(acceptance, 8 if acceptance == _ACCEPTANCES[0] else 24)
        doomed = seen["diverging"][:, 4:].mean() > 2 * running.DIVERGENT_SHARE
        if doomed and acceptance < _ACCEPTANCES[-1]:
            continue
        walkers.divergences = walkers.trajectories = 0
        done = running.until_mixed(walkers.advance, count, request, 1, _MOST_THINNING)
        diverged, fault = running.divergences(walkers.divergences, walkers.trajectories)
        if not fault:
            break
    fault = fault or target.missed_mode(done.chains["reported"])
    return done.draws(request, "hmc", f"Whitened HMC with {count} walkers; {diverged}", fault)


HMC = Sampler("hmc", lambda target: None, run)
