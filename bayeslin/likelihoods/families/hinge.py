"""Hinge losses: by how much a ratio of probabilities falls short of e.

They are not densities. Their "posterior", proportional to exp(-loss) times the prior, is a
generalised one, and they give no probabilities.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.rows import Observed
from bayeslin.likelihoods.base import Extras, Hessian, Pieces, Score
from bayeslin.likelihoods.classes import ManyClasses, TwoClasses, signs
from bayeslin.likelihoods.predicts import Predicts
from bayeslin.limits import require_memory

_PIECE_BYTES = 64  # For each pair of classes and each row: two slopes, and the solver's copies.


def _blurred_kink(shortfall: Array) -> Array:
    """Return the kink's curvature spread over a margin's width, to guide a sampler."""
    return np.exp(-2 * np.abs(shortfall))


@dataclass(frozen=True, repr=False)
class Hinge(TwoClasses):
    """max(0, 1 - y · eta) with y = ±1: the support vector machine's loss.

    Parameters
    ----------
    event, levels
        As for `Bernoulli`.

    Examples
    --------
    >>> data = bl.datasets.load("anes96")
    >>> likelihood = bl.likelihoods.Hinge()
    >>> fit = bl.Model("vote ~ self_placement", data, likelihood=likelihood).map()
    >>> float(fit.coef["self_placement"].round(2))
    1.0
    """

    name: ClassVar[str] = "hinge"
    predicts: ClassVar[Predicts] = Predicts.SCORE
    piecewise_linear: ClassVar[bool] = True
    is_density: ClassVar[bool] = False

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Support vector machine"

    @property
    def loss_text(self) -> str:
        return "max(0, 1 - y·η), y = ±1"

    @property
    def ranks(self) -> bool:
        return True

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return 0.0, {}

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        return np.minimum(eta * y.derived(signs) - 1, 0)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        return {"eta": y.derived(signs) * (eta * y.derived(signs) < 1)}

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        return {("eta", "eta"): -_blurred_kink(1 - eta * y.derived(signs))}

    def pieces(self, y: Observed) -> Pieces:
        active = np.array([0.0, 1.0])[None, :, None] * np.ones(len(y))
        return Pieces((-active * y.derived(signs))[:, :, None], active)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        return -pt.maximum(0, 1 - (2 * value - 1) * eta)


@dataclass(frozen=True, repr=False)
class MulticlassHinge(ManyClasses):
    """The sum or the largest, over the wrong classes c, of max(0, 1 - eta_y + eta_c).

    Parameters
    ----------
    rule
        "sum" (Weston and Watkins) or "max" (Crammer and Singer).
    reference, levels
        As for `Softmax`.

    Examples
    --------
    >>> data = bl.datasets.load("modechoice")
    >>> likelihood = bl.likelihoods.MulticlassHinge(rule="sum")
    >>> fit = bl.Model("mode ~ group_size", data, likelihood=likelihood).map()
    >>> fit.coef.shape
    (2, 3)
    """

    rule: str = "sum"

    name: ClassVar[str] = "multiclass-hinge"
    predicts: ClassVar[Predicts] = Predicts.MARGIN
    piecewise_linear: ClassVar[bool] = True
    is_density: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_word("rule", ["sum", "max"])

    @property
    def convex(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return "Multi-class support vector machine"

    @property
    def loss_text(self) -> str:
        return f"{'Σ' if self.rule == 'sum' else 'max'}_(c ≠ y) max(0, 1 - η_y + η_c)"

    def start(self, y: Observed) -> tuple[Any, Extras]:
        return np.zeros(len(self.classes)), {}

    def _shortfalls(self, eta: Array, y: Observed) -> Array:
        """Return 1 - eta_y + eta_c for the wrong classes, and 0 for the true one."""
        shortfalls = eta - self.own_class(eta, y)[..., None, :]
        return np.add(shortfalls, y.derived(self._margins), out=shortfalls)

    def _margins(self, y: Observed) -> Array:
        return 1.0 - self.truth(y)

    def log_density(self, eta: Array, y: Observed, extras: Extras) -> Array:
        shortfalls = self._shortfalls(eta, y)
        if self.rule == "max":
            return -shortfalls.max(axis=-2)
        return -np.maximum(shortfalls, 0, out=shortfalls).sum(axis=-2)

    def score(self, eta: Array, y: Observed, extras: Extras) -> Score:
        shortfalls = self._shortfalls(eta, y)
        charged = 1.0 * (shortfalls > 0)
        if self.rule == "max":
            worst = shortfalls.argmax(axis=-2, keepdims=True)
            charged *= np.arange(len(self.classes))[:, None] == worst
        return {"eta": y.derived(self.truth) * charged.sum(axis=-2, keepdims=True) - charged}

    def _rivalries(self, y: Observed) -> Array:
        """Return the (rival, class, row) slopes of eta_c - eta_y."""
        count = len(self.classes)
        require_memory(
            _PIECE_BYTES * count**2 * len(y),
            f"The multiclass hinge loss of {count:,} classes on {len(y):,} rows",
            "Use the 'softmax' likelihood, or fewer classes.",
        )
        return np.eye(len(self.classes))[:, :, None] - y.derived(self.truth)

    def hessian(self, eta: Array, y: Observed, extras: Extras) -> Hessian:
        slopes, kinks = self._rivalries(y), _blurred_kink(self._shortfalls(eta, y))
        return {("eta", "eta"): -np.einsum("cn,ckn,cmn->kmn", kinks, slopes, slopes)}

    def pieces(self, y: Observed) -> Pieces:
        slopes, levels = self._rivalries(y), y.derived(self._margins)
        if self.rule == "max":  # The true class supplies the piece that is zero.
            return Pieces(slopes[None], levels[None])
        rivals = (y["y"] + np.arange(1, len(self.classes))[:, None]) % len(self.classes)
        slopes = np.take_along_axis(slopes, rivals[:, None, :], axis=0)
        active = np.array([0.0, 1.0])[None, :, None] * np.ones(rivals.shape)[:, None]
        return Pieces(active[:, :, None] * slopes[:, None], active)

    def pymc_log_density(self, value: Tensor, eta: Tensor, y: Observed, extras: Extras) -> Tensor:
        import pytensor.tensor as pt

        wrong = pt.neq(np.arange(len(self.classes))[:, None], value)
        shortfalls = wrong * pt.maximum(0, 1 - eta[value, np.arange(len(y))] + eta)
        if self.rule == "sum":
            return -shortfalls.sum(axis=0)
        # The gradient of `max` would charge every tied class, and all tie at the start, eta = 0.
        return -shortfalls[shortfalls.argmax(axis=0), np.arange(len(y))]
