"""Hamiltonian Monte Carlo on the whitened posterior, with all chains in one matrix product.

Once whitened, a posterior is nearly a standard normal, whose trajectories reach an independent
point after a quarter turn. So all the chains can take the same few steps side by side, with no
tree to build, and each gradient serves them all in one pass over the data.
"""

from functools import partial
from math import ceil

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import parallel_map
from bayeslin.data.design.rows import Rows
from bayeslin.objective.firth import FirthProblem
from bayeslin.samplers import running
from bayeslin.samplers.base import Draws, Request, Sampler
from bayeslin.samplers.pivots import pivot
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.target.normal import Normal

_ACCEPTANCES = (0.88, 0.95, 0.985)  # These are aimed for in turn, while trajectories diverge.
_DIVERGENT_ERROR = 1000.0  # The error in energy that counts as a divergence, as in Stan and PyMC.
_WINDOWS = (6, 10, 16, 24, 40, 60, 100)  # The trajectories between refits of the metric.
REFITS = 3  # After each of this many windows, the funnels' coordinates are refitted too.
_SETTLED_AUTOCORRELATION = 0.55  # Warm-up ends once no coordinate's, at lag 1, is higher.
STUCK_ACCEPTANCE = 0.1  # A chain that accepts less in a window is moved to where another has been.
_QUARTER_TURN = 2.1  # A trajectory lasts π / 2, with room for jitter and for rejections.
_LONGEST_DURATION = 12.0  # Past two whole turns, thinning gains as much as a longer trajectory.
_LONGEST_STEP = 1.2  # With jitter this stays below π / 2, where the drift sin(step) peaks.
_SHORT_STEP_SHARE, _SHORT_STEP = 0.04, 0.2  # A rare short step frees a chain from a narrow place.
# Between these multiplications a gradient, two threads take half of the chains each. Below them
# the time is mostly Python's, and above them the pass over the rows is threaded already.
_THREADED_PRODUCTS = 4e6, 2e8
_RESCALINGS = 6  # The moves along a cone's ray that follow each trajectory.
_RESCALING_SDS = 0.2, 1.2  # The range of the sd of their logs.
# In a loose cone those moves do the travelling, so trajectories are short and many.
_LOOSE_STEPS, _LOOSE_THINNING = 10, 64
_JUMP_CHANCE = 0.7  # A chain is offered each jump between modes with this probability.
_SPREADING = 40  # The trajectories in which chains spread over other modes, or a loose cone.
_MOST_LEAPFROG_STEPS, _MOST_THINNING = 150, 16  # These bound the time spent before giving up.
# Every chain must be warmed up, so a diagonal metric gets few. One with correlations needs many to
# fit it, and gets as many within this range as make a gradient cost `_GRADIENT_WORK`.
_DIAGONAL_CHAINS, _DENSE_CHAINS, _GRADIENT_WORK = 24, (48, 96), 4e6


def accept(energy_error: Array, rng: np.random.Generator) -> Array:
    """Return which chains move to the end of their trajectory."""
    return energy_error < rng.standard_exponential(len(energy_error))


def autocorrelations(draws: Array, lag: int = 1) -> Array:
    """Return each coordinate's, from (chains, steps, coordinates); 0 for one that is constant."""
    centred = draws - draws.mean(axis=(0, 1))
    covariance = np.mean(centred[:, lag:] * centred[:, :-lag], axis=(0, 1))
    return np.nan_to_num(covariance / centred.var(axis=(0, 1)))


class Trajectories:
    """Independent chains that share a step size, which is tuned until few trajectories diverge.

    Attributes
    ----------
    count
        The number of chains.
    divergences, trajectories
        Running counts over all the chains.
    """

    engine, most_steps, most_thinning = "hmc", _MOST_LEAPFROG_STEPS, _MOST_THINNING
    acceptances = _ACCEPTANCES
    divergences = trajectories = 0
    target: Target
    rng: np.random.Generator
    count: int
    step_size: float

    def move(self) -> running.Record:
        """Take one trajectory each, and return where the chains are, with `judge`'s statistics."""
        raise NotImplementedError

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin trajectories each, and keep `count`."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Bring the chains to the posterior, and fit their metric."""
        raise NotImplementedError

    def warm_up_record(self) -> running.Record:
        """Return what `tune_step` records of each step, beyond what `move` does."""
        return {}

    def judge(self, before: Array, after: Array, n_steps: int) -> tuple[Array, running.Record]:
        """Return which chains move, given the energies at both ends, and the statistics."""
        error = after - before
        error[np.isnan(error)] = np.inf
        moved, diverging = accept(error, self.rng), error > _DIVERGENT_ERROR
        self.divergences += int(diverging.sum())
        self.trajectories += self.count
        return moved, {
            "diverging": diverging,
            "energy": np.where(moved, after, before),
            "acceptance_rate": np.exp(-np.maximum(error, 0)),
            "n_steps": np.full(self.count, n_steps),
        }

    def tune_step(self, acceptance: float, length: int) -> running.Record:
        """Move `length` times while steering the mean acceptance, and return what was seen."""
        # Robbins and Monro's gains, which are larger where the acceptance responds less.
        gains = iter(1.5 / np.sqrt(np.arange(1, length + 1)) / np.sqrt(5 * (1 - acceptance)))

        def step() -> running.Record:
            seen = self.move()
            miss = next(gains) * (seen["acceptance_rate"].mean() - acceptance)
            self.step_size = min(self.step_size * np.exp(max(miss, -1.2)), _LONGEST_STEP)
            return seen | self.warm_up_record()

        return running.record(step, length, 1, "HMC warm-up")

    def sample(self, request: Request, name: str) -> Draws:
        """Warm up and sample, with shorter steps for as long as trajectories diverge."""
        target, count = self.target, self.count
        self.warm_up()
        for acceptance in self.acceptances:
            seen = self.tune_step(acceptance, 8 if acceptance == self.acceptances[0] else 24)
            doomed = seen["diverging"][:, 4:].mean() > 2 * running.DIVERGENT_SHARE
            if doomed and acceptance < self.acceptances[-1]:
                continue
            self.divergences = self.trajectories = 0
            done = running.until_mixed(self.advance, count, request, 1, self.most_thinning)
            diverged, fault = running.divergences(self.divergences, self.trajectories)
            if not fault:
                break
        fault = fault or target.missed_mode(done.chains["reported"])
        jumping = f", jumping among {target.modes}" if target.modes else ""
        account = f"{name} with {count} short chains{jumping}; {diverged}"
        return done.draws(request, self.engine, account, fault)


class Chains(Trajectories):
    """Independent chains that share a metric, a step size and a duration.

    Attributes
    ----------
    points
        Where each chain is, as (chains, coordinates).
    normal
        The normal approximation whose whitened coordinates are the metric.
    """

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        products = count * len(target.problem.rows) * len(target.problem)
        threaded = _THREADED_PRODUCTS[0] < products < _THREADED_PRODUCTS[1]
        self.start(target, target.first_guess, count, rng, threaded)

    def start(
        self, target: Target, normal: Normal, count: int, rng: np.random.Generator, threaded: bool
    ) -> None:
        """Place `count` chains at draws from a normal, which becomes the first metric."""
        self.target, self.rng, self.normal = target, rng, normal
        self.step_size, self.duration = len(target) ** -0.25, _QUARTER_TURN
        self.count, self._jumping = count, False
        self._cones = target.cones if target.conical else []
        self._batches = [slice(count // 2), slice(count // 2, None)] if threaded else [slice(None)]
        z = rng.standard_normal((count, len(target)))
        level = target.log_density(self.normal.at(z[:1] * 0))
        # A chain that starts far up a steep wall would never move. So a start is drawn inwards
        # while its log density is ten times further below the centre's than a normal draw's is.
        for _ in range(30):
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
        n_steps = min(ceil(self.duration / self.step_size * rng.uniform(0.6, 1.2)), self.most_steps)
        # Uneven durations and step sizes keep a trajectory from returning to where it began.
        jitter = rng.uniform(0.7, 1.2, count) * np.where(
            rng.random(count) < _SHORT_STEP_SHARE, _SHORT_STEP, 1
        )
        step, momentum = self.step_size * jitter[:, None], rng.standard_normal(self.points.shape)
        energy = np.vecdot(momentum, momentum) / 2 - self.log_density
        ends = parallel_map(partial(self._leapfrog, momentum, step, n_steps), self._batches)
        points, momentum, gradient, log_density = map(np.concatenate, zip(*ends, strict=True))
        after = np.vecdot(momentum, momentum) / 2 - log_density
        moved, statistics = self.judge(energy, after, n_steps)
        self.points = np.where(moved[:, None], points, self.points)
        self.gradient = np.where(moved[:, None], gradient, self.gradient)
        self.log_density = np.where(moved, log_density, self.log_density)
        if self._cones:
            self._pivot()
            self._rescale()
        if self._jumping:
            self._jump()
        return {"points": self.points, **statistics}

    def warm_up_record(self) -> running.Record:
        return {"gradient": self.gradient}

    def _pivot(self) -> None:
        """Under Jeffreys' prior, move along the cone's spikes. The caller renews the gradient."""
        problem = self.target.problem
        if isinstance(problem, FirthProblem) and isinstance(problem.rows, Rows):
            self.points = pivot(problem, self.points, self.rng)
            self.log_density = self.target.log_density(self.points)

    def _rescale(self) -> None:
        """Take Metropolis steps along each chain's ray, where leapfrog steps would crawl."""
        spans = self._cones * _RESCALINGS
        logs = self.rng.standard_normal((len(spans), len(self.points)))
        logs *= self.rng.uniform(*_RESCALING_SDS, logs.shape)
        for span, factors in zip(spans, np.exp(logs), strict=True):
            self._propose(*self.target.rescaled(self.points, span, factors))
        self.gradient = self.target.gradient(self.points)

    def _jump(self) -> None:
        """Offer every chain each jump between modes, which no trajectory would make."""
        for jump in self.target.jumps:
            # Even modes would swap at every step, all in time, so a chain sits some jumps out.
            offered = self.rng.random(len(self.points)) < _JUMP_CHANCE
            points, log_jacobian = self.target.jumped(self.points, jump)
            self._propose(points, np.where(offered, log_jacobian, -np.inf))
        self.gradient = self.target.gradient(self.points)

    def _propose(self, points: Array, log_jacobian: Array) -> None:
        """Move to the points by Metropolis's rule. The caller renews the gradient."""
        log_density = self.target.log_density(points)
        moved = accept(self.log_density - log_density - log_jacobian, self.rng)
        self.points = np.where(moved[:, None], points, self.points)
        self.log_density = np.where(moved, log_density, self.log_density)

    def _leapfrog(
        self, momenta: Array, steps: Array, n_steps: int, batch: slice
    ) -> tuple[Array, ...]:
        """Return the points, momenta, gradients and log densities where a batch's paths end."""
        # With these in place of step / 2 and step, leapfrog is exact on a standard normal.
        kick, drift = np.tan(steps[batch] / 2), np.sin(steps[batch])
        normal, points = self.normal, self.points[batch].copy()
        momentum = momenta[batch] + normal.pull_back(self.gradient[batch]) * kick
        points += normal.stretch(drift * momentum)
        for _ in range(n_steps - 1):
            momentum += normal.pull_back(self.target.gradient(points)) * (2 * kick)
            points += normal.stretch(drift * momentum)
        log_density, gradient = self.target.log_density_and_gradient(points)
        return points, momentum + normal.pull_back(gradient) * kick, gradient, log_density

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin trajectories each, and keep `count`."""
        kept = running.record(self.move, count, thin, "HMC")
        return {"reported": self.target.report(kept.pop("points")), **kept}

    def warm_up(self) -> None:
        """Fit the metric and the duration in ever longer windows, until the chains mix quickly."""
        for window, length in enumerate(_WINDOWS):
            seen = self.tune_step(_ACCEPTANCES[0], length)
            points, gradients = (seen[name][:, length // 4 :] for name in ("points", "gradient"))
            settled = autocorrelations(points).max() < _SETTLED_AUTOCORRELATION
            stuck = seen["acceptance_rate"].mean(axis=1) < STUCK_ACCEPTANCE
            if stuck.all():
                continue
            points, gradients = (a[~stuck].reshape(-1, a.shape[-1]) for a in (points, gradients))
            points = self.refit(window, points, gradients)
            # Chains go on from where they ended, and stuck ones from where another has been.
            last = np.arange(len(points)).reshape(np.count_nonzero(~stuck), -1)[:, -1]
            self._go_to(points[np.r_[last, self.rng.choice(len(points), stuck.sum())]])
            if window and not (settled or self._cones) and isinstance(self.target, Target):
                self._cones = self.target.loose_cones
                if self._cones:
                    self.most_steps, self.most_thinning = _LOOSE_STEPS, _LOOSE_THINNING
                    self.tune_step(_ACCEPTANCES[0], _SPREADING)
            if window and (settled or self._cones):
                break
            if window > 1:
                self.duration = min(1.5 * self.duration, _LONGEST_DURATION)
        # The metric is that of one mode, so the chains spread over the others only now.
        if self.target.jumps:
            self._jumping = True
            self.tune_step(_ACCEPTANCES[0], _SPREADING)

    def refit(self, window: int, points: Array, gradients: Array) -> Array:
        """Fit the coordinates and the metric to a window's draws, and return those draws there."""
        if window < REFITS and self.target.problem.penalty.hierarchical:
            self.target, points = self.target.refitted(points)
            gradients = self.target.gradient(points)
        z = self.normal.whiten(points)
        self.normal = self.normal.matching_gradients(z, gradients, z.shape[1] / len(z))
        return points


def run(target: Target, request: Request) -> Draws:
    """Sample with as many chains as suit the metric."""
    affordable = np.clip(_GRADIENT_WORK / target.work, *_DENSE_CHAINS)
    count = running.chain_count(
        request, _DIAGONAL_CHAINS if target.first_guess.diagonal else affordable
    )
    return Chains(target, count, request.rng).sample(request, "Whitened HMC")


HMC = Sampler("hmc", lambda target: None, run)
