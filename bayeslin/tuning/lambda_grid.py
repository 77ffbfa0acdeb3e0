"""One model at every strength of its penalty, and the range of strengths that matters.

With a free scale s the joint mode jumps as lam moves, and does not exist when the columns can fit
the response exactly. So a grid holds s fixed. Where the loss is homogeneous, the coefficients
then depend only on the *effective* penalty lam · s^power, and s can be settled afterwards.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from bayeslin import solvers
from bayeslin._utils.arrays import Array
from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.likelihoods.base import Likelihood
from bayeslin.objective.assembly import Prepared, assemble
from bayeslin.objective.problem import Problem
from bayeslin.solvers.newton.subproblem import kkt_residual
from bayeslin.spec import Spec
from bayeslin.tuning.record import Tuning

_DEEPEST_DECADE = 8  # Below the usual range, for a search that is still gaining there.
_SAMPLED_ROWS = 8192  # Enough for a rough scale or curvature, which only places the grid.
# Ridge's grid runs from shrinking every coefficient to 1% of itself, to shrinking none by 0.1%.
_RIDGE_TOP, _RIDGE_BOTTOM = 100, 1e-3
# The lasso's grid ends at this share of its top. With more columns than rows it ends sooner, since
# a weaker penalty only interpolates.
_LASSO_DEPTH, _WIDE_LASSO_DEPTH = 1e-4, 1e-2
_BISECTED_RATIO = 1.02  # Far finer than a grid's steps.


def precisions(problem: Problem, theta: Array) -> Array:
    """Return the curvature of the penalty's smooth part in each entry of theta."""
    values, unit = problem.parameters.values(theta), problem.parameters.unit
    return problem.penalty.precision(values) * unit**2


def at_scale(problem: Problem, scale: float) -> Problem:
    """Return a location family's problem with its fixed scale changed."""
    likelihood: Any = problem.likelihood
    changed = replace(likelihood, **{likelihood.parameters[0].name: scale})
    return replace(problem, parameters=replace(problem.parameters, likelihood=changed))


def scale_power(likelihood: Likelihood) -> int | None:
    """Return the p for which the loss is a function of the residuals over scale^p, if any."""
    return 2 if likelihood.quadratic else 1 if likelihood.piecewise_linear else None


@dataclass(frozen=True, eq=False)
class LambdaGrid:
    """The problems that differ only in lam.

    Attributes
    ----------
    prepared
        The data, under a likelihood whose scale, if it has one, is fixed.
    spec_at
        Returns the spec with a number for lam.
    scale_name
        The name of the scale, if the user left it free and the lambda grid holds it.
    """

    prepared: Prepared
    spec_at: Callable[[float], Spec]
    scale_name: str | None = None

    @classmethod
    def of(cls, prepared: Prepared, spec_at: Callable[[float], Spec]) -> "LambdaGrid":
        """Return the lambda grid that holds a free scale at that of the model with no features."""
        likelihood = prepared.likelihood
        for submodel in likelihood.submodels:
            raise SpecError(
                f"One lam cannot be varied or chosen for both the main formula and that of "
                f"'{submodel.modelled.name}', whose coefficients have other units. Give lam a "
                "number, or use lam='learn' with sample()."
            )
        name = next((extra.name for extra in likelihood.extras if extra.is_scale), None)
        if name is None:
            return cls(prepared, spec_at)
        rough = likelihood.start(prepared.rows.sample(_SAMPLED_ROWS).y)[1][name]
        return cls(prepared, spec_at, name).holding(float(rough))

    def holding(self, scale: float) -> "LambdaGrid":
        """Return the lambda grid with the free scale held at another value."""
        return replace(self, prepared=fixing(self.prepared, {str(self.scale_name): scale}))

    @property
    def scale(self) -> float:
        """The value of a location family's scale."""
        likelihood = self.prepared.likelihood
        return likelihood.fixed[likelihood.parameters[0].name]

    def at(self, lam: float) -> Problem:
        """Return the problem at one strength. Its theta means the same at every strength."""
        spec = self.spec_at(float(lam))
        others = {name: prior for name, prior in spec.prior_on.items() if name != self.scale_name}
        return assemble(self.prepared, spec.prior, others)

    @cached_property
    def base(self) -> Problem:
        """The problem at lam = 1."""
        return self.at(1.0)

    @cached_property
    def tuned(self) -> Array:
        """Which entries of theta have a penalty that is proportional to lam."""
        doubled, start = self.at(2.0), self.base.start
        tuned = (doubled.l1 != self.base.l1) | (precisions(doubled, start) != self.precision)
        if not tuned.any() or tuned[self.base.parameters.coefs.stop :].any():
            raise SpecError(
                "'lam' can be varied or chosen only in a gaussian, laplace or elastic-net prior "
                "that covers some coefficients, and no other parameter."
            )
        return tuned

    @cached_property
    def precision(self) -> Array:
        """The `precisions` at lam = 1."""
        return precisions(self.base, self.base.start)

    @cached_property
    def alone(self) -> bool:
        """Whether every coefficient that is not tuned has a flat prior."""
        return bool((self.tuned | self.base.penalty.flat)[self.base.parameters.coefs].all())

    @cached_property
    def is_ridge(self) -> bool:
        """Whether this is ridge regression, which has closed forms."""
        plain = not (self.base.l1.any() or self.base.penalty.bounded)
        return self.base.likelihood.quadratic and self.alone and plain

    @cached_property
    def power(self) -> int | None:
        """The p for which the coefficients depend on lam · scale^p alone, if there is one."""
        return scale_power(self.base.likelihood) if self.scale_name and self.alone else None

    def chosen(
        self,
        lam: float,
        scale: float | None,
        method: str,
        measure: str,
        lams: Array,
        scores: Array,
        se: Array | None = None,
    ) -> Tuning:
        """Record the choice of a lam, the scale that was estimated with it, and its curve."""
        held, effective = {}, None
        if self.scale_name and scale is not None:
            held, effective = {self.scale_name: scale}, self.power and lam * scale**self.power
        return Tuning(
            lam, method, measure, lams, scores, se, held, effective, _edge_notes(lam, lams)
        )

    @cached_property
    def span(self) -> tuple[float, float]:
        """The lam that leaves the tuned coefficients at or near zero, and one that frees them."""
        tuned, information = self.tuned, self._information()
        wide = len(self.base.rows) <= self.base.parameters.free.shape[-1]
        if not self.base.l1[tuned].any():
            # At this lam, the penalty would halve the coefficient of a column fitted alone.
            halving = information / self.precision[tuned]
            return _RIDGE_TOP * halving.sum(), _RIDGE_BOTTOM * halving.min()
        l1 = self.base.l1[tuned]
        top = self._zeroing_lam(100 * np.sqrt(information * self.base.rows.count) / l1.min())
        # A column in small units pays more for the same effect, so it enters later.
        return top, top * (_WIDE_LASSO_DEPTH if wide else _LASSO_DEPTH) * l1.min() / l1.max()

    def decades(self, steps: int, above: int = 0) -> Iterator[tuple[Array, bool]]:
        """Yield each factor of ten of falling lams, and whether it reaches the span's bottom.

        There are `steps` lams in each, and the first starts `above` decades over the span's top.
        """
        top, bottom = self.span
        for decade in count(-above):
            lams = top * 10 ** -(decade + np.arange(steps) / steps)
            if lams[0] < bottom * 10.0**-_DEEPEST_DECADE:
                return
            yield lams, bool(lams[-1] < 2 * bottom)

    def _information(self) -> float:
        """Return roughly the loss's curvature in one coefficient of theta, with no features."""
        problem = self.base
        likelihood, parameters = problem.likelihood, problem.parameters
        unit = self.prepared.response_scale[0]
        if likelihood.location and not likelihood.quadratic:
            return problem.rows.count * (unit / self.scale) ** 2
        if likelihood.piecewise_linear:
            return problem.rows.count
        rows = problem.rows.sample(_SAMPLED_ROWS)
        coef, extras = parameters.unpack(parameters.values(problem.start))
        curvature = likelihood.second_order(rows.predictor(coef), rows.y, extras).predictor
        per_row = np.abs(curvature.diagonal()).sum(axis=-1).mean() / rows.count
        return float(per_row * problem.rows.count * unit**2)

    def _zeroing_lam(self, ample: float) -> float:
        """Return the least lam at which every tuned coefficient is zero, given one that is."""
        tuned, problem = self.tuned, self.at(ample)
        if problem.box.excludes(np.zeros(len(problem)))[tuned].any():
            raise SpecError("These bounds keep every lam from giving zeros. Give 'lam' a number.")
        if problem.likelihood.piecewise_linear:  # Rows at a kink leave the gradient undefined.
            low, high = ample * 1e-8, ample
            while high > _BISECTED_RATIO * low:
                middle = np.sqrt(low * high)
                some = solvers.solve(self.at(middle)).theta[tuned].any()
                low, high = (middle, high) if some else (low, middle)
            return high
        null = solvers.solve(problem, start=problem.start)
        while null.theta[tuned].any():
            ample *= 1e3
            null = solvers.solve(self.at(ample), start=problem.start)
        gradient = null.problem.gradient(null.theta)
        descent = np.abs(kkt_residual(gradient, null.theta, np.zeros(len(problem)), problem.box))
        top = float(np.max(descent[tuned] / self.base.l1[tuned]))
        if not top > 0:
            raise NoEstimateError(
                "No column is related to the response at all, so every lam gives the same fit. "
                "Give 'lam' a number."
            )
        return top * (1 + 1e-9)  # The margin stops rounding from letting a coefficient in.


def _edge_notes(lam: float, lams: Array) -> tuple[str, ...]:
    """Say so if the choice lies at an end of the values tried."""
    if lam >= lams[0]:
        return ("That is the strongest penalty tried: the columns add nothing measurable.",)
    return ("That is the weakest penalty tried.",) if lam <= lams[-1] else ()


def next_start(path: list[Array], lams: list[float]) -> Array | None:
    """Return where to start at the lam that follows the path's solutions.

    The path is continued along its last chord, since under L1 it is nearly linear in lam. An entry
    that would reach or cross zero stops there.
    """
    if len(path) < 2:
        return path[-1] if path else None
    before, last, new = lams[len(path) - 2 : len(path) + 1]
    start = path[-1] + (path[-1] - path[-2]) * min((new - last) / (last - before), 1)
    return np.where(start * path[-1] > 0, start, 0)


def fixing(prepared: Prepared, held: Any) -> Prepared:
    """Return the data under the likelihood with some extras, by name, fixed at numbers."""
    return replace(prepared, likelihood=replace(prepared.likelihood, **held)) if held else prepared
