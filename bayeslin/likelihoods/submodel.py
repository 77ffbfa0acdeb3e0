"""The linear model of one extra: its link, its columns and its coefficients."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.data.design.grouping import UNSEEN, Grouping
from bayeslin.data.design.matrix import INTERCEPT, Design
from bayeslin.data.design.rows import Observed
from bayeslin.data.submodels import column_key
from bayeslin.likelihoods.base import Extra, Extras, Roles

# Within these logs, a positive extra's square and its reciprocal's are finite.
_LOG_RANGE = -300.0, 300.0
# Within these logits, 1 / share² is finite and 1 - share keeps three digits.
_LOGIT_RANGE = -150.0, 30.0


@dataclass(frozen=True, eq=False)
class Basis:
    """A change of columns, from Z as it was given to (Z - shift) T.

    Attributes
    ----------
    shift, mixing
        What is taken from each column, and T.
    to_given, from_given
        The matrix from the new columns' coefficients to those of Z, and its inverse.
    """

    shift: Array
    mixing: Array
    to_given: Array
    from_given: Array


@dataclass(frozen=True)
class _DesignOf:
    """Stacks some of a block's vectors. Equal ones share a design through `Observed.derived`."""

    keys: tuple[str, ...]
    shift: bytes = b""
    mixing: bytes = b""

    def __call__(self, y: Observed) -> Design:
        columns = np.array([y[key] for key in self.keys], float)
        if self.mixing:
            mixing = np.frombuffer(self.mixing).reshape(len(columns), -1)
            columns = mixing.T @ (columns - np.frombuffer(self.shift)[:, None])
        return Design(columns.T)


@dataclass(frozen=True, kw_only=True)
class Submodel(Extra):
    """The block of coefficients, such as "coef_sigma", that stands in for a modelled extra.

    Attributes
    ----------
    modelled, formula
        The family's own extra, and its formula.
    terms, groupings
        The formula's columns, and the factors of its group terms and smooths, once it is encoded.
    basis
        The columns that the coefficients multiply, if they are not those that were given.
    """

    modelled: Extra
    formula: str
    terms: tuple[str, ...] = ()
    groupings: tuple[Grouping, ...] = ()
    basis: Basis | None = field(default=None, compare=False)

    @classmethod
    def of(cls, modelled: Extra, formula: str) -> "Submodel":
        """Return the submodel of an extra, before any data has given it columns."""
        return cls(f"coef_{modelled.name}", "real", 0, modelled=modelled, formula=formula)

    @property
    def is_share(self) -> bool:
        """Whether the link is the logit. Otherwise it is the log."""
        return self.modelled.support == "share"

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is an intercept's."""
        return self.terms[:1] == (INTERCEPT,)

    @property
    def text(self) -> str:
        """The formula with what it models, such as "log(sigma) ~ age"."""
        name, lowest = self.modelled.name, self.modelled.lowest
        inner = f"{name} - {lowest:g}" if lowest else name
        return f"{'logit' if self.is_share else 'log'}({inner}) {self.formula.strip()}"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The names under which its columns travel."""
        return tuple(column_key(self.modelled.name, term) for term in self.terms)

    def vectors(self, roles: Roles) -> Observed:
        """Return its columns, and those of its group terms, from among some rows' roles."""
        keys = [*self.keys, *(key for grouping in self.groupings for key in grouping.keys)]
        return Observed({key: np.asarray(roles[key]) for key in keys})

    @cached_property
    def _design_of(self) -> _DesignOf:
        if self.basis is None:
            return _DesignOf(self.keys)
        return _DesignOf(self.keys, self.basis.shift.tobytes(), self.basis.mixing.tobytes())

    def design(self, y: Observed) -> Design:
        """Return the columns that the coefficients multiply."""
        return y.derived(self._design_of)

    def to_given(self, coef: Array) -> Array:
        """Return the coefficients of the columns as they were given."""
        return coef if self.basis is None else coef @ self.basis.to_given.T

    def from_given(self, coef: Array) -> Array:
        """Invert `to_given`."""
        return coef if self.basis is None else coef @ self.basis.from_given.T

    def predictor(self, y: Observed, extras: Extras) -> Array:
        """Return the extra on its link's scale, with any group effects that `extras` holds."""
        eta = self.design(y).matvec(extras[self.name])
        for grouping in self.groupings:
            if (effects := extras.get(f"effects_{grouping.name}")) is None:
                continue
            columns = grouping.columns(y.columns)
            if grouping.is_basis:
                eta = eta + effects @ columns
            else:
                codes = grouping.codes(y.columns)
                own = effects.reshape(*effects.shape[:-1], len(columns), -1)[..., codes]
                eta = eta + (own * (columns * (codes != UNSEEN))).sum(axis=-2)
        return eta

    def link(self, value: Array | float) -> Array:
        """Return an extra's value on the link's scale."""
        return special.logit(value - self.modelled.lowest) if self.is_share else np.log(value)

    def inverse_link(self, eta: Array) -> Array:
        """Return the extra's value."""
        if self.is_share:
            return special.expit(np.clip(eta, *_LOGIT_RANGE)) + self.modelled.lowest
        return np.exp(np.clip(eta, *_LOG_RANGE))

    def link_derivatives(self, value: Array) -> tuple[Array, Array | float]:
        """Return v' and v'' / v', for the extra's value v as a function of its predictor."""
        if not self.is_share:
            return value, 1.0
        share = value - self.modelled.lowest
        return share * (1 - share), 1 - 2 * share

    def pymc_inverse_link(self, eta: Tensor) -> Tensor:
        """Return `inverse_link` as a PyTensor graph."""
        import pytensor.tensor as pt

        return pt.sigmoid(eta) + self.modelled.lowest if self.is_share else pt.exp(eta)
