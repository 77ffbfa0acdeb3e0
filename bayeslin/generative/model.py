"""The verbs of every generative model, written once over its parts."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.report import Report
from bayeslin._utils.threads import computing
from bayeslin.data.formula import variables
from bayeslin.data.formula.terms import parse_formula
from bayeslin.data.frames import matrix
from bayeslin.data.frames.columns import surely_finite
from bayeslin.data.frames.matrix import Matrix
from bayeslin.data.frames.table import Encoder, Table
from bayeslin.errors import ConvergenceError, DataError, NoEstimateError, SpecError, listing
from bayeslin.fitting.verbs import Estimable, Seed, checked
from bayeslin.generative import modes
from bayeslin.generative.discrete import Shares
from bayeslin.generative.model_info import GenerativeInfo, lay_out
from bayeslin.generative.part import Labels, Part, stored
from bayeslin.generative.posterior import ExactPosterior, evidence
from bayeslin.generative.priors import Priors
from bayeslin.likelihoods import support
from bayeslin.limits import require_memory
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.samplers import diagnostics, running
from bayeslin.spec import BALANCED

_LARGEST_GAP = 1e-5  # Between find_MAP's objective and the exact mode's.


class Generative(Estimable):
    """A classifier with conjugate priors. It keeps the data's sufficient statistics, and no rows.

    Parameters
    ----------
    formula
        Such as ``"label ~ a + b"``. Each term is one feature.
    data
        A pandas or Polars frame, a PyArrow table or a dict of columns.
    prior
        "beta", "dirichlet", "normal-inverse-wishart" or "uniform", as a name, a dict or an object
        from `bl.generative`; or a list of them. What it does not cover keeps its default.
    weights
        Frequency weights: a column's name, an array, or "balanced" to even out the classes.
    missing
        "raise", or "drop" to leave out the rows with a gap in a column that is used.
    **options
        Those that the model's class lists.
    """

    _info: GenerativeInfo
    title: ClassVar[str]
    defaults: ClassVar[dict[str, Any]] = {"share_prior": "uniform"}

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prior: Any = None,
        weights: Any = None,
        missing: str = "raise",
        **options: Any,
    ) -> None:
        if not isinstance(formula, str) or parse_formula(formula).response is None:
            raise SpecError(
                "A model starts with a formula such as 'y ~ x'. For arrays, use "
                f"{type(self).__name__}.from_arrays."
            )
        encoder, table = variables.learn(formula, data, _roles(weights), missing=missing)
        self._learn(formula, encoder, table, prior, weights, options)

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        *,
        prior: Any = None,
        weights: Any = None,
        missing: str = "raise",
        **options: Any,
    ) -> Self:
        """Make the model from a dense or sparse matrix, whose columns are x0, x1, ..."""
        if y is None:
            raise DataError("The response y is missing.")
        encoder, table = matrix.learn(X, y, _roles(weights), missing=missing)
        if not surely_finite(stored(table.features)):
            matrix.refuse_non_finite(table.features, encoder.terms)
        return cls.__new__(cls)._learn(None, encoder, table, prior, weights, options)

    def _parts(self, encoder: Encoder, X: Matrix, options: dict[str, Any]) -> list[Part]:
        """Return the parts that model these features."""
        raise NotImplementedError

    def _learn(
        self,
        formula: str | None,
        encoder: Encoder,
        table: Table,
        prior: Any,
        weights: Any,
        options: dict[str, Any],
    ) -> Self:
        for name in options:
            check_choice("keyword", name, ["prior", "weights", "missing", *self.defaults])
        if not encoder.terms:
            raise SpecError(f"{self.title} needs at least one feature.")
        assert table.response is not None
        options, priors = self.defaults | options, Priors.parse(prior)
        classes = support.several_levels(table.response, None)
        labels, X = _labels(table, classes, _is_balanced(weights)), table.features
        if isinstance(X, list):
            X = Block.of(table).features
        parts = self._parts(encoder, X, options)
        entries = len(classes) * sum(len(part.terms) for part in parts)
        require_memory(64 * entries, f"A model of {entries:,} parameters", "Use fewer features.")
        with computing():
            conjugates = [part.learn(part.select(X), labels, priors) for part in parts]
        priors.require_taken("prior")
        meanings = "; ".join(dict.fromkeys(part.meaning for part in parts))
        if "share_prior" in options:
            parts.append(Shares(np.empty(0, int), ()))
            on_shares = Priors.parse(options["share_prior"])
            conjugates.append(parts[-1].learn(X, labels, on_shares))
            on_shares.require_taken("share_prior")
        self._conjugates = tuple(conjugates)
        self._info = GenerativeInfo(
            title=self.title,
            formula=formula,
            layout=lay_out(tuple(parts), classes),
            encoder=encoder,
            response=str(table.response.name),
            rows=len(labels.codes),
            count=float(labels.totals.sum()),
            dropped=table.dropped,
            remarks=(f"A coefficient is {meanings}.",),
            parts=tuple(parts),
            shares=tuple((labels.totals / labels.totals.sum()).tolist()),
            weights=weights if isinstance(weights, str) and weights != BALANCED else None,
        )
        return self

    def mle(self) -> PointFit:
        """Return the maximum likelihood estimate: counts and averages.

        Raises
        ------
        NoEstimateError
            If a variance is 0, or nothing was counted in some table.
        """
        return modes.exact(self._info, "MLE", [conjugate.flat() for conjugate in self._conjugates])

    def map(self, engine: str = "auto") -> PointFit:
        """Return the joint mode: in closed form, or with engine="pymc" from `pm.find_MAP`."""
        check_choice("engine", engine, ["auto", "core", "pymc"])
        exact = modes.exact(self._info, "MAP", self._conjugates)
        if engine != "pymc":
            return exact
        found = modes.fit_at(self._info, "MAP", self._conjugates, self._compiled().find_map())
        gap = found.objective - exact.objective
        if not gap < _LARGEST_GAP:
            raise ConvergenceError(
                f"pm.find_MAP stopped with an objective higher by {gap:.2g}. map() is exact."
            )
        return replace(found, engine="pm.find_MAP", optimality=max(gap, 0.0))

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Seed = None, engine: str = "auto"
    ) -> Posterior:
        """Return the exact posterior, or with engine="pymc" NUTS's draws from the compiled model.

        The exact posterior's draws are made only when something reads them. Under either engine,
        predictions and the evidence are exact.

        Raises
        ------
        NoEstimateError
            If a flat prior leaves the posterior improper.
        """
        check_choice("engine", engine, ["auto", "conjugate", "pymc"])
        request, info = self._request(draws, chains, seed), self._updated()
        if engine != "pymc":
            return ExactPosterior.of(info, request)
        chains, length = running.checked_shape(request)
        record = self._compiled().sample(length, chains, request.rng)
        with computing():
            run = running.Run(record, diagnostics.measure(record["reported"]), thin=1)
        diverged, fault = running.divergences(record["diverging"].sum(), record["diverging"].size)
        drawn = run.draws(request, "pymc", f"PyMC's NUTS on the compiled model; {diverged}", fault)
        drawn = replace(drawn, evidence=partial(evidence, info))
        return checked(Posterior(info, None, drawn))

    def _updated(self) -> GenerativeInfo:
        """Return the model info with the parts' posteriors."""
        if not all(conjugate.proper for conjugate in self._conjugates):
            raise NoEstimateError(
                "The posterior is improper: under a flat prior, a class has too few rows, or a "
                "feature is constant or collinear within classes. Use the default prior."
            )
        return replace(self._info, posteriors=self._conjugates)

    def _compiled(self) -> Any:
        from bayeslin.generative.compiled import Compiled

        return Compiled(self._updated())

    def to_pymc(self) -> Any:
        """Return an ordinary `pm.Model` of this model, to read, extend and sample."""
        return self._compiled().model

    def describe(self) -> Report:
        """Return the model's name, each part with its prior, and the rows used."""
        info = self._info
        parts = [
            (part.kind, listing(part.names or info.classes, most=4), conjugate.describe())
            for part, conjugate in zip(info.parts, self._conjugates, strict=True)
        ]
        frame = pd.DataFrame(parts, columns=["part", "of", "prior"]).set_index("part")
        return Report(info.heading, frame, (*info.remarks, f"{info.rows_text}."))


def _is_balanced(weights: Any) -> bool:
    return isinstance(weights, str) and weights == BALANCED


def _roles(weights: Any) -> dict[str, Any]:
    return {} if weights is None or _is_balanced(weights) else {"weights": weights}


def _labels(table: Table, classes: tuple[Any, ...], balanced: bool) -> Labels:
    codes, given = support.codes(table.response, classes), table.roles.get("weights")
    if balanced:
        return Labels(codes, len(classes), len(codes) / len(classes) / np.bincount(codes)[codes])
    return Labels(codes, len(classes), None if given is None else given.to_numpy(float))
