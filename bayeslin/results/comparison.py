"""The MLE, the MAP, find_MAP and the posterior side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from bayeslin import plots
from bayeslin._utils.arguments import check_level, generator
from bayeslin._utils.report import Report, Shown
from bayeslin.errors import NoEstimateError
from bayeslin.objective.labels import Labels
from bayeslin.postfit.effects import curves
from bayeslin.postfit.predict import scoring
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results import densities, differences, refits
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.smooths import add_compared

_POSTERIOR = ["mean", "sd", "lower", "upper", "r_hat", "ess"]
_HEADERS = {
    "MLE": ("MLE", "estimate"),
    "se": ("MLE", "se"),
    "MAP": ("MAP", "estimate"),
    **{name: ("MAP", name) for name in ("find_MAP", "distance")},
    **{name: ("posterior", name) for name in _POSTERIOR},
}
_SAME_OBJECTIVE = 1e-12  # A relative gap below this is rounding error.
_WHITENED = "find_MAP ran on a whitened model with tight tolerances, and not with its defaults."


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Shown):
    """One model's estimates side by side, as `Model.compare` returns them.

    Attributes
    ----------
    mle, map, find_map, posterior
        Each estimate, or None if it does not exist or was not asked for.
    reasons
        Why an estimate does not exist, by name.

    Examples
    --------
    >>> plant = bl.datasets.load("stackloss")
    >>> model = bl.Model("stack_loss ~ air_flow", plant)
    >>> compared = model.compare(find_map=False, seed=1)
    >>> compared.mle.coef.round(2).to_dict()
    {'Intercept': -44.13, 'air_flow': 1.02}
    """

    _info: ModelInfo
    mle: PointFit | None
    map: PointFit | None
    find_map: PointFit | None
    posterior: Posterior | None
    reasons: Mapping[str, str]
    _retune: refits.Retune | None = None
    # Why the MLE does not exist. It is empty if a solver has only failed to find it.
    _no_mle: str = field(default="", kw_only=True)

    @property
    def fits(self) -> dict[str, Fit]:
        """The estimates that exist, by name."""
        fits = {"MLE": self.mle, "MAP": self.map, "find_MAP": self.find_map}
        return {name: fit for name, fit in (fits | {"posterior": self.posterior}).items() if fit}

    @property
    def objective_gap(self) -> float | None:
        """By how much find_MAP's objective exceeds the core's."""
        return self.find_map.objective - self.map.objective if self.find_map and self.map else None

    @cached_property
    def explanation(self) -> str:
        """Where the estimates differ and why, in words: the prior, skew, or too few rows."""
        fits = self.mle, self.map, self.posterior
        return differences.explain(*fits, self._labels, no_mle=bool(self._no_mle))

    @cached_property
    def _labels(self) -> Labels:
        """What tables and plots call the parameters. A posterior may have the most of them."""
        return Labels(self._info.encoder, (self.posterior or self)._info.layout)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return the table's numbers, with one row for each parameter of any estimate.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        DataFrame
            ``se`` is the MLE's, ``distance`` is find_MAP's from the MAP, and the columns from
            ``mean`` on are the posterior's. find_MAP's two columns are left out if it was not run.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> compared.to_frame().columns.tolist()
        ['MLE', 'se', 'MAP', 'mean', 'sd', 'lower', 'upper', 'r_hat', 'ess']
        """
        check_level(level)
        points = {"MAP": self.map, "find_MAP": self.find_map}
        parts = [self.mle.to_frame()[["MLE", "se"]]] if self.mle else []
        parts += [_estimates(fit).to_frame(name) for name, fit in points.items() if fit]
        parts += [self.posterior.to_frame(level)] if self.posterior else []
        # A column may share its name with an extra, so a row is a label and its repeat's number.
        keyed = [part.set_index(_repeats(part.index), append=True) for part in parts]
        own = pd.Index(self._info.layout.labels_of(self._info.layout.shown))
        every = pd.DataFrame(index=pd.MultiIndex.from_arrays([own, _repeats(own)]))
        frame = pd.concat([every, *keyed], axis=1, sort=False).droplevel(1)
        found = ["find_MAP", "distance"] if self.find_map or "find_MAP" in self.reasons else []
        if self.find_map and self.map:
            frame["distance"] = (frame["find_MAP"] - frame["MAP"]).abs()
        return frame.reindex(columns=["MLE", "se", "MAP", *found, *_POSTERIOR]).astype(float)

    def summary(self, level: float = 0.95) -> Report:
        """Return the table with its notes.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        Report
            It prints as text, or as HTML in a notebook.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> compared.summary(level=0.9).to_frame().shape
        (3, 9)
        """
        frame, details = self.to_frame(level), tuple(self._details())
        point, resolution = self.mle or self.map, pd.Series(0.0, frame.index)
        if point and frame.index.is_unique:
            known = pd.Series(point._resolution, point._info.layout.labels)
            resolution = known[~known.index.duplicated()].reindex(frame.index, fill_value=0.0)
        report = Report(
            self._info.heading,
            frame,
            (*self._notes(level), *details),
            finding=self.explanation,
            details=details,
            headers=_HEADERS,
            checks=("find_MAP", "distance", "r_hat", "ess"),
            label=self._labels,
            resolution=resolution.to_numpy(),
        )
        smooths = {name: fit.smooths for name, fit in self.fits.items() if name != "find_MAP"}
        return add_compared(report, smooths)

    def _notes(self, level: float) -> Iterator[str]:
        """Yield what a reader needs, including anything that went wrong."""
        # Advice to use a prior has no place beside the estimates that this model's prior gives.
        answered = {"MLE": self._no_mle} if self._no_mle and self.map and self.posterior else {}
        for name, reason in {**self.reasons, **answered}.items():
            yield f"No {name}: {self._labels.within(reason)}"
        yield from dict.fromkeys(str(fit.tuning) for fit in self.fits.values() if fit.tuning)
        if self.map:
            yield self.map._penalty_note
        yield f"{self._info.rows_text}."
        infos = (self._info, *(fit._info for fit in list(self.fits.values())[:1]))
        yield from dict.fromkeys(remark for info in infos for remark in info.remarks)
        for name, point in {"MLE": self.mle, "MAP": self.map, "find_MAP": self.find_map}.items():
            notes = [*point.notes, name == "MLE" and point._wald.note] if point else []
            if said := " ".join(note for note in notes if note):
                yield f"{name}: {said}"
        if posterior := self.posterior:
            yield f"lower and upper: the {100 * level:g}% {posterior._interval_kind} interval."
            yield posterior._account * (not posterior._is_routine)

    def _details(self) -> Iterator[str]:
        """Yield how the solvers and the sampler ran."""
        yield " ".join(f"{point._account}." for point in (self.mle, self.map) if point)
        if self.find_map:
            gap, size = self.objective_gap or 0.0, max(abs(self.find_map.objective), 1)
            same = abs(gap) <= _SAME_OBJECTIVE * size
            found = f"Its objective {'is the same' if same else f'differs by {gap:.2g}'}."
            whitened = [_WHITENED] * (self.find_map.engine == "pm.find_MAP")
            found *= not self.find_map.notes
            yield " ".join(["distance is |find_MAP - MAP|.", *whitened, found]).strip()
        if self.posterior and self.posterior._is_routine:
            yield self.posterior._account

    def _report(self) -> Report:
        return self.summary()

    def plot(
        self, terms: Any = None, level: float = 0.95, ax: Any = None, *, standardize: bool = False
    ) -> Any:
        """Draw every estimate with its interval.

        Parameters
        ----------
        terms
            The coefficients to draw, as for `Fit.plot`.
        level
            The intervals' coverage.
        ax
            The Matplotlib axes to draw on. By default new ones.
        standardize
            Whether to multiply each coefficient by its column's standard deviation, so that terms
            in different units can be compared. An intercept stays as it is.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> ax = compared.plot()
        """
        tables = {
            name: fit._drawn_coefficients(level, standardize) for name, fit in self.fits.items()
        }
        if "find_MAP" in tables:  # It is a check on the MAP, whose interval it would only repeat.
            tables["find_MAP"] = tables["find_MAP"].assign(lower=float("nan"), upper=float("nan"))
        return plots.forest(tables, terms, self._labels, level, self._info.heading, standardize, ax)

    def plot_density(self, term: str | None = None, ax: Any = None) -> Any:
        """Draw one parameter's prior, likelihood and posterior, and mark its three estimates.

        The prior and the posterior are marginal densities: the other parameters are integrated
        out. The likelihood is the profile: they are maximised out, so it peaks at the MLE. It is
        scaled to an area of 1 over the range drawn, and so is a flat prior. The MAP is the joint
        mode, which need not be the peak of a marginal.

        Parameters
        ----------
        term
            Any parameter, as the table names it. By default the first slope, or a coin's
            probability of the event.
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> coin = bl.Counting("heads ~ 1", {"heads": [1, 1, 0, 1]})
        >>> ax = coin.compare(find_map=False, seed=1).plot_density()
        """
        return densities.plot(self.fits, term, ax)

    @property
    def _estimators(self) -> dict[str, Fit]:
        """The estimates that exist, without find_MAP, which is a check on the MAP."""
        fits = {name: fit for name, fit in self.fits.items() if name != "find_MAP"}
        if not fits:
            raise NoEstimateError("There is no estimate to judge. The comparison's notes say why.")
        return fits

    def score(
        self, new: Any, y: Any = None, *, metric: str | None = None, **roles: Any
    ) -> pd.Series:
        """Return each estimator's mean loss on rows whose response is known.

        Parameters
        ----------
        new
            The rows.
        y
            Their response, for a model made from arrays.
        metric
            The loss, as for `Fit.score`.
        **roles
            As for `Fit.score`.

        Returns
        -------
        Series
            The loss by estimator. Lower is better.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> round(float(compared.score(plant)["MLE"]), 1)
        15.2
        """
        name = scoring.choose(self._info, metric)
        fits = self._estimators.items()
        return pd.Series(
            {key: fit.score(new, y, metric=name, **roles) for key, fit in fits}, name=name
        )

    def cross_validate(
        self, folds: int = 10, metric: str | None = None, seed: Any = 0, *, by: str | None = None
    ) -> Report:
        """Return each estimator's mean loss on held-out folds, which are the same for all.

        Parameters
        ----------
        folds
            The number of folds.
        metric
            The loss, as for `Fit.score`.
        seed
            The seed of the posteriors' draws.
        by
            A grouping factor. Each of its levels then lies in one fold, and is predicted as a new
            group.

        Returns
        -------
        Report
            Each estimator's loss and its excess over the best, with standard errors.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> compared.cross_validate(folds=3).to_frame().index.tolist()
        ['MLE', 'MAP', 'posterior']
        """
        return refits.cross_validate(
            self._estimators, folds, metric, generator(seed), self._retune, by
        )

    def learning_curve(
        self, sizes: Any = None, level: float = 0.95, seed: Any = 0
    ) -> refits.LearningCurve:
        """Return each estimator's coefficients on ever more rows. Its `plot` shows them meet.

        Parameters
        ----------
        sizes
            The numbers of rows: by default ten, from a few up to all.
        level
            The intervals' coverage.
        seed
            The seed of the rows' order and of the draws.

        Returns
        -------
        LearningCurve
            The estimates and intervals by the number of rows.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> compared.learning_curve([10, 21]).to_frame().index.unique().tolist()
        [10, 21]
        """
        return refits.learning_curve(self._estimators, sizes, check_level(level), generator(seed))

    def plot_predictions(
        self,
        variable: str,
        data: Any = None,
        *,
        points: bool = True,
        ax: Any = None,
        **settings: Any,
    ) -> Any:
        """Draw each estimator's effect curve on one axes, over the data.

        Parameters
        ----------
        variable
            The variable to move.
        data
            The rows to average over. By default the training rows.
        points
            Whether to draw the rows, as `Effect.plot` does.
        **settings
            As for `Fit.effect`.
        ax
            The Matplotlib axes to draw on. By default new ones.

        Returns
        -------
        Axes
            The axes drawn on.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> ax = compared.plot_predictions("air_flow")
        """
        effects = {
            name: fit.effect(variable, data, **settings) for name, fit in self._estimators.items()
        }
        return curves.draw(effects, self._info.heading, points, ax)


def _estimates(fit: PointFit) -> pd.Series:
    layout = fit._info.layout
    labels = [*layout.labels_of(layout.shown), *fit.held]
    return pd.Series([*fit._vector[layout.shown], *fit.held.values()], labels)


def _repeats(labels: pd.Index) -> pd.Index:
    return pd.Index(labels.to_series().groupby(level=0, sort=False).cumcount().to_numpy())
