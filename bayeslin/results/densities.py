"""One parameter's prior, likelihood and posterior, as curves on a common grid.

With other parameters in the model, the prior and the posterior are marginal: the others are
integrated out. The likelihood is the profile: the others are maximised out. So it peaks at the MLE
and owes nothing to any prior.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads its slow `stats` and `interpolate` on first use.

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import NoEstimateError, SpecError
from bayeslin.objective.multilevel.covariance import GroupPrior
from bayeslin.objective.multilevel.problem import MultilevelProblem
from bayeslin.objective.problem import Problem
from bayeslin.objective.reported import values_at
from bayeslin.plots import densities
from bayeslin.postfit import inference
from bayeslin.postfit.checks.marginal_prior import MarginalPrior, smoothed
from bayeslin.postfit.checks.prior_draws import covariance_root
from bayeslin.postfit.inference.tethered_profile import TetheredProfile
from bayeslin.results.conjugate_info import ConjugateInfo
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.solvers.marginal.solution import MarginalSolution
from bayeslin.solvers.marginal.tether import Quantity
from bayeslin.solvers.profiles import Profile, Surface

_TAILS = np.array([0.001, 0.999])  # The view holds the posterior between these quantiles.
_PRIOR_TAILS = np.array([0.01, 0.99])
_WIDEST_PRIOR = 4.0  # A prior that would widen the view more than this many times is cut off.
_REACHES = np.geomspace(1, 16, 9)  # In standard errors, where the likelihood's ends are sought.
_LONGEST_REACH = 30.0  # In posterior ranges. Beyond it the posterior would be a line.
_POINTS, _PROFILE_POINTS = 201, 41  # In each range that is shown. A profile is then interpolated.
_NEGLIGIBLE = 4.5  # A likelihood whose log is this far below its peak is too low to see.
_DRAWS = 10_000  # From a group term's prior, where it has no density in closed form.
_FEWEST_DRAWS = 20  # Fewer say nothing of a density.


class Curve(NamedTuple):
    """What the key says of a curve, its heights if it has any, and the range of its bulk."""

    label: str
    height: Callable[[Array], Array] | None = None
    bulk: Array | None = None


def plot(fits: Mapping[str, Fit], term: Any, ax: Any) -> Any:
    """Draw one parameter's three curves, and mark its "MLE", "MAP" and "posterior" mean."""
    posterior, mle = fits.get("posterior"), fits.get("MLE")
    if not isinstance(posterior, Posterior):
        raise NoEstimateError("There is no posterior to draw. The comparison's notes say why.")
    assert mle is None or isinstance(mle, PointFit)
    entry = _entry(posterior, term)
    name = posterior._info.layout.labels[entry]
    found = {key: _estimate(fits.get(key), name) for key in ("MLE", "MAP", "posterior")}
    marks = {key: at for key, at in found.items() if np.isfinite(at)}
    with computing():
        if isinstance(posterior._info, ConjugateInfo):
            table = _of_conjugate(posterior._info, entry, marks)
        else:
            table = _of_problem(posterior, mle, entry, marks)
    return densities.curves(table, marks, posterior._labels(name), posterior._info.heading, ax)


def _entry(posterior: Posterior, term: Any) -> int:
    """Return the entry that is named: by default the first slope, or a coin's event."""
    layout = posterior._info.layout
    names = layout.labels_of(layout.shown)
    if term is not None:
        return layout.labels.index(check_choice("term", posterior._labels.key(term), names))
    slopes = [at for at in layout.shown if not layout.labels[at].startswith(INTERCEPT)]
    slopes = [at for at in slopes if layout.coefficients[at]] or list(layout.shown)
    of_event = len(layout.coords.get("class", ())) == 2 and isinstance(
        posterior._info, ConjugateInfo
    )
    return int(slopes[0] + of_event * len(layout.coords["term"]))


def _estimate(fit: Fit | None, name: str) -> float:
    """Return a fit's value of a parameter, or NaN if it has none."""
    if fit is None:
        return np.nan
    labels = fit._info.layout.labels
    return float(
        fit._vector[labels.index(name)] if name in labels else fit.extras.get(name, np.nan)
    )


def _of_conjugate(info: ConjugateInfo, entry: int, marks: Mapping[str, float]) -> pd.DataFrame:
    """Return the curves of a model that has them in closed form."""
    prior, likelihood, posterior = info.marginals(entry)
    label = "likelihood" + ", profile" * (info.layout.size > 2)  # A coin has one free parameter.
    curves = [
        Curve("prior", prior.pdf, prior.ppf(_PRIOR_TAILS)) if prior else _flat(posterior.support()),
        Curve(label, likelihood.pdf, likelihood.ppf(_PRIOR_TAILS))
        if likelihood
        else Curve("likelihood: too few rows"),
        Curve("posterior", posterior.pdf, posterior.ppf(_TAILS)),
    ]
    ends = np.array(posterior.support())
    whole = [ends] if np.isfinite(ends).all() else []
    return _table(curves, _ranges(curves, [*whole, _span(marks)], ends))


def _of_problem(
    posterior: Posterior, mle: PointFit | None, entry: int, marks: Mapping[str, float]
) -> pd.DataFrame:
    """Return the curves of a linear model."""
    problem = _require_densities(posterior)
    if isinstance(problem, MultilevelProblem) and (pair := Quantity(problem, entry).pair):
        return _of_covariance(posterior, mle, entry, marks, problem.priors[pair[0]], *pair[1:])
    prior = MarginalPrior(problem, entry)
    after = _posterior(posterior, entry, prior.ends)
    assert after.bulk is not None
    profile = _profile(problem, posterior, mle, entry)
    curves = [_prior(prior), Curve("likelihood"), after]
    if profile and "MLE" in marks:
        bulk = _likely_range(profile, marks["MLE"], _LONGEST_REACH * np.ptp(after.bulk))
        curves[1] = curves[1]._replace(bulk=bulk)
    ranges = _ranges(curves, [_span(marks)], MarginalPrior(problem.unpenalised, entry).ends)
    curves[1] = _likelihood(posterior, profile, ranges, marks.get("MLE"))
    return _table(curves, ranges)


def _of_covariance(
    posterior: Posterior,
    mle: PointFit | None,
    entry: int,
    marks: Mapping[str, float],
    prior: GroupPrior,
    row: int,
    column: int,
) -> pd.DataFrame:
    """Return the curves of a group term's sd, or of a correlation."""
    ends = np.array([0, np.inf] if row == column else [-1.0, 1.0])
    after = _smoothed(posterior._pooled[:, entry], ends)
    curves = [_covariance_prior(prior, row, column, ends), Curve("likelihood: none to draw"), after]
    ranges = _ranges(curves, [_span(marks), ends[np.isfinite(ends)]], ends)
    if mle and isinstance(mle._solution, MarginalSolution):
        knots = _grid(ranges, _POINTS)
        loss = TetheredProfile(mle._solution.at, entry).minima(knots)
        curves[1] = Curve("likelihood, profile", _relative(knots, loss))
    return _table(curves, ranges)


def _covariance_prior(prior: GroupPrior, row: int, column: int, ends: Array) -> Curve:
    """Return an sd's own prior, or a smoothing of draws where the priors are on other columns."""
    if not all(density.proper for density in prior.densities):
        return Curve("prior: improper, so not drawn")
    root = prior.basis[[row, column]] @ covariance_root(prior, _DRAWS, np.random.default_rng(0))
    sds = np.linalg.norm(root, axis=-1)
    draws = sds[:, 0] if row == column else np.vecdot(root[:, 0], root[:, 1]) / sds.prod(axis=1)
    height = smoothed(draws, ends)
    if row == column and np.count_nonzero(prior.basis[row]) == 1:
        density, unit = prior.densities[row], prior.sd_unit[row] / abs(prior.basis[row, row])
        low, high = density.ends(True)

        def height(x: Array) -> Array:
            logs = density.log_constant(True) - density.penalty(unit * x[:, None])
            return unit * np.exp(logs[:, 0]) * (low <= unit * x) * (unit * x <= high)

    return Curve("prior", height)


def _require_densities(posterior: Posterior) -> Problem:
    """Return the problem of a parameter that has a prior, a likelihood and a posterior density."""
    problem = posterior._problem
    assert problem is not None
    if problem.penalty.selected.any():
        raise SpecError(
            "The 'l0' prior puts a lump of probability at 0, which no density can show. See the "
            "posterior's `inclusion`, or use the 'horseshoe' prior."
        )
    return problem


def _flat(ends: Any, label: str = "prior: flat, at any height") -> Curve:
    """Return a level curve, with an area of 1 over whatever part of its range is drawn."""

    def height(x: Array) -> Array:
        inside = (x >= ends[0]) & (x <= ends[1])
        return inside / np.ptp(x[inside])

    return Curve(label, height, np.array(ends) if np.isfinite(ends).all() else None)


def _prior(prior: MarginalPrior) -> Curve:
    if prior.problem.penalty.joint:
        return Curve("prior: joint, so not drawn")
    if prior.flat and prior.proper:
        return Curve(
            "prior", scipy.stats.uniform(prior.ends[0], np.ptp(prior.ends)).pdf, prior.ends
        )
    if prior.flat:
        return _flat(prior.ends)
    if not prior.proper:
        return Curve("prior: improper, so not drawn")
    return Curve("prior", prior.density, np.quantile(prior.draws, _PRIOR_TAILS))


def _posterior(posterior: Posterior, entry: int, ends: Array) -> Curve:
    """Return a conjugate coefficient's exact density, or else a smoothing of the draws."""
    layout, ellipse = posterior._info.layout, posterior._ellipse
    if ellipse is not None and entry < ellipse.root.shape[1]:
        assert posterior.closed_form is not None
        centre, scale = (
            posterior.closed_form["mean"].iloc[entry],
            np.linalg.norm(ellipse.root[:, entry]),
        )
        exact = scipy.stats.t(ellipse.df, centre, scale)
        return Curve("posterior", exact.pdf, exact.ppf(_TAILS))
    return _smoothed(posterior._pooled[:, entry], ends, logs=layout.having("positive")[entry])


def _smoothed(draws: Array, ends: Array, *, logs: bool = False) -> Curve:
    if len(np.unique(draws)) < _FEWEST_DRAWS:
        raise SpecError("There are too few draws for a density. Ask compare() for more.")
    return Curve("posterior", smoothed(draws, ends, logs=logs), np.quantile(draws, _TAILS))


def _profile(
    problem: Problem, posterior: Posterior, mle: PointFit | None, entry: int
) -> Profile | None:
    """Return the loss with the entry held, or None if there is no such function."""
    likelihood, parameters = problem.likelihood, problem.parameters
    learnt = sum(extra.size for extra in parameters.extras[len(likelihood.extras) :])
    if entry >= len(parameters.report(problem.start)) - learnt:
        return None  # The likelihood does not depend on a prior's own scale.
    if mle and isinstance(mle._solution, MarginalSolution):
        return Profile(Surface.of_marginal(mle._solution.at), [entry])
    if problem.groupings:
        return None
    if mle and mle._problem and mle._solution and np.isfinite(mle._solution.theta).all():
        return Profile(Surface.of(mle._problem, mle._solution.theta), [entry])
    centre = parameters.theta(values_at(problem, np.median(posterior._pooled, 0)[None])[0])
    return Profile(Surface.of(problem.unpenalised, centre), [entry])


def _likely_range(profile: Profile, mle: float, longest: float) -> Array:
    """Return where the likelihood fades on each side, or a few errors out if it never does."""
    steps = np.outer([-1, 1], np.minimum(_REACHES * profile.spread[0], longest))
    loss = profile.minima(np.r_[mle, mle + steps.ravel()][:, None])
    faded = loss[1:].reshape(steps.shape) > loss[0] + _NEGLIGIBLE
    nearest = np.where(faded.any(axis=1), faded.argmax(axis=1), len(_REACHES) // 2)
    return mle + steps[[0, 1], nearest]


def _likelihood(
    posterior: Posterior, profile: Profile | None, ranges: list[Array], mle: float | None
) -> Curve:
    """Return the profile likelihood, scaled to an area of 1 over the range that is drawn."""
    if profile is None:
        return Curve("likelihood: none to draw")
    knots = _grid(ranges, _PROFILE_POINTS)
    knots = knots if mle is None else np.union1d(knots, [mle])
    loss = profile.minima(knots[:, None])
    if np.isneginf(loss).any():
        at_mle = -np.inf if mle is None else loss[np.searchsorted(knots, mle)]
        if np.isneginf(at_mle):
            return Curve("likelihood: unbounded")
        loss[loss < at_mle] = np.inf  # Like the MLE, it leaves out Student's spike at a tiny nu.
    if (known := np.isfinite(loss)).sum() < 2:
        return Curve("likelihood: not found")
    label = "likelihood" if profile.surface.parameters.likelihood.is_density else "exp(-loss)"
    label += ", profile" * (len(profile.surface.centre) > 1)
    beside_gap = known & np.convolve(~known, [1, 1, 1], "same").astype(bool)
    label += ",\nwhere it was found" * bool((loss[beside_gap] < loss.min() + _NEGLIGIBLE).any())
    label += ",\nnot widened" * inference.is_generalised(posterior._info)
    return Curve(label + ",\nwith no MLE" * (mle is None), _relative(knots, loss))


def _relative(knots: Array, loss: Array) -> Callable[[Array], Array]:
    """Return exp(-loss) between the knots where it is known, with an area of 1."""
    known = np.isfinite(loss)
    between = scipy.interpolate.PchipInterpolator(knots[known], loss[known], extrapolate=False)

    def height(x: Array) -> Array:
        relative = np.exp(loss.min() - between(x))
        return relative / np.trapezoid(np.nan_to_num(relative), x)

    return height


def _span(marks: Mapping[str, float]) -> Array:
    return np.array([min(marks.values()), max(marks.values())])


def _ranges(curves: list[Curve], others: list[Array], ends: Array) -> list[Array]:
    """Return the whole view, and then the range of each curve's bulk within it."""
    prior, *rest = (curve.bulk for curve in curves)
    bulks = [bulk for bulk in rest if bulk is not None]
    needed = np.concatenate([*bulks, *others])
    if prior is not None and np.ptp([*needed, *prior]) < _WIDEST_PRIOR * np.ptp(needed):
        bulks, needed = [*bulks, prior], np.r_[needed, prior]
    view = np.array([needed.min(), needed.max()]) + np.ptp(needed) * np.array([-0.04, 0.04])
    return [np.clip(each, *ends) for each in (view, *bulks)]


def _grid(ranges: list[Array], points: int) -> Array:
    """Return points that resolve each range, however narrow it is beside the others."""
    return np.unique([np.linspace(each[0], each[1], points) for each in ranges])


def _table(curves: list[Curve], ranges: list[Array]) -> pd.DataFrame:
    """Return the prior's, the likelihood's and the posterior's heights, each under its label."""
    x = _grid(ranges, _POINTS)
    heights = {each.label: each.height(x) if each.height else np.nan for each in curves}
    return pd.DataFrame(heights, x).replace(np.inf, np.nan)
