"""How well a fit describes its training rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayeslin._utils.report import number
from bayeslin._utils.threads import computing
from bayeslin.data.design.rows import Rows
from bayeslin.errors import BayeslinError, SpecError
from bayeslin.postfit.goodness.measures import Measures, least_squares_measures
from bayeslin.postfit.inference import sampling_weights
from bayeslin.postfit.predict import training_rows
from bayeslin.results.methods.estimate import Estimate

_SUMMARY_ROWS = 20_000  # They fix R² and the concordance to about 0.005, in a few milliseconds.
_SAMPLED = "rows sampled"  # Among a summary's measures, if those are not of all the rows.
_KINDS_OF_R2 = (
    "R²",
    "Bayesian R²",
    "Tjur's R²",
    "Nagelkerke's R²",
    "marginal R²",
    "conditional R²",
)


@dataclass(frozen=True, eq=False, repr=False)
class Measuring(Estimate):
    """The measures of fit. A loaded fit has those that its summary printed."""

    _saved_measures: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def r2(self) -> float | pd.Series:
        """The share of the variation that the model explains; the summary names its kind.

        With group terms it is a Series: "marginal" for the coefficients alone, and "conditional"
        for those and the groups together.
        """
        found = self._measure("r2", *_KINDS_OF_R2)
        if len(found) == 1:
            return float(*found.values())
        return pd.Series(
            {kind: found[f"{kind} R²"] for kind in ("marginal", "conditional")}, name="r2"
        )

    @property
    def icc(self) -> float:
        """The intraclass correlation: the groups' share of what the coefficients leave over."""
        return self._measure("icc", "ICC")["ICC"]

    @property
    def deviance(self) -> float:
        """A generalised linear model's residual deviance, or else -2 times the log likelihood.

        A posterior's is at its mean.
        """
        if self._marginal_deviance is not None:
            return self._marginal_deviance
        return self._measure("deviance", "deviance")["deviance"]

    @property
    def events(self) -> float:
        """The number of survival times that end in the event."""
        return self._measure("events", "events")["events"]

    @property
    def concordance(self) -> float:
        """Harrell's C: how often the predictor orders two rows rightly. For 0/1, it is the AUC."""
        return self._measure("concordance", "concordance")["concordance"]

    @property
    def _marginal_deviance(self) -> float | None:
        """The deviance with the group effects integrated out, if the fit knows it."""
        return None

    def _measure(self, method: str, *names: str) -> dict[str, float]:
        """Call a method of `Measures` on all the rows, or find what it gave under some names."""
        saved = {name: at for name, at in self._saved_measures.items() if name in names}
        if self._problem is None and saved and _SAMPLED not in self._saved_measures:
            return saved
        problem = training_rows.require_rows(self._info, self._problem, method)
        if exact := {name: at for name, at in self._by_least_squares.items() if name in names}:
            return exact
        if not isinstance(problem.rows, Rows) and len(problem.rows.sample(len(problem.rows))) < len(
            problem.rows
        ):
            raise SpecError(
                f"{method} needs all the rows in memory. The summary has it for a sample of them."
            )
        with computing(), np.errstate(all="ignore"):
            return dict(getattr(self._measures(len(problem.rows)), method)())

    @cached_property
    def _by_least_squares(self) -> dict[str, float]:
        """The measures that a point fit under Gaussian noise has at no cost, on any rows."""
        problem, info = self._problem, self._info
        if (
            problem is None
            or problem.groupings
            or not problem.likelihood.quadratic
            or self._distribution().draws is not None
        ):
            return {}
        count = info.rows if sampling_weights.has_sampling_weights(info) else info.count
        with computing(), np.errstate(all="ignore"):
            found = least_squares_measures(problem, self._vector, count)
        return {name: float(at) for name, at in found.items() if np.isfinite(at)}

    def _measures(self, most: int) -> Measures:
        assert self._problem is not None
        rows = self._problem.rows.sample(most)
        if sampling_weights.has_sampling_weights(self._info):
            rows = sampling_weights.with_unit_mean(rows).collect("A measure of fit")
        return Measures(self._problem, self._distribution(), rows)

    @cached_property
    def _summary_measures(self) -> dict[str, float]:
        """The measures that suit the model, from few enough rows that printing stays quick."""
        if self._problem is None or self._saved_measures:
            return dict(self._saved_measures)
        if self._by_least_squares:
            return self._by_least_squares
        measures = self._measures(_SUMMARY_ROWS)
        found: dict[str, float] = {}
        wanted, share = [measures.r2, measures.icc], len(measures.rows) / len(self._problem.rows)
        if "event" in measures.rows.y.columns:
            wanted += [measures.events, measures.concordance]
        if self._marginal_deviance is None:
            wanted.append(measures.deviance)
        with computing(), np.errstate(all="ignore"):
            for measure in wanted:
                with suppress(BayeslinError):  # The model has no such measure.
                    found |= measure()
        if share < 1:
            found.pop("deviance", None)
            if "events" in found:
                found["events"] = float(self._problem.rows.fold(_events))
            found[_SAMPLED] = len(measures.rows)
        return {name: float(at) for name, at in found.items() if np.isfinite(at)}

    @property
    def _goodness(self) -> str:
        """The summary's sentence on how well the model fits."""
        found = dict(self._summary_measures)
        sampled = found.pop(_SAMPLED, 0)
        if self._marginal_deviance is not None and np.isfinite(self._marginal_deviance):
            found["deviance"] = self._marginal_deviance
        share = ".2f" if sampled else ".3f"
        parts = [
            f"{name} {number(at, 5) if name in ('deviance', 'events') else format(at, share)}"
            for name, at in found.items()
        ]
        origin = f", with shares from {sampled:,.0f} of the rows" * bool(sampled)
        return f"Goodness of fit: {', '.join(parts)}{origin}." * bool(parts)


def _events(block: Rows) -> float:
    return float(block.y.total(block.y["event"]))
