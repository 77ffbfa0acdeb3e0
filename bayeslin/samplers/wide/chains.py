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
from bayeslin.samplers.wide.reference import Reference
from bayeslin.samplers.wide.sites import Sites
from bayeslin.samplers.wide.swaps import Swaps
from bayeslin.samplers.wide.trajectory import follow

_WINDOWS = (3, 4, 6, 8, 12, 20, 32, 50, 80)  # The trajectories between refits of the sites.
_FEWEST_WINDOWS = 3
_SETTLED_AUTOCORRELATION = 0.35  # Warm-up ends once nothing has more, across half of a window.
_FIRST_STEP, _FIRST_SCALE_STEP = 0.05, 0.3  # In radians, and in a learnt scale's log.
_JITTER = 0.2  # Steps vary by this share, so that no trajectory returns to where it began.
_SCALE_ACCEPTANCE = 0.4  # Near the best for a random walk in one dimension.


class GaussianChains(hmc.Trajectories):
    """Independent chains that share their sites and their step size.

    Attributes
    ----------
    w
        Where each chain is.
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
        self._scale_steps, self._warming = (
            np.full(len(model.first_scales) + 1, _FIRST_SCALE_STEP),
            True,
        )
        self._swaps = Swaps(np.empty(0))
        self._centre, self._variance = model.centre.copy(), np.zeros(model.shape)
        self.w = np.tile(model.start, (count, 1, 1))
        # The first fit is to a cloud in which every predictor varies by about its own unit.
        noise = rng.standard_normal(self.w.shape) * model.unit / np.sqrt(model.shape[1])
        self._refit(self.w + noise)

    def move(self) -> running.Record:
        """Take one trajectory each, draw the variances, and return the trajectories' statistics."""
        statistics = self._trajectory()
        held = self.sites.column is not None
        for at in range(self.scales.shape[1] + held):
            self._move_scale(at)
        if len(self._swaps.directions):
            self.w = self._swaps.move(self.w, self._penalty, self.rng)
        for placed in self._heavy:
            values, stretch = self.model.covered(placed, self.w), self._stretch(placed, self.scales)
            local = placed.density.draw_local(self.rng, values, self.locals[placed], stretch)
            self.locals[placed] = local
        if self._varying or held:
            self.reference = self._reference(self.w, self.scales)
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
            self.w, self.scales = self.w[source], self.scales[source]
            self.locals |= {placed: self.locals[placed][source] for placed in self._heavy}
            if window >= _FEWEST_WINDOWS and self._heavy and not len(self._swaps.directions):
                typical = np.median(self.reference.variance, axis=0)
                self._swaps = Swaps.fitted(self.model.matrix, typical, w)
            # Taken about each step's mean, a drift that the chains share hides no slowness.
            apart, scales = w - w.mean(axis=0), scales - scales.mean(axis=0)
            self._refit(w[:, lag:].reshape(-1, *w.shape[2:]))
            if window < _FEWEST_WINDOWS:
                continue
            slow = np.concatenate([self.A.matvec(apart).reshape(*w.shape[:2], -1), scales], axis=-1)
            if hmc.autocorrelations(slow, lag).max() < _SETTLED_AUTOCORRELATION:
                break
        self._warming = False

    def _trajectory(self) -> running.Record:
        reference, rng, slope = self.reference, self.rng, self._slope(self.reference)
        # A wider normal meets the likelihood's walls at a higher speed, so it takes shorter steps.
        speed = reference.spread / self._typical_spread if self.sites.column is None else 1
        step = self.step_size * np.sqrt(2 / (1 + speed))
        n_steps = min(ceil(pi / 2 / np.nanmedian(step)), self.most_steps)
        step = np.minimum(step, pi / 2 / n_steps) * (1 + _JITTER * rng.uniform(-1, 1, self.count))

        def force(x: Array) -> Array:
            return self.model.gradient(x) + slope * (x - self._peak)

        start = self.w - reference.mean, reference.deviation(*reference.noise(rng, self.count))
        kicks = force if slope.any() else self.model.gradient
        start_in_x = np.array([self.A.matvec(part) for part in start])
        end = follow(reference, kicks, start, start_in_x, step[:, None, None], n_steps)
        before = self._energy(start, start_in_x)
        after = self._energy(end, np.array([self.A.matvec(part) for part in end]))
        moved, statistics = self.judge(before, after, n_steps)
        self.w = np.where(moved[:, None, None], reference.mean + end[0], self.w)
        return statistics

    def _energy(self, state: tuple[Array, Array], in_x: Array) -> Array:
        """Return the energy of a deviation from the reference's mean, and of a velocity."""
        reference = self.reference
        squares = sum(map(reference.square, state, in_x))
        return squares / 2 - self._remainder(reference, reference.mean_in_x + in_x[0])

    def _move_scale(self, at: int) -> None:
        """Take a Metropolis step in a learnt scale or, after those, in the sites' own extra.

        The reference's noise is held fixed. So the coefficients follow their scale except where the
        sites hold them, and the residuals follow theirs (Murray and Adams, 2010).
        """
        shift = self._scale_steps[at] * self.rng.standard_normal(self.count)
        w, scales, gain = self.w.copy(), self.scales.copy(), np.zeros(self.count)
        if at < scales.shape[1]:
            prior = self.model.hyperpriors[at]
            scales[:, at] *= np.exp(shift)
            gain += (
                prior.power * shift
                + prior.penalty(self.scales[:, at])
                - prior.penalty(scales[:, at])
            )
        else:
            w[:, 0, self.sites.column] += shift
        old = self._reference(self.w, self.scales) if at else self.reference
        new = self._reference(w, scales)
        w = new.mean + new.deviation(*old.noise_given(self.w, self.rng))
        gain += self._remainder(new, self.A.matvec(w)) - self._remainder(old, self.A.matvec(self.w))
        moved = hmc.accept(old.log_evidence - new.log_evidence - gain, self.rng)
        self.w = np.where(moved[:, None, None], w, self.w)
        self.scales = np.where(moved[:, None], scales, self.scales)
        if self._warming:
            self._scale_steps[at] *= np.exp(2 * (moved.mean() - _SCALE_ACCEPTANCE))

    def _refit(self, w: Array) -> None:
        """Fit the sites, and normals in place of the other priors, to draws of w."""
        model = self.model
        others = w.reshape(len(w), -1)[:, model.others]
        self._centre.flat[model.others] = others.mean(axis=0)
        self._variance.flat[model.others] = others.var(axis=0)
        variance = self._variances(self.scales).mean(axis=0)
        self.sites = Sites.fitted(model, w, variance, self._varying)
        if self.sites.column is not None:
            self._variance[:, self.sites.column] = 0
        self._peak, self._others_slope = np.zeros((2, model.shape[0], len(self.A)))
        self._peak[:, self.sites.rows] = self.sites.means[0]
        self._peak.flat[model.others_in_x] = others.mean(axis=0)
        self.reference = self._reference(self.w, self.scales)
        self._others_slope.flat[model.others_in_x] = self.reference.precision[0].flat[model.others]
        self._typical_spread = np.nanmedian(self.reference.spread)

    def _slope(self, reference: Reference) -> Array:
        """Return the precision in x of the normals that only the reference has."""
        slope = np.tile(self._others_slope, (len(reference.sites.roots), 1, 1))
        slope[..., self.sites.rows] = reference.sites.roots**2
        return slope

    def _remainder(self, reference: Reference, x: Array) -> Array:
        """Return the log of the posterior's density over the reference's, less its evidence."""
        squares = np.sum(self._slope(reference) * (x - self._peak) ** 2, axis=(1, 2))
        return self.model.log_density(x) + squares / 2

    def _penalty(self, w: Array) -> Array:
        """Return minus the mixtures' log density at the present scales, less a constant."""
        total = np.zeros(len(w))
        for placed in self.model.mixtures:
            values, centre = self.model.covered(placed, w), placed.density.centre
            if placed.stretcher:
                values = centre + (values - centre) / self._stretch(placed, self.scales)
            total += placed.density.penalty(values).sum(axis=-1)
        return total

    def _reference(self, w: Array, scales: Array) -> Reference:
        centre, variance = self._centre[None], self._variances(scales)
        if self.sites.column is not None:  # That extra is held where it is.
            centre = np.where(np.arange(w.shape[-1]) == self.sites.column, w, centre)
            variance = np.broadcast_to(variance, w.shape)
        return Reference(self.A, centre, variance, self.sites.at(w))

    def _variances(self, scales: Array) -> Array:
        variance = np.tile(self._variance, (self.count if self._varying else 1, 1, 1))
        for placed, local in self.locals.items():
            own = placed.density.variance(local, self._stretch(placed, scales))
            variance.reshape(len(variance), -1)[:, self.model.spans[placed]] = own
        return variance

    def _stretch(self, placed: Placement, scales: Array) -> Any:
        return scales[:, [placed.stretcher - len(self.model.place)]] if placed.stretcher else 1.0
