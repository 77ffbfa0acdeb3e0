"""HMC within Gibbs for a posterior with more columns than rows.

Given their variances, the coefficients are normal but for the few directions that the rows see, so
they move by the trajectories of `trajectory.py`. Each prior then draws its own variances.
"""

from math import ceil, pi
from typing import Any

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.design.matrix import Design
from bayeslin.objective.penalty import Placement
from bayeslin.samplers import hmc, running
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.wide.latent import LatentModel, mixtures
from bayeslin.samplers.wide.reference import Reference, Sites
from bayeslin.samplers.wide.swaps import Swaps
from bayeslin.samplers.wide.trajectory import follow

_WINDOWS = (3, 4, 6, 8, 12, 20, 32, 50, 80)  # The trajectories between refits of the sites.
_FEWEST_WINDOWS = 3
_SETTLED_AUTOCORRELATION = 0.35  # Warm-up ends once nothing has more, across half of a window.
_FIRST_STEP, _FIRST_SCALE_STEP = 0.05, 0.3  # In radians, and in a learnt scale's log.
_JITTER = 0.2  # Steps vary by this share, so that no trajectory returns to where it began.
_SCALE_ACCEPTANCE = 0.4  # Near the best for a random walk in one dimension.
# A row gets a site if its precision is this many times the prior's. Where the variances change,
# sites cost a factorisation at every step, so some row must reach the second ratio.
_STIFF, _VERY_STIFF = 0.1, 100


class GaussianChains(hmc.Trajectories):
    """Independent chains that share their sites and their step size.

    Attributes
    ----------
    w, x, log_density
        Where each chain is, and the latent model's log density there.
    locals, scales
        Each mixture's latent variables, and the learnt scales as (chains, scales).
    """

    engine, most_steps, most_thinning = "wide", 600, 64  # Its steps are cheap.
    w: Array

    def __init__(self, target: Target, count: int, rng: np.random.Generator) -> None:
        self.target, self.count, self.rng = target, count, rng
        self.model = model = LatentModel(target, mixtures(target.problem))
        self.A, self.step_size = Design(model.matrix), _FIRST_STEP
        self.scales = np.tile(model.first_scales, (count, 1))
        self._heavy = [placed for placed in model.mixtures if not placed.density.quadratic]
        self._varying = bool(self._heavy or self.scales.size)
        chains = count if self._varying else 1
        self.locals = {placed: np.ones((chains, len(placed.index))) for placed in model.mixtures}
        self._scale_steps, self._warming = np.full(len(model.first_scales), _FIRST_SCALE_STEP), True
        self._swaps = Swaps(np.empty(0))
        self._centre, self._variance = model.centre.copy(), np.zeros(model.shape)
        self._go_to(np.tile(model.start, (count, 1, 1)))
        # The first fit is to a cloud in which every predictor varies by about its own unit.
        noise = rng.standard_normal(self.w.shape) * model.unit / np.sqrt(model.shape[1])
        self._refit(self.A.matvec(self.w + noise))

    def move(self) -> running.Record:
        """Take one trajectory each, draw the variances, and return the trajectories' statistics."""
        statistics = self._trajectory()
        for at in range(self.scales.shape[1]):
            self._move_scale(at)
        if len(self._swaps.directions):
            self.w = self._swaps.move(self.w, self._penalty, self.rng)
        for placed in self._heavy:
            values, stretch = self.model.covered(placed, self.w), self._stretch(placed, self.scales)
            local = placed.density.draw_local(self.rng, values, self.locals[placed], stretch)
            self.locals[placed] = local
        if self._varying:
            self.reference = self._reference(self.scales)
        return {"w": self.w, "scales": self.scales, **statistics}

    def advance(self, count: int, thin: int) -> running.Record:
        """Take count · thin steps each, and keep `count`."""
        kept = running.record(self.move, count, thin, "HMC")
        return {"reported": self.model.report(kept.pop("w"), kept.pop("scales")), **kept}

    def warm_up(self) -> None:
        """Fit the sites in ever longer windows, until the chains forget much within one."""
        for window, length in enumerate(_WINDOWS, 1):
            seen, lag = self.tune_step(self.acceptances[0], length), length // 2
            stuck = seen["acceptance_rate"].mean(axis=1) < hmc.STUCK_ACCEPTANCE
            if stuck.all():
                continue
            w, scales = seen["w"][~stuck], np.log(seen["scales"][~stuck])
            source = np.arange(self.count)
            source[stuck] = self.rng.choice(source[~stuck], stuck.sum())
            self._go_to(self.w[source])
            self.scales = self.scales[source]
            self.locals |= {placed: self.locals[placed][source] for placed in self._heavy}
            if window >= _FEWEST_WINDOWS and self._heavy and not len(self._swaps.directions):
                typical = np.median(self.reference.variance, axis=0)
                self._swaps = Swaps.fitted(self.model.matrix, typical, w)
            x = self.A.matvec(w)
            self._refit(x[:, lag:].reshape(-1, *x.shape[2:]))
            slow = np.concatenate([x.reshape(*x.shape[:2], -1), scales], axis=-1)
            settled = hmc.autocorrelations(slow, lag).max() < _SETTLED_AUTOCORRELATION
            if window >= _FEWEST_WINDOWS and settled:
                break
        self._warming = False

    def _trajectory(self) -> running.Record:
        reference, rng = self.reference, self.rng
        # A wider normal meets the likelihood's walls at a higher speed, so it takes shorter steps.
        step = self.step_size * np.sqrt(2 / (1 + reference.spread / self._typical_spread))
        n_steps = min(ceil(pi / 2 / np.nanmedian(step)), self.most_steps)
        step = np.minimum(step, pi / 2 / n_steps) * (1 + _JITTER * rng.uniform(-1, 1, self.count))
        start = self.w - reference.mean, reference.deviation(*reference.noise(rng, self.count))
        end = follow(reference, self._force, start, step[:, None, None], n_steps)
        w = reference.mean + end[0]
        x = self.A.matvec(w)
        log_density = self.model.log_density(x)
        before = sum(map(reference.square, start)) / 2 - self._remainder(self.x, self.log_density)
        after = sum(map(reference.square, end)) / 2 - self._remainder(x, log_density)
        moved, statistics = self.judge(before, after, n_steps)
        self._take(moved, w, x, log_density)
        return statistics

    def _move_scale(self, at: int) -> None:
        """Take a Metropolis step in a learnt scale, with the reference's noise held fixed.

        So the coefficients follow the scale, except where the sites hold them.
        """
        shift, scales = (
            self._scale_steps[at] * self.rng.standard_normal(self.count),
            self.scales.copy(),
        )
        scales[:, at] *= np.exp(shift)
        old, new = self._reference(self.scales) if at else self.reference, self._reference(scales)
        w = new.mean + new.deviation(*old.noise_given(self.w, self.rng))
        x = self.A.matvec(w)
        log_density, prior = self.model.log_density(x), self.model.hyperpriors[at]
        gain = self._remainder(x, log_density) - self._remainder(self.x, self.log_density)
        gain += new.log_evidence - old.log_evidence + prior.power * shift
        gain += prior.penalty(self.scales[:, at]) - prior.penalty(scales[:, at])
        moved = hmc.accept(-gain, self.rng)
        self._take(moved, w, x, log_density)
        self.scales = np.where(moved[:, None], scales, self.scales)
        if self._warming:
            self._scale_steps[at] *= np.exp(2 * (moved.mean() - _SCALE_ACCEPTANCE))

    def _refit(self, x: Array) -> None:
        """Fit the sites, and normals in place of the other priors, to draws of x."""
        model, rows = self.model, len(self.model.rows)
        others = x.reshape(len(x), -1)[:, model.others_in_x]
        centre, variance = others.mean(axis=0), others.var(axis=0)
        self._centre.flat[model.others], self._variance.flat[model.others] = centre, variance
        # Quartiles ignore the rare visits to a wall, such as a separated row's, where the mean
        # curvature would be far above what the row's spread implies.
        both = np.array([x, model.gradient(x)])[..., :rows]
        low, (eta, score), high = np.quantile(both, [0.25, 0.5, 0.75], axis=1)
        precision = np.nan_to_num((high - low)[1] / (high - low)[0], posinf=0)
        prior = self._variances(self.scales).mean(axis=0) @ model.matrix[:rows].T ** 2
        stiffness = np.min(precision * prior, axis=0)
        worthwhile = not self._varying or stiffness.max() > _VERY_STIFF
        at = np.flatnonzero(worthwhile & (stiffness > _STIFF))
        self.sites = Sites(at, (eta + score / precision)[:, at], np.sqrt(precision[:, at]))
        # These normals add shift - slope · x to the gradient, and the kicks take that out again.
        self._slope, self._shift = np.zeros((2, *x.shape[1:]))
        self._slope[:, at], self._shift[:, at] = (
            precision[:, at],
            precision[:, at] * self.sites.means,
        )
        self._slope.flat[model.others_in_x] = 1 / variance
        self._shift.flat[model.others_in_x] = centre / variance
        self._any_normals = self._slope.any()
        self.reference = self._reference(self.scales)
        self._typical_spread = np.nanmedian(self.reference.spread)

    def _remainder(self, x: Array, log_density: Array) -> Array:
        """Return the log of the posterior's density over the reference's, less a constant."""
        return log_density + np.sum(x * (self._slope * x / 2 - self._shift), axis=(1, 2))

    def _force(self, x: Array) -> Array:
        """Return the gradient of `_remainder`."""
        force = self.model.gradient(x)
        return force + (self._slope * x - self._shift) if self._any_normals else force

    def _penalty(self, w: Array) -> Array:
        """Return minus the mixtures' log density at the present scales, less a constant."""
        total = np.zeros(len(w))
        for placed in self.model.mixtures:
            values, centre = self.model.covered(placed, w), placed.density.centre
            if placed.stretcher:
                values = centre + (values - centre) / self._stretch(placed, self.scales)
            total += placed.density.penalty(values).sum(axis=-1)
        return total

    def _reference(self, scales: Array) -> Reference:
        return Reference(self.A, self._centre, self._variances(scales), self.sites)

    def _variances(self, scales: Array) -> Array:
        variance = np.tile(self._variance, (self.count if self._varying else 1, 1, 1))
        for placed, local in self.locals.items():
            own = placed.density.variance(local, self._stretch(placed, scales))
            variance.reshape(len(variance), -1)[:, self.model.spans[placed]] = own
        return variance

    def _stretch(self, placed: Placement, scales: Array) -> Any:
        return scales[:, [placed.stretcher - len(self.model.place)]] if placed.stretcher else 1.0

    def _go_to(self, w: Array) -> None:
        self.w, self.x = w, self.A.matvec(w)
        self.log_density = self.model.log_density(self.x)

    def _take(self, moved: Array, w: Array, x: Array, log_density: Array) -> None:
        self.w = np.where(moved[:, None, None], w, self.w)
        self.x = np.where(moved[:, None, None], x, self.x)
        self.log_density = np.where(moved, log_density, self.log_density)
