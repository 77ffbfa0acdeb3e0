"""Puts the columns on a common footing, so that one weak prior suits every coefficient.

1. Each product or power is replaced by its residual on the lower-order columns that it is built
   from. A change of origin adds only those columns to it, so the residual does not change.
2. Strongly correlated numeric columns are partly whitened. Their effects can be large and cancel,
   which independent priors would forbid.
3. Each column gets a unit: its step, its sd, or the product of its variables' units.

The first two are one change of basis, which `basis.py` describes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayeslin._utils.arrays import Array, slices
from bayeslin.data.design.building import Deferred
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.r_factor import RFactor, r_factor, stays_sparse
from bayeslin.data.design.rows import Dataset, Observed, Rows
from bayeslin.objective.basis import MixedColumns, mixed_rows, times
from bayeslin.objective.prepared import Prepared
from bayeslin.objective.products import Product, lower_orders, products
from bayeslin.objective.steps import steps

# Along a combination of standardised columns whose variance is v < 1 / k, the prior's variance is
# multiplied by 1 / v - k + 1. A location family's prior is so wide already that its k is larger.
_TOLERATED_INFLATION, _TOLERATED_BY_LOCATION = 5.0, 64.0
_SCREENED_ROWS = 32  # For each column, in the sample that is screened for correlation.
_MARGIN = 1.5  # Far more than that sample overstates the smallest variance by.
_ROWS_PER_WHITENED = 5  # With fewer rows for each column, chance alone makes them correlated.
_MOST_WHITENED = 256  # Beyond this many columns, their correlations cost as much as a fit.
_DEPENDENT = 1e-10  # A combination with less variance than this is an exact dependence.
_VANISHED = 1e-13  # A residual that is this small beside its column is rounding.
_NEGLIGIBLE = 1e-9  # A smaller share of a sparse column is rounding, which would fill it in.
_RIDGE = 1e-14  # At the level of rounding, it lets dependent sparse columns be factorised.
_SOLVED_AT_ONCE = 256  # Sparse columns, so that their dense solutions take little memory.
_MOST_CELLS_FILLED = 1 << 21  # A larger sparse design is never centred.


@dataclass(frozen=True, eq=False)
class Standardised:
    """Data in the basis in which weak priors are independent.

    Attributes
    ----------
    prepared
        The rows and the columns in that basis.
    unit
        The change in each column whose effect a weak prior is scaled for.
    stepwise
        Whether that change is a whole step, rather than a standard deviation.
    """

    prepared: Prepared
    unit: Array
    stepwise: Array


def standardise(
    prepared: Prepared,
    weak: Array,
    movable: Array,
    *,
    whiten: bool,
    stated: Sequence[tuple[Array, Array]] = (),
) -> Standardised:
    """Return the data on a common footing.

    Parameters
    ----------
    prepared
        The data as it was given.
    weak
        Which columns have a weak prior.
    movable
        Which coefficients may change their meaning: those whose prior has no number or bound.
    whiten
        Whether correlated columns may be mixed, which a prior that seeks zeros rules out.
    stated
        The columns and the unit triangular basis of each correlated prior.
    """
    columns, mixing = prepared.columns, _Mixing(prepared)
    terms = products(prepared.encoder, columns)
    lower = lower_orders(terms, prepared.constant)
    own, numeric = np.ones(len(weak), bool), weak & (columns.sd > 0)
    for name in prepared.isotropic:
        own[prepared.members(name)] = numeric[prepared.members(name)] = False
    for term in terms:
        own[term.columns] = term not in lower
        numeric[term.columns] &= not term.factors or (term.has_basis and len(term.factors) == 1)

    step = steps(prepared.rows, columns, own)
    unit, stepwise = np.where(step > 0, step, prepared.spread), step > 0
    if not columns.intercept and len(prepared.constant):
        mixing.regress([(_to_centre(prepared, terms), prepared.constant)], movable)
    for degree in sorted({term.degree for term in lower}):
        mixing.regress([(t.columns, on) for t, on in lower.items() if t.degree == degree], movable)

    variables = {
        next(iter(term.powers)): (unit[at] / abs(term.coefficient or 1), stepwise[at])
        for term in terms
        if term.degree == 1 and not term.factors
        for at in term.columns
    }
    for term in lower:
        unit[term.columns], stepwise[term.columns] = _unit_of(term, variables, mixing)
    unit = np.where(np.isfinite(unit) & (unit > 0), unit, prepared.spread)
    if whiten:
        mixing.whiten(
            np.flatnonzero(numeric & ~stepwise & movable), np.flatnonzero(weak & stepwise & movable)
        )
    for own, basis in stated:
        mixing.correlate(own, basis)
    if prepared.likelihood.piecewise_linear and columns.intercept and movable[0]:
        mixing.centre()
    return Standardised(mixing.applied(), unit, stepwise)


def _to_centre(prepared: Prepared, terms: list[Product]) -> Array:
    """Return the columns to centre, where others play the part of a missing intercept."""
    if terms:
        plain = [term.columns for term in terms if term.degree == 1 and not term.factors]
        return np.setdiff1d(np.concatenate([np.zeros(0, int), *plain]), prepared.constant)
    every = np.arange(0 if stays_sparse(prepared.rows) else len(prepared.columns.terms))
    return np.setdiff1d(every, prepared.constant)


def _unit_of(
    term: Product, variables: dict[str, tuple[float, bool]], mixing: "_Mixing"
) -> tuple[Any, bool]:
    """Return the unit of a product's columns, and whether it is a step."""
    if term.has_basis:
        return mixing.root_mean_squares[term.columns], False
    if not term.powers.keys() <= variables.keys():  # As in g + g:x, where x's spread is pooled.
        return np.linalg.norm(mixing.root_mean_squares[term.columns]), False
    unit = prod(variables[name][0] ** power for name, power in term.powers.items())
    return unit * abs(term.coefficient), all(variables[name][1] for name in term.powers)


class _Spectrum(NamedTuple):
    """The principal axes of standardised residuals, the columns' sds, and the fit."""

    variances: Array
    axes: Array
    sd: Array
    explained: Array


class _Mixing:
    """A change of basis, built up in stages on a stand-in that has the design's inner products."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.changed = prepared, False
        self.basis = self.inverse = sparse.eye_array(len(prepared.columns.terms), format="csr")

    @cached_property
    def _stand_in(self) -> Design:
        """A matrix A for which A'A holds the means of the products of the current columns."""
        rows, total = self.prepared.rows, self.prepared.rows.count * self.prepared.mean_precision
        if isinstance(rows, Rows) and stays_sparse(rows):
            return rows.design.scaled(np.sqrt(rows.y.frequencies * rows.y.precision / total))
        return Design(r_factor(rows, self.prepared.columns).matrix / np.sqrt(total))

    @cached_property
    def root_mean_squares(self) -> Array:
        """The size of each current column; 0 if only rounding is left of it."""
        size = np.sqrt(self._stand_in.moments(None)[1])
        return np.where(size > _VANISHED * self.prepared.columns.size, size, 0.0)

    def _change(self, entries: Any, inverse: Any) -> None:
        """Multiply the columns by I + entries, whose inverse is I + inverse."""
        identity = sparse.eye_array(self.basis.shape[0], format="csr")
        stage = sparse.csr_array(identity + entries)
        self._stand_in = Design(times(self._stand_in, stage))
        self.basis, self.inverse = self.basis @ stage, (identity + inverse) @ self.inverse
        self.changed = True
        vars(self).pop("root_mean_squares", None)

    def _placed(self, block: Any, rows: Array, columns: Array) -> sparse.coo_array:
        """Return a matrix of the basis's shape that holds `block` at these rows and columns."""
        entries = sparse.coo_array(block)
        places = rows[entries.row], columns[entries.col]
        return sparse.coo_array((entries.data, places), self.basis.shape)

    def regress(self, pairs: list[tuple[Array, Array]], movable: Array) -> None:
        """Take from the first columns of each pair their fit on the second's movable ones."""
        if not (pairs := [(own, on) for own, on in pairs if len(own) and movable[on].any()]):
            return
        A, size, fits = self._stand_in, self.root_mean_squares, []
        X = sparse.csc_array(A.matrix) if A.is_sparse else A.matrix
        for own, lower in pairs:
            on = lower[size[lower] > 0]
            coef = _least_squares(X[:, on], size[on], X[:, own], size[own])
            fits.append(self._placed(coef[movable[on]], on[movable[on]], own))
        numbers, *places = map(
            np.concatenate, zip(*((f.data, f.row, f.col) for f in fits), strict=True)
        )
        fit = sparse.csr_array((numbers, tuple(places)), self.basis.shape)
        self._change(-fit, fit)

    def whiten(self, numeric: Array, stepwise: Array) -> None:
        """Stretch the combinations of numeric columns that vary little, given the stepwise ones.

        The stepwise columns' coefficients move along, to cancel what they explain of the stretch.
        """
        prepared, likelihood = self.prepared, self.prepared.likelihood
        most = min(_MOST_WHITENED, prepared.rows.count / _ROWS_PER_WHITENED)
        stepwise = stepwise if len(numeric) + len(stepwise) <= most else stepwise[:0]
        if not (1 <= len(numeric) <= most and len(numeric) + len(stepwise) > 1):
            return
        tolerated = _TOLERATED_BY_LOCATION if likelihood.location else _TOLERATED_INFLATION
        if self.changed or likelihood.quadratic:
            numeric, stepwise = (at[self.root_mean_squares[at] > 0] for at in (numeric, stepwise))
        else:  # A sample that clears the columns by a wide margin saves a pass over all the rows.
            sample = prepared.rows.sample(_SCREENED_ROWS * max(32, len(numeric) + len(stepwise)))
            weighted = sample.design.scaled(np.sqrt(sample.y.frequencies))
            if self._spectrum(weighted, numeric, stepwise).variances[0] > _MARGIN / tolerated:
                return
        variances, axes, sd, explained = self._spectrum(self._stand_in, numeric, stepwise)
        inflation = 1 / np.where(variances > _DEPENDENT, variances, 1)
        stretch = np.sqrt(np.maximum(inflation - tolerated + 1, 1))

        def entries(by: Array) -> sparse.coo_array:
            block = (axes * (by - 1)) @ axes.T * sd / sd[:, None]
            return self._placed(np.r_[block, -explained @ block], np.r_[numeric, stepwise], numeric)

        if (stretch > 1).any():
            self._change(entries(stretch), entries(1 / stretch))

    def _spectrum(self, design: Design, numeric: Array, stepwise: Array) -> _Spectrum:
        """Analyse what the stepwise columns, and any intercept, leave of the numeric ones."""
        if self.prepared.columns.intercept:
            gram = design.select(np.r_[0, numeric, stepwise]).gram()
            gram = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:] / gram[0, 0])
        else:
            gram = design.select(np.r_[numeric, stepwise]).gram()
        sd = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
        gram, own, others = gram / sd / sd[:, None], slice(len(numeric)), slice(len(numeric), None)
        fit = np.linalg.lstsq(gram[others, others], gram[others, own], _DEPENDENT)[0]
        variances, axes = np.linalg.eigh(gram[own, own] - gram[own, others] @ fit)
        return _Spectrum(variances, axes, sd[own], fit * sd[own] / sd[others, None])

    def correlate(self, own: Array, basis: Array) -> None:
        """Multiply some columns by a unit lower triangular matrix."""
        inverse = linalg.solve_triangular(basis, np.eye(len(own)), lower=True)
        self._change(*(self._placed(np.tril(each, -1), own, own) for each in (basis, inverse)))

    def centre(self) -> None:
        """Centre the columns exactly, unless that would fill in a large sparse design."""
        rows, columns = self.prepared.rows, self.prepared.columns
        if rows.sample(1).design.is_sparse and len(rows) * len(columns.terms) > _MOST_CELLS_FILLED:
            return
        means = self.basis.T @ (columns.mean - columns.shift)
        if len(means) > 1:
            fit = self._placed(means[None, 1:], np.arange(1), np.arange(1, len(means)))
            self._change(-fit, fit)

    def applied(self) -> Prepared:
        """Return the data in the new basis."""
        prepared = self.prepared
        if not self.changed:
            return prepared
        given, size = prepared.columns, self.root_mean_squares
        columns = MixedColumns.of(given, self.basis, sparse.csr_array(self.inverse), size)
        rows = prepared.rows.map(partial(_mixed_when_read, columns))
        if not stays_sparse(rows):
            _carry_factor(r_factor(prepared.rows, given), rows, columns)
        return replace(prepared, rows=rows, columns=columns)


def _least_squares(X: Any, X_size: Array, Y: Any, Y_size: Array) -> Any:
    """Return the coefficients of each column of Y on those of X, given the columns' lengths."""
    if isinstance(X, np.ndarray):
        return np.linalg.lstsq(X / X_size, Y, _DEPENDENT)[0] / X_size[:, None]
    from scipy.sparse.linalg import splu

    X = X @ sparse.diags_array(1 / X_size)
    factor = splu(sparse.csc_array(X.T @ X + _RIDGE * sparse.eye_array(len(X_size))))
    targets, parts = sparse.csc_array(X.T @ Y), []
    for some in slices(len(Y_size), _SOLVED_AT_ONCE):
        coef = factor.solve(targets[:, some].toarray())
        coef[np.abs(coef) < _NEGLIGIBLE * Y_size[some]] = 0
        parts.append(sparse.csc_array(coef / X_size[:, None]))
    return sparse.hstack(parts, format="csr")


def _mixed_when_read(columns: MixedColumns, block: Rows) -> Rows:
    """Return rows whose dense design is mixed only when read. Least squares never reads it."""
    if block.design.is_sparse:
        return mixed_rows(block, columns)
    make = partial(times, block.design, columns.basis)
    return replace(block, design=Deferred(make, block.design.shape))


def _carry_factor(factor: RFactor, rows: Dataset, columns: MixedColumns) -> None:
    """Give the mixed rows their R factor, from that of the given ones and with no pass."""
    if len(rows) > len(columns.terms) + 1:
        # A row of zeros makes the stand-in tall, so that it is made triangular again.
        matrix = np.pad(times(Design(factor.matrix), columns.basis), ((0, 1), (0, 0)))
        few = Rows(Design(matrix), Observed({"y": np.r_[factor.target, 0]}))
        RFactor(few, columns).stand_for(rows)
