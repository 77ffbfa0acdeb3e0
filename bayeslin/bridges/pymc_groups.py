"""A group term or a smooth in PyMC: the variables sd_g, corr_g and effects_g, as in `idata`.

The prior is stated on standardised columns, whose covariance S gives the reported one as B S B'.
Where B only scales the columns, the sds and the correlations are independent. Where it also
centres them, they are not: `sd` then takes the density that it would have under scaling alone, and
`corr` takes the rest of the joint density.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import LogTransform, Transform
from scipy.special import betaln

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.bridges.graphs import constant
from bayeslin.bridges.joint_prior import Piece
from bayeslin.errors import SpecError
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.penalty import Placement


class JointLog(LogTransform):
    """Moves a vector that has one joint density in its logs."""

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value.sum(axis=-1)


class PartialCorrelations(Transform):
    """Moves a correlation matrix in the inverse tanh of its free partial correlations."""

    name = "partial"

    def __init__(self, prior: GroupPrior) -> None:
        self.prior = prior

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        width = self.prior.width
        partial = pt.set_subtensor(pt.zeros((width, width))[self.prior.pairs], pt.tanh(value))
        taken = pt.log1p(-(partial**2))
        root = (partial + pt.eye(width)) * pt.exp((pt.cumsum(taken, axis=1) - taken) / 2)
        return pt.specify_shape(root @ root.T, (width, width))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        root, pairs = pt.linalg.cholesky(value), self.prior.pairs
        left = pt.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1]
        return pt.arctanh(root[pairs] / pt.sqrt(left[pairs]))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.dot(pt.log1p(-(pt.tanh(value) ** 2)), constant(1 + self.prior.vine_powers))


class NonCentred(Transform):
    """Moves normal effects as b in u = Λ b, since NUTS cannot enter a shrinking scale's funnel."""

    name = "standard"

    def __init__(self, correlated: bool) -> None:
        self.correlated = correlated

    def _root(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Return Λ from the last input: `MvNormal`'s covariance, or `Normal`'s sds."""
        spread = inputs[-1][0]
        return pt.linalg.cholesky(spread) if self.correlated else spread

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        root = self._root(inputs)
        return value @ root.T if self.correlated else value * root

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        root = self._root(inputs)
        if self.correlated:
            return pt.linalg.solve_triangular(root, value.T, lower=True).T
        return value / root

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        root = self._root(inputs)
        if self.correlated:
            return pt.zeros_like(value[:, 0]) + pt.log(pt.diagonal(root)).sum()
        return pt.zeros_like(value) + pt.log(root)


class GroupVariables:
    """Declares one factor's variables."""

    def __init__(self, prior: GroupPrior) -> None:
        self.prior, self._scale = prior, prior.basis.diagonal()
        self._mixed = np.count_nonzero(prior.basis) > prior.width
        self._last_draw: tuple[Array, Array] | None = None

    def declare(self, names: list[str], dims: list[tuple[str, ...]]) -> list[Tensor]:
        """Add the sds, any correlations and the effects to the current model, and return them."""
        prior, options = self.prior, {"class_name": "Prior"}
        sd = pm.CustomDist(
            names[0],
            constant(self._scale),
            logp=lambda value, scale: self._standard_sd_logp(value / scale) - pt.log(scale).sum(),
            random=self._draw_sd,
            support_point=lambda rv, size, scale: scale,
            signature="(t)->(t)",
            default_transform=JointLog(),
            dims=dims[0],
            **options,
        )
        shape = {"dims": dims[-1], "default_transform": NonCentred(len(names) > 2)}
        if len(names) == 2:
            return [sd, pm.Normal(names[-1], 0, sd, **shape)]
        corr = pm.CustomDist(
            names[1],
            sd if self._mixed else constant(self._scale),
            logp=self._corr_logp,
            random=self._draw_corr,
            support_point=lambda rv, size, sd: constant(np.eye(prior.width)),
            signature="(t)->(t,t)",
            default_transform=PartialCorrelations(prior),
            dims=dims[1],
            **options,
        )
        covariance = sd[:, None] * corr * sd
        return [sd, corr, pm.MvNormal(names[-1], pt.zeros(prior.width), covariance, **shape)]

    def _standard_sd_logp(self, sd: Tensor) -> Tensor:
        total = constant(np.log(self.prior.sd_unit).sum())
        for at, density in enumerate(self.prior.densities):
            piece = Piece.of(Placement("sd", density, np.zeros(1, int), True), 0, 1, False)
            total += piece.log_density({piece.variable: sd[[at]] * self.prior.sd_unit[at]})
        return total

    def _corr_logp(self, corr: Tensor, sd: Tensor) -> Tensor:
        """Return the joint log density of the sds and the correlations, less that of `sd`."""
        prior, root = self.prior, pt.linalg.cholesky(corr)
        log_det = 2 * pt.log(pt.diagonal(root)).sum()
        total = (prior.eta - 1) * log_det - betaln(prior.eta + prior.vine_powers, 0.5).sum()
        if not self._mixed:
            return total
        standard = constant(np.linalg.inv(prior.basis)) @ (sd[:, None] * root)
        standard_sd, scaled_sd = pt.sqrt((standard**2).sum(axis=1)), sd / constant(self._scale)
        # In a block of d columns, the Jacobian from (sd, corr) to the covariance is Π (2 sd)^d.
        powers = np.full(prior.width, 2 * (prior.eta - 1))
        for block in prior.blocks:
            powers[list(block)] += len(block)
        total += pt.dot(constant(powers), pt.log(scaled_sd / standard_sd))
        return total + self._standard_sd_logp(standard_sd) - self._standard_sd_logp(scaled_sd)

    def _draw_partials(self, rng: np.random.Generator, batch: tuple[int, ...]) -> Array:
        shapes = self.prior.eta + self.prior.vine_powers
        return 2 * rng.beta(shapes, shapes, (*batch, len(shapes))) - 1

    def _draw_sd(self, scale: Array, rng: np.random.Generator, size: Any) -> Array:
        """Draw the whole covariance, and keep its correlations for `_draw_corr`."""
        prior, batch = self.prior, scale.shape[:-1] if size is None else tuple(size)
        ones = np.ones((int(np.prod(batch)), 1))
        sd = np.hstack([density.draw(rng, ones, True) for density in prior.densities])
        sd = sd.reshape(*batch, -1) / prior.sd_unit
        root = prior.basis @ prior.root(sd, self._draw_partials(rng, batch))
        sd = np.linalg.norm(root, axis=-1)
        self._last_draw = sd, root / sd[..., None]
        return sd

    def _draw_corr(self, sd: Array, rng: np.random.Generator, size: Any) -> Array:
        if not self._mixed:
            batch = sd.shape[:-1] if size is None else tuple(size)
            root = self.prior.root(np.ones((*batch, sd.shape[-1])), self._draw_partials(rng, batch))
        elif self._last_draw and np.allclose(self._last_draw[0], sd):
            root = self._last_draw[1]
        else:
            name = self.prior.name
            raise SpecError(
                f"Under the default prior 'corr_{name}' is drawn together with 'sd_{name}'. Fix "
                "both, or name either in prior_on, which makes them independent."
            )
        return root @ root.mT


def group_predictor(prior: GroupPrior, effects: Tensor, columns: Tensor, level: Tensor) -> Tensor:
    """Return Z u as (rows, predictors), from effects of shape (levels, terms)."""
    if prior.grouping.is_basis:
        return columns @ effects
    width = len(prior.grouping.terms)
    own = effects[level].reshape((level.shape[0], prior.width // width, width))
    return (own * columns[:, None, :]).sum(axis=-1)
