"""Chooses the source of independent proposals: one ellipse, a transformed one, or many."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, softmax

from bayeslin._utils.arrays import Array
from bayeslin.samplers.independence.proposal import FAIR_EFFICIENCY, Proposal, tune
from bayeslin.samplers.independence.quantile_transform import QuantileTransform, skewed_axes
from bayeslin.samplers.target.density import Target
from bayeslin.samplers.target.modes import Modes, prior_tails
from bayeslin.samplers.target.normal import Normal

_CHEAP = 5e3  # With fewer multiplications to a proposal, the checks cost more than the proposals.
_RETRIAL, _MIXTURE_PILOT = 1024, 4096  # The fresh draws that judge one proposal, and a mixture.
_MODE_DF = 6  # A mode's proposal is not tuned, so it gets tails that are safely heavy.
_EVEN_SHARE = 0.3  # This much is spread evenly over the modes, whose masses are only approximate.
_AXIS_SHARE = 0.8  # Where priors set a mode's tails, this much of its proposal follows them.
LEAST_EFFICIENCY = 0.02  # Below this, HMC is quicker however cheap the proposals are.
_HMC_EFFICIENCY = 0.25  # HMC makes about this many effective draws for each pass over the rows.


@dataclass(frozen=True)
class AxisProposal:
    """Independent Student's t along a normal's whitened axes, with the normal's curvature.

    Independent heavy-tailed priors reach far along one axis at a time, as no ellipse does.
    """

    normal: Normal
    df: Array

    @classmethod
    def about(cls, normal: Normal, df: Array) -> "AxisProposal":
        """Give each coordinate its `df`. The lighter-tailed follow the others by regression."""
        order = np.argsort(df, kind="stable")
        root = np.linalg.qr(normal.root[:, order], mode="r")[:, np.argsort(order)]
        return cls(Normal(normal.centre, root), df[order])

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return whitened draws."""
        return rng.standard_t(self.df, (count, len(self.df))) * np.sqrt(1 + 1 / self.df)

    def log_density(self, z: Array) -> Array:
        """Return the log density of whitened draws."""
        constant = betaln(self.df / 2, 0.5) + np.log1p(self.df) / 2
        return -np.log1p(z**2 / (self.df + 1)) @ (self.df + 1) / 2 - constant.sum()


@dataclass(frozen=True)
class Mixture:
    """Proposals, each drawn from with the probability in `shares`."""

    parts: list[Proposal | AxisProposal]
    shares: Array

    def log_density(self, points: Array) -> Array:
        """Return the log density of points, with every constant."""
        each = [
            part.log_density(part.normal.whiten(points)) - part.normal.log_volume
            for part in self.parts
        ]
        terms = each + np.log(self.shares)[:, None]
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return `count` points."""
        sizes = zip(self.parts, rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.vstack([p.normal.at(p.draw(rng, size)) for p, size in sizes]))

    def sample(self, target: Target, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return `count` points and their log importance weights, from one pass over the data."""
        first, *others = self.parts
        if isinstance(first, Proposal) and not others:  # Whitened draws give its density for less.
            sample = first.sample(target, rng, count)
            return sample.points, sample.log_weights + sample.proposal.normal.log_volume
        points = self.draw(rng, count)
        return points, target.log_density(points) - self.log_density(points)


@dataclass(frozen=True)
class ProposalPilot:
    """A proposal for `target`, the share of its draws that count as independent, and a sample.

    The sample is some `points`, the target's log density there, and `weights` that sum to 1.
    """

    target: Target
    proposal: Mixture
    efficiency: float
    points: Array
    log_target: Array
    weights: Array

    @property
    def cheap(self) -> bool:
        """Whether even a slow chain is worth its cost. Between modes, every engine is slow."""
        return self.target.work < _CHEAP or self.target.modes is not None

    @property
    def least(self) -> float:
        """The efficiency below which another engine is likely to be quicker."""
        return max(LEAST_EFFICIENCY, 0 if self.cheap else _HMC_EFFICIENCY * self.target.share_read)


def best_pilot(target: Target, rng: np.random.Generator) -> ProposalPilot:
    """Return the pilot of the best proposal. Its target may be this one in other coordinates."""
    if target.modes and target.modes.complete:
        return _about_modes(target, target.modes, rng)
    pilots, axes = [], skewed_axes(target)
    for option in [QuantileTransform(target, axes), target] if len(axes) else [target]:
        sample = tune(option, rng)
        efficiency, proposal = sample.best
        alone = Mixture([proposal], np.ones(1))
        pilots.append(
            ProposalPilot(
                option, alone, efficiency, sample.points, sample.log_target, sample.weights
            )
        )
        if efficiency > FAIR_EFFICIENCY:
            break
    best = max(pilots, key=lambda pilot: pilot.efficiency)
    # With few points to a dimension, the draws that a proposal was chosen on flatter it.
    if best.least < best.efficiency < FAIR_EFFICIENCY and len(best.points) < 4 * len(target):
        return _try_out(best.target, best.proposal, rng, _RETRIAL)
    return best


def _about_modes(target: Target, modes: Modes, rng: np.random.Generator) -> ProposalPilot:
    """Put heavy tails about every mode, and draw from each more evenly than its mass suggests."""
    parts: list[Proposal | AxisProposal] = []
    shares, evener = [], (1 - _EVEN_SHARE) * modes.shares + _EVEN_SHARE / len(modes.shares)
    for near, share in zip(modes.normals, evener, strict=True):
        normal, tails = target.carried_over(near), prior_tails(target.problem, near)
        parts.append(Proposal(normal, target.skewed, df=_MODE_DF, width=1.1))
        if tails.min() < _MODE_DF:
            parts.append(AxisProposal.about(normal, np.minimum(tails, _MODE_DF)))
            shares += [(1 - _AXIS_SHARE) * share, _AXIS_SHARE * share]
        else:
            shares.append(share)
    return _try_out(target, Mixture(parts, np.array(shares)), rng, _MIXTURE_PILOT)


def _try_out(
    target: Target, proposal: Mixture, rng: np.random.Generator, count: int
) -> ProposalPilot:
    points, log_weights = proposal.sample(target, rng, count)
    weights, log_target = softmax(log_weights), log_weights + proposal.log_density(points)
    return ProposalPilot(
        target, proposal, 1 / (weights @ weights * len(points)), points, log_target, weights
    )
