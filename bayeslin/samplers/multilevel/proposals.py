"""Fits a proposal to a posterior of few dimensions, from its log density alone."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from bayeslin._utils.arrays import Array
from bayeslin.samplers.base import DeclinedError
from bayeslin.samplers.independence.proposal import Proposal, by_moments
from bayeslin.samplers.independence.proposal_choice import Mixture
from bayeslin.samplers.target.normal import Normal

_PILOT_WORK, _PILOT = 2e8, (128, 1024)  # A pilot costs so many multiplications, within these sizes.
_MOST_REGRESSIONS = 8
_SETTLED, _FAR = 1.3, 3.0  # In sds. A shorter move is the last, and a longer one refits the target.
_CURVATURES = (0.25, 4.0)  # A regression at most doubles or halves the spread along any axis.
_GOOD = 0.65  # The efficiency at which a proposal is left as it is.
_PARTS, _ROUNDS, _EM_STEPS = 5, 4, 6  # Of a mixture, of pilots for it, and of steps on each pilot.
_MIXTURE_PILOT, _MIXTURE_WORK = 1536, 1e5  # A mixture is fitted if a point costs no more.
_PART_DF, _PART_DEFENCE = 10, 0.03
_WIDE_GUARD = 3, 1.7  # Its degrees of freedom and its width.
_GUARD_WIDTH = 1.5  # In the other coordinates' sds.
_EXPLORING_SHARE, _GUARDS_SHARE = 0.35, 0.07  # The guards' share of a pilot, and of the run.


def fitted_proposal(target: Any, rng: np.random.Generator) -> tuple[Mixture, float]:
    """Return a proposal, and the share of its draws that count as independent ones."""
    size, normal = len(target), target.first_guess
    terms = (size + 1) * (size + 2) // 2
    count = max(int(np.clip(_PILOT_WORK / target.work, *_PILOT)), 3 * terms)
    for _ in range(_MOST_REGRESSIONS):
        normal, moved = _regressed(target, normal, rng.standard_normal((count // 2 + terms, size)))
        if moved < _SETTLED:
            break
        if moved > _FAR:
            target.settle(normal)
    pilot = Proposal(normal, target.skewed).sample(target, rng, count)
    efficiency, single = by_moments(target, pilot, rng).best
    # The coefficients follow a dispersion or a share along a ridge that bends far from the mode.
    bent = target.joint.multilevel.parameters.bounded.any()
    guards = _guards(single.normal, target.vanishing)
    if not guards and target.work < _MIXTURE_WORK and (efficiency < _GOOD or bent):
        guards = [Proposal(single.normal, target.skewed, *_WIDE_GUARD)]
    if not guards:
        return Mixture([single], np.ones(1)), efficiency
    return _adapted(target, single, guards, rng)


def _guards(normal: Normal, vanishing: dict[int, float]) -> list[Proposal]:
    """Return a proposal for each scale that reaches down to 0, if others can take its place.

    Such a posterior can have a low, long shoulder, which a pilot about the peak would never see.
    """
    guards = []
    for at, floor in vanishing.items() if len(vanishing) > 1 else ():
        centre, sd = normal.centre.copy(), _GUARD_WIDTH * normal.sd
        centre[at] = (centre[at] + floor) / 2
        sd[at] = max(centre[at] - floor, 1)
        guard = Normal(centre, np.diag(sd))
        guards.append(Proposal(guard, np.empty(0, int), df=4, share=_PART_DEFENCE))
    return guards


def _regressed(target: Any, normal: Normal, z: Array) -> tuple[Normal, float]:
    """Fit a quadratic to the log density at `normal.at(z)` (Richard and Zhang, 2007).

    Return the normal that it describes, and how far that is moved or stretched. This needs no
    gradient, and averages out the noise of an estimated density.
    """
    height = target.log_density(normal.at(z))
    z, height = z[np.isfinite(height)], height[np.isfinite(height)]
    size = z.shape[1]
    rows, columns = np.triu_indices(size)
    terms = np.column_stack([z[:, rows] * z[:, columns], z, np.ones(len(z))])
    if len(terms) <= terms.shape[1]:
        raise DeclinedError("its proposal misses the posterior")
    fitted = np.linalg.solve(terms.T @ terms, terms.T @ (height - height.max()))
    half = np.zeros((size, size))
    half[rows, columns] = -fitted[: len(rows)]
    curvatures, axes = np.linalg.eigh(half + half.T)
    root = (axes / np.sqrt(curvatures.clip(*_CURVATURES))).T
    move = root @ fitted[len(rows) : -1]
    # Along an axis with next to no curvature, the quadratic does not say how far to go.
    move = np.where(curvatures < _CURVATURES[0], move.clip(-1, 1), move)
    change = np.hypot(np.linalg.norm(move), np.abs(np.log(curvatures.clip(*_CURVATURES))).max())
    return Normal(normal.at(move @ root), normal.stretch(root)), float(change)


def _adapted(
    target: Any, single: Proposal, guards: list[Proposal], rng: np.random.Generator
) -> tuple[Mixture, float]:
    """Fit a mixture to weighted draws from the last one (Cappé and others, 2008).

    Two sds that trade off against each other make a bent ridge, which no ellipse follows.
    """

    def guarded(share: float) -> Mixture:
        of_guards = np.full(len(guards), share / len(guards))
        return Mixture([*parts, *guards], np.r_[(1 - share) * shares, of_guards])

    parts, shares, normal = [single], np.ones(1), single.normal
    z, weights = np.empty((0, len(target))), np.empty(0)
    for left in reversed(range(_ROUNDS)):
        explorer, mixture = guarded(_EXPLORING_SHARE), guarded(_GUARDS_SHARE)
        points = explorer.draw(rng, _MIXTURE_PILOT)
        log_target = target.log_density(points)
        log_weights = log_target - explorer.log_density(points)
        fresh, log_mass = softmax(log_weights), logsumexp(log_weights) - np.log(len(points))
        efficiency = float(
            1 / (fresh @ np.exp(log_target - log_mass - mixture.log_density(points)))
        )
        if not 2 * len(target) * (fresh @ fresh) < 1:
            raise DeclinedError("its proposal misses the posterior")
        if efficiency > _GOOD or not left:
            break
        # No one draw may take a part for itself (Ionides, 2008), and a better round counts more.
        fresh = np.minimum(fresh, 0.25 * len(fresh) ** -0.5)
        z, weights = np.r_[z, normal.whiten(points)], np.r_[weights, fresh / (fresh @ fresh)]
        shares, means, roots = _normal_mixture(z, weights, rng)
        parts = [
            Proposal(
                Normal(normal.at(mean), normal.stretch(root)),
                single.skewed[:0],
                _PART_DF,
                share=_PART_DEFENCE,
            )
            for mean, root in zip(means, roots, strict=True)
        ]
    return mixture, efficiency


def _normal_mixture(z: Array, weights: Array, rng: np.random.Generator) -> tuple[Array, ...]:
    """Return the shares, means and roots that EM fits, where the weights count effective draws."""
    size = z.shape[1]
    live = weights > weights.mean() / 20
    z, weights = z[live], weights[live]
    whole = np.atleast_2d(np.cov(z.T, aweights=weights))
    means, shares = rng.choice(z, _PARTS, p=weights / weights.sum()), np.ones(_PARTS)
    lower = np.linalg.cholesky(np.broadcast_to(whole, (_PARTS, size, size)))
    for _ in range(_EM_STEPS):
        white = np.linalg.inv(lower) @ (z.T - means[..., None])
        heights = np.log(shares / lower.diagonal(0, 1, 2).prod(axis=1))[:, None]
        owned = softmax(heights - (white**2).sum(axis=1) / 2, axis=0) * weights
        counts = owned.sum(axis=1)
        means = owned @ z / counts[:, None]
        apart = z.T - means[..., None]
        # A few draws' worth of the whole covariance keeps a small part from collapsing.
        scatter = (apart * owned[:, None]) @ apart.swapaxes(1, 2) + 2 * size * whole
        lower = np.linalg.cholesky(scatter / (counts + 2 * size)[:, None, None])
        shares = (counts + 2 * size) / (counts + 2 * size).sum()
    return shares, means, lower.swapaxes(1, 2)
