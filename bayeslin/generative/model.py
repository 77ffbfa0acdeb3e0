"""The verbs of every generative model, written once over its parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.home import provide_compile_folder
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
from bayeslin.generative.conjugates import Conjugate
from bayeslin.generative.discrete import Shares
from bayeslin.generative.model_info import GenerativeInfo, lay_out
from bayeslin.generative.part import ClassMembers, Part, stored
from bayeslin.generative.posterior import ExactPosterior, evidence, no_evidence
from bayeslin.generative.priors import Priors
from bayeslin.likelihoods import support
from bayeslin.limits import require_memory
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.samplers import diagnostics, running
from bayeslin.spec import BALANCED, WEIGHT_TYPES

_LARGEST_GAP = 1e-5  # Between find_MAP's objective and the exact mode's.
_GENERALISED = (
    "The weights are sampling weights, so errors and the generalised posterior count Kish's "
    "effective number of rows."
)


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
        A column's name, an array, or "balanced" to even out the classes.
    weight_type
        "frequency", "sampling", or "auto", which takes whole numbers as frequencies.
    missing
        "raise", or "drop" to leave out the rows with a gap in a column that is used.
    **options
        Those that the model's class lists.
    """

    _info: GenerativeInfo
    _conjugates: list[Conjugate]  # One for each part, under the weights as given.
    _effective: list[Conjugate]  # The same at the effective sizes, under sampling weights only.
    title: ClassVar[str]
    defaults: ClassVar[dict[str, Any]] = {"share_prior": "uniform"}
    needs_features: ClassVar[bool] = True

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        prior: Any = None,
        weights: Any = None,
        weight_type: str = "auto",
        missing: str = "raise",
        **options: Any,
    ) -> None:
        if not isinstance(formula, str) or parse_formula(formula).response is None:
            raise SpecError(
                "A model starts with a formula such as 'y ~ x'. For arrays, use "
                f"{type(self).__name__}.from_arrays."
            )
        encoder, table = variables.learn(formula, data, _roles(weights), missing=missing)
        self._learn(formula, encoder, table, prior, weights, weight_type, options)

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        *,
        prior: Any = None,
        weights: Any = None,
        weight_type: str = "auto",
        missing: str = "raise",
        **options: Any,
    ) -> Self:
        """Make the model from a dense or sparse matrix, whose columns are x0, x1, ...

        Parameters
        ----------
        X, y
            The features, and the classes' labels.
        prior, weights, weight_type, missing, **options
            As for the class itself, with an array of weights.

        Returns
        -------
        Generative
            A model of this class.

        Examples
        --------
        >>> bl.LDA.from_arrays([[1], [2], [5], [6]], list("aabb")).mle().classify([[4]]).tolist()
        ['b']
        """
        if y is None:
            raise DataError("The response y is missing.")
        encoder, table = matrix.learn(X, y, _roles(weights), missing=missing)
        if not surely_finite(stored(table.features)):
            matrix.refuse_non_finite(table.features, encoder.terms)
        return cls.__new__(cls)._learn(None, encoder, table, prior, weights, weight_type, options)

    def _parts(self, encoder: Encoder, X: Matrix, options: dict[str, Any]) -> list[Part]:
        """Return the parts that model these features."""
        raise NotImplementedError

    def _classes(self, response: pd.Series, options: dict[str, Any]) -> tuple[Any, ...]:
        """Return the classes' labels."""
        return support.several_levels(response, None)

    def _remarks(self, classes: tuple[Any, ...]) -> tuple[str, ...]:
        """Return what a reader must know beyond the meaning of a coefficient."""
        return ()

    def _learn(
        self,
        formula: str | None,
        encoder: Encoder,
        table: Table,
        prior: Any,
        weights: Any,
        weight_type: str,
        options: dict[str, Any],
    ) -> Self:
        """Reduce the rows to each part's sufficient statistics."""
        keywords = ["prior", "weights", "weight_type", "missing", *self.defaults]
        for name in options:
            check_choice("keyword", name, keywords)
        if self.needs_features and not encoder.terms:
            raise SpecError(f"{self.title} needs at least one feature. For none, use bl.Counting.")
        assert table.response is not None
        options, priors = self.defaults | options, Priors.parse(prior)
        classes = self._classes(table.response, options)
        labels, X = _labels(table, classes, _is_balanced(weights)), table.features
        if isinstance(X, list):
            X = Block.of(table).features
        parts = self._parts(encoder, X, options)
        entries = len(classes) * sum(len(part.terms) for part in parts)
        require_memory(64 * entries, f"A model of {entries:,} parameters", "Use fewer features.")
        meanings = "; ".join(dict.fromkeys(part.meaning for part in parts))
        stated = {"prior": (list(parts), priors)}
        if "share_prior" in options:
            parts.append(Shares(np.empty(0, int), ()))
            stated["share_prior"] = parts[-1:], Priors.parse(options["share_prior"])
        sampling = _are_sampling_weights(weight_type, labels, _is_balanced(weights))
        self._conjugates, self._effective = [], []
        for setting, (covered, given) in stated.items():
            with computing():
                for part in covered:
                    own = part.select(X)
                    self._conjugates.append(part.learn(own, labels, given))
                    if sampling:
                        self._effective.append(part.learn_effective(own, labels, given))
            given.require_taken(setting)
        self._info = GenerativeInfo(
            title=self.title,
            formula=formula,
            layout=lay_out(tuple(parts), classes),
            encoder=encoder,
            response=str(table.response.name),
            rows=len(labels.codes),
            count=float(len(labels.codes) if sampling else labels.totals.sum()),
            dropped=table.dropped,
            remarks=(
                f"A coefficient is {meanings}.",
                *self._remarks(classes),
                *[_GENERALISED] * sampling,
            ),
            parts=tuple(parts),
            shares=tuple((labels.totals / labels.totals.sum()).tolist()),
            weights=weights if isinstance(weights, str) and weights != BALANCED else None,
            counts_copies=not sampling,
        )
        return self

    def mle(self) -> PointFit:
        """Return the maximum likelihood estimate: counts and averages.

        Returns
        -------
        PointFit
            The estimate, with its standard errors.

        Raises
        ------
        NoEstimateError
            If a variance is 0, or nothing was counted in some table.

        Examples
        --------
        >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 0, 1]}
        >>> model = bl.NaiveBayes("label ~ offer", mail)
        >>> model.mle().coef.loc["offer"].to_dict()
        {'ham': 0.0, 'spam': 0.5}
        """
        fit = modes.exact(self._info, "MLE", [conjugate.flat() for conjugate in self._conjugates])
        return modes.with_effective_errors(fit, [conjugate.flat() for conjugate in self._effective])

    def map(self, engine: str = "auto") -> PointFit:
        """Return the joint mode.

        Parameters
        ----------
        engine
            "auto" for the closed form, or "pymc" for `pm.find_MAP` on the compiled model.

        Returns
        -------
        PointFit
            The estimate, with its standard errors.

        Examples
        --------
        >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 0, 1]}
        >>> model = bl.NaiveBayes("label ~ offer", mail)
        >>> model.map().coef.loc["offer"].to_dict()
        {'ham': 0.25, 'spam': 0.5}
        """
        check_choice("engine", engine, ["auto", "core", "pymc"])
        exact = modes.exact(self._info, "MAP", self._conjugates)
        if engine != "pymc":
            return modes.with_effective_errors(exact, self._effective)
        with self._running(self._conjugates) as graph:
            values = graph.find_map()
        found = modes.fit_at(self._info, "MAP", self._conjugates, values)
        gap = found.objective - exact.objective
        if not gap < _LARGEST_GAP:
            raise ConvergenceError(
                f"pm.find_MAP stopped with an objective higher by {gap:.2g}. map() is exact."
            )
        found = replace(found, engine="pm.find_MAP", optimality=max(gap, 0.0))
        return modes.with_effective_errors(found, self._effective)

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Seed = None, engine: str = "auto"
    ) -> Posterior:
        """Return the exact posterior, or with engine="pymc" NUTS's draws from the compiled model.

        The exact posterior's draws are made only when something reads them. Under either engine,
        predictions and the evidence are exact.

        Parameters
        ----------
        draws, chains
            The draws to keep in each chain, and the chains.
        seed
            One seed gives one result.
        engine
            "auto" or "pymc".

        Returns
        -------
        Posterior
            Its `coef` and `sd` are the posterior's means and standard deviations.

        Raises
        ------
        NoEstimateError
            If a flat prior leaves the posterior improper.

        Examples
        --------
        >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 0, 1]}
        >>> model = bl.NaiveBayes("label ~ offer", mail)
        >>> model.sample().coef.loc["offer"].round(2).to_dict()
        {'ham': 0.33, 'spam': 0.5}
        """
        check_choice("engine", engine, ["auto", "conjugate", "pymc"])
        request, conjugates = (
            self._request(draws, chains, seed),
            self._effective or self._conjugates,
        )
        info = self._updated(conjugates)
        log_evidence = no_evidence if self._effective else partial(evidence, info)
        if engine != "pymc":
            return ExactPosterior.of(info, request, log_evidence)
        chains, length = running.checked_shape(request)
        with self._running(conjugates) as graph:
            record = graph.sample(length, chains, request.rng)
        with computing():
            run = running.Run(record, diagnostics.measure(record["reported"]), thin=1)
        diverged, fault = running.divergences(record["diverging"].sum(), record["diverging"].size)
        drawn = run.draws(request, "pymc", f"PyMC's NUTS on the compiled model; {diverged}", fault)
        drawn = replace(drawn, evidence=log_evidence)
        return checked(Posterior(info, None, drawn))

    def _updated(self, conjugates: list[Conjugate]) -> GenerativeInfo:
        """Return the model info with the parts' posteriors."""
        if not all(conjugate.proper for conjugate in conjugates):
            raise NoEstimateError(
                "The posterior is improper: under a flat prior, a class has too few rows, or a "
                "feature is constant or collinear within classes. Use the default prior."
            )
        return replace(self._info, posteriors=tuple(conjugates))

    @contextmanager
    def _running(self, conjugates: list[Conjugate]) -> Iterator[Any]:
        """Yield the graph in double precision, whatever PyTensor's default is."""
        from bayeslin.bridges.pymc_runs import double_precision

        with double_precision():
            yield self._graph(conjugates)

    def _graph(self, conjugates: list[Conjugate]) -> Any:
        provide_compile_folder()
        from bayeslin.generative.pymc_graph import GenerativeGraph

        return GenerativeGraph(self._updated(conjugates))

    def to_pymc(self) -> Any:
        """Return an ordinary `pm.Model` of this model, to read, extend and sample.

        Returns
        -------
        pm.Model
            The data enters it as potentials on the sufficient statistics.

        Examples
        --------
        >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 0, 1]}
        >>> model = bl.NaiveBayes("label ~ offer", mail)
        >>> "coef" in model.to_pymc().named_vars
        True
        """
        return self._graph(self._effective or self._conjugates).model

    def describe(self) -> Report:
        """Return the model's name, each part with its prior, and the rows used.

        Returns
        -------
        Report
            What printing the model shows.

        Examples
        --------
        >>> mail = {"label": ["ham", "ham", "spam", "spam"], "offer": [0, 0, 0, 1]}
        >>> model = bl.NaiveBayes("label ~ offer", mail)
        >>> model.describe().to_frame()["prior"].to_dict()
        {'binary': 'Beta(2, 2)', 'shares': 'Beta(1, 1)'}
        """
        info = self._info
        parts = [
            (part.kind, listing(part.names or info.classes, most=4), conjugate.describe())
            for part, conjugate in zip(info.parts, self._conjugates, strict=True)
        ]
        frame = pd.DataFrame(parts, columns=["part", "of", "prior"]).set_index("part")
        return Report(info.heading, frame, (*info.remarks, f"{info.rows_text}."))


def _is_balanced(weights: Any) -> bool:
    return isinstance(weights, str) and weights == BALANCED


def _are_sampling_weights(weight_type: str, labels: ClassMembers, balanced: bool) -> bool:
    check_choice("weight_type", weight_type, WEIGHT_TYPES)
    if labels.weights is None or weight_type != "auto":
        return labels.weights is not None and weight_type == "sampling"
    return balanced or bool((labels.weights % 1).any())


def _roles(weights: Any) -> dict[str, Any]:
    return {} if weights is None or _is_balanced(weights) else {"weights": weights}


def _labels(table: Table, classes: tuple[Any, ...], balanced: bool) -> ClassMembers:
    codes, given = support.codes(table.response, classes), table.roles.get("weights")
    if balanced:
        sizes = np.bincount(codes)
        return ClassMembers(
            codes, len(classes), len(codes) / np.count_nonzero(sizes) / sizes[codes]
        )
    return ClassMembers(codes, len(classes), None if given is None else given.to_numpy(float))
