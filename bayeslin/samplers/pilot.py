"""Chooses what independent proposals are drawn from: plain, straightened, or about many modes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslin.arrays import Array
from bayeslin.samplers.modes import Modes
from bayeslin.samplers.proposal import Proposal, tune
from bayeslin.samplers.straighten import Straightened, skewed_axes
from bayeslin.samplers.subsampling import subsampled
from bayeslin.samplers.target import Target

_FAIR = 0.6  # An efficiency at which no other coordinates are tried.
_RETRIAL, _MIXTURE_PILOT = 1024, 4096


@dataclass(frozen=True)
class Mixture:
    """Proposals, each drawn from with the probability in `shares`."""

    parts: list[Proposal]
    shares: Array

    def log_density(self, points: Array) -> Array:
        """Return the log density of points, with every constant."""
        each = [
            part.log_density(part.normal.whiten(points)) - part.normal.log_volume
            for part in self.parts
        ]
        return logsumexp(each + np.log(self.shares)[:, None], axis=0)

    def sample(self, target: Target, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return `count` points and their log importance weights, from one pass over the data."""
        if len(self.parts) == 1:  # Its whitened draws give its density for less.
            sample = self.parts[0].sample(target, rng, count)
            return sample.points, sample.log_weights + sample.proposal.normal.log_volume
        sizes = zip(self.parts, rng.multinomial(count, self.shares), strict=True)
        points = rng.permutation(np.vstack([p.normal.at(p.draw(rng, size)) for p, size in sizes]))
        return points, target.log_density(points) - self.log_density(points)


@dataclass(frozen=True)
class Pilot:
    """A proposal for `target`, the share of its draws that count as independent, and a sample.

    The sample is some `points`, the target's log density there, and `weights` that sum to 1.
    """

    target: Target
    proposal: Mixture
    efficiency: float
    points: Array
    log_target: Array
    weights: Array


def best_pilot(target: Target, rng: np.random.Generator) -> Pilot:
    """Return the pilot of the best proposal. Its target may be this one in other coordinates."""
    if target.modes:
        return _about_modes(target, target.modes, rng)
    target = subsampled(target, rng)
    pilots, axes = [], skewed_axes(target)
    for option in [Straightened(target, axes), target] if len(axes) else [target]:
        sample = tune(option, rng)
        efficiency, proposal = sample.best
        alone = Mixture([proposal], np.ones(1))
        pilots.append(
            Pilot(option, alone, efficiency, sample.points, sample.log_target, sample.weights)
        )
        if efficiency > _FAIR:
            break
    best = max(pilots, key=lambda pilot: pilot.efficiency)
    # With few points to a dimension, the draws that a proposal was chosen on flatter it.
    if best.efficiency < _FAIR and len(best.points) < 4 * len(target):
        return _try_out(best.target, best.proposal, rng, _RETRIAL)
    return best


def _about_modes(target: Target, modes: Modes, rng: np.random.Generator) -> Pilot:
    """Put heavy tails about every mode, and draw from each more evenly than its mass suggests."""
    normals = map(target.carried_over, modes.normals)
    parts = [Proposal(normal, target.skewed, df=6, width=1.1) for normal in normals]
    proposal = Mixture(parts, 0.7 * modes.shares + 0.3 / len(parts))
    return _try_out(target, proposal, rng, _MIXTURE_PILOT)


def _try_out(target: Target, proposal: Mixture, rng: np.random.Generator, count: int) -> Pilot:
    points, log_weights = proposal.sample(target, rng, count)
    weights, log_target = softmax(log_weights), log_weights + proposal.log_density(points)
    return Pilot(
        target, proposal, 1 / (weights @ weights * len(points)), points, log_target, weights
    )
