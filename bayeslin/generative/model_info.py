"""What a generative model's fits know of it: its parts, and how they predict."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.dask.alignment import is_dask
from bayeslin.errors import DataError, NoEstimateError, SpecError, listing
from bayeslin.generative.conjugates import Conjugate, Tables, Values
from bayeslin.generative.part import ClassMembers, Part, Rule
from bayeslin.generative.posterior import ExactPosterior, evidence
from bayeslin.likelihoods import support
from bayeslin.objective.layout import Layout
from bayeslin.postfit.predict import forecasts, responses
from bayeslin.postfit.predict.model_info import Need
from bayeslin.postfit.predict.new_rows import Block
from bayeslin.postfit.predict.parameter_distribution import ParameterDistribution, tails
from bayeslin.results.conjugate_info import ConjugateInfo, Marginals
from bayeslin.samplers.base import Request

_MOST_EXPLAINED = 4  # Classes, in the message about an impossible row.
_SUPPORTS = {"variance": "positive", "shares": "share"}


@dataclass(frozen=True)
class MixedLayout(Layout):
    """A layout in which some rows of coef, the `tables`, are probabilities, and others means."""

    tables: tuple[slice, ...] = ()

    def having(self, *supports: str) -> Array:
        mask = super().having(*supports)
        views = self.split(mask)
        for rows in self.tables:
            views["coef"][rows] = "share" in supports
        if "covariance" in views:
            np.fill_diagonal(views["covariance"], "positive" in supports)
        return mask


def _rows_of_coef(parts: tuple[Part, ...]) -> list[slice]:
    edges = accumulate((len(part.terms) for part in parts), initial=0)
    return [slice(*ends) for ends in pairwise(edges)]


def lay_out(parts: tuple[Part, ...], classes: tuple[Any, ...]) -> Layout:
    """Return the layout of the parts' coef, one under another, and then of their extras."""
    dims = {"coef": ("term", "class")} | {
        name: axes for part in parts for name, axes in part.extras.items()
    }
    coords = {"term": tuple(chain.from_iterable(part.terms for part in parts)), "class": classes}
    for part in parts:
        own = set(chain.from_iterable(part.extras.values())) - coords.keys()
        coords |= dict.fromkeys(sorted(own), part.names)
    supports = {name: support for name, support in _SUPPORTS.items() if name in dims}
    spans = zip(parts, _rows_of_coef(parts), strict=True)
    tables = tuple(rows for part, rows in spans if part.conjugate is Tables)
    return MixedLayout(dims, coords, supports, tables)


@dataclass(frozen=True, eq=False)
class GenerativeInfo(ConjugateInfo):
    """A classifier whose probabilities are the normalised product of its parts'.

    Attributes
    ----------
    parts, shares
        The parts, and each class's share of the training rows' weight.
    weights
        The column that held the training rows' weights, if one did.
    posteriors
        For a posterior, each part's. It then predicts by integrating over them, whatever
        vectors it is given: a new x is evidence on the parameters too, so P(class | x) is a ratio
        of averages, which an average of each draw's ratio is not.
    counts_copies
        Whether any weights are known to be frequencies, so that more rows can be added.
    """

    parts: tuple[Part, ...]
    shares: tuple[float, ...]
    weights: str | None
    posteriors: tuple[Conjugate, ...] = ()
    counts_copies: bool = False
    _memo: dict[bool, tuple[Array, list[Rule]]] = field(default_factory=dict, init=False)

    kind: ClassVar[str] = "generative"

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.layout.coords["class"]

    @property
    def class_shares(self) -> tuple[float, ...]:
        return self.shares

    def roles(self, need: Need) -> dict[str, str | None]:
        return {"weights": self.weights} if need == "everything" else {}

    @property
    def part_names(self) -> list[str]:
        """A name for each part: its kind, with a number if that is not enough."""
        kinds = [part.kind for part in self.parts]
        return [
            f"{kind}{at - kinds.index(kind)}" if kinds.count(kind) > 1 else kind
            for at, kind in enumerate(kinds)
        ]

    def vectors(self, values: Iterable[Values], batch: tuple[int, ...] = ()) -> Array:
        """Return the reported vectors, as (*batch, entries), given each part's values."""
        vectors = np.empty((*batch, self.layout.size))
        for part, own, views in zip(self.parts, values, self.split(vectors), strict=True):
            for name, array in part.report(own).items():
                views[name][...] = array
        return vectors

    def split(self, vectors: Array) -> Iterator[dict[str, Array]]:
        """Yield views of what each part reports."""
        arrays = self.layout.split(vectors)
        return (
            arrays | {"coef": arrays["coef"][..., rows, :]} for rows in _rows_of_coef(self.parts)
        )

    def posterior_after(
        self, new: Any, roles: Mapping[str, Any], request: Request
    ) -> ExactPosterior:
        if is_dask(new):
            raise DataError(f"{self.title} takes no Dask input. Call .compute() on the new rows.")
        table = self.read(new, roles, "everything").table()
        if not table.kept.any():
            raise DataError(
                "No row of the new data is complete, so there is nothing to update with."
            )
        block = Block.of(table)
        if not self.counts_copies or (self.count % 1 == 0 and (block.weights % 1).any()):
            raise SpecError(
                "update() adds counts, so it takes no sampling or fractional weights, nor a file "
                "that does not record their kind. Fit the model again on all the rows."
            )
        codes = support.codes(block.response, self.classes)
        labels = ClassMembers(codes, len(self.classes), block.weights)
        with computing():
            posteriors = tuple(
                part.learn_more(part.select(block.features), labels, known)
                for part, known in zip(self.parts, self.posteriors, strict=True)
            )
        totals = self.count * np.array(self.shares) + labels.totals
        info = replace(
            self,
            rows=self.rows + len(block),
            count=self.count + float(labels.totals.sum()),
            dropped=self.dropped + table.dropped,
            shares=tuple((totals / totals.sum()).tolist()),
            posteriors=posteriors,
        )
        return ExactPosterior.of(info, request, partial(evidence, info))

    def marginals(self, entry: int) -> Marginals:
        # Reporting only rearranges values, so reporting their serial numbers traces the entry back.
        owners: list[tuple[Conjugate, int, tuple[int, ...]]] = []
        numbered: list[list[Array]] = []
        for posterior in self.posteriors:
            numbered.append([])
            for value, mean in enumerate(posterior.moments()[0]):
                numbered[-1].append(len(owners) + np.arange(mean.size).reshape(mean.shape))
                owners += [(posterior, value, index) for index in np.ndindex(mean.shape)]
        posterior, value, index = owners[int(self.vectors(map(tuple, numbered))[entry])]
        return posterior.marginals(value, index)

    def log_density(self, vectors: Array, block: Block) -> Array:
        logs = self._log_odds(None if self.posteriors else vectors, block)
        own = logs[:, support.codes(block.response, self.classes), np.arange(len(block))]
        return np.broadcast_to(own - np.log(np.exp(logs).sum(axis=1)), (len(vectors), len(block)))

    def probabilities(self, vectors: Array, block: Block) -> Array:
        return self.probabilities_at(None if self.posteriors else vectors, block)

    def probabilities_at(self, vectors: Array | None, block: Block) -> Array:
        """Return the probabilities at each vector, or with no vectors the predictive ones."""
        odds = np.exp(self._log_odds(vectors, block))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def _log_odds(self, vectors: Array | None, block: Block) -> Array:
        """Return the log odds of each class against the likeliest."""
        rules = zip(self.parts, self._rules(vectors), strict=True)
        points = 1 if vectors is None else len(vectors)
        joint = np.zeros((points, len(self.classes), len(block)))
        for part, rule in rules:
            joint += rule(part.select(block.features))
        best = joint.max(axis=1, keepdims=True)
        if points == 1 and len(impossible := np.flatnonzero(~np.isfinite(best))):
            raise self._explanation(vectors, block.features[impossible[:1]])
        joint -= best
        return joint

    def _rules(self, vectors: Array | None) -> list[Rule]:
        """Return the parts' rules. The last ones are kept, since each block of rows wants them."""
        key = np.empty(0) if vectors is None else vectors
        known = self._memo.get(vectors is None)
        if known and (known[0] is key or np.array_equal(known[0], key)):
            return known[1]
        if vectors is None:
            rules = [
                part.predictive(at) for part, at in zip(self.parts, self.posteriors, strict=True)
            ]
        else:
            rules = [part.rule(at) for part, at in zip(self.parts, self.split(key), strict=True)]
        self._memo[vectors is None] = key, rules
        return rules

    def _explanation(self, vectors: Array | None, row: Any) -> Exception:
        """Say why a row has probability 0 under every class."""
        if vectors is not None:
            reported = zip(self.parts, self.split(vectors[0]), strict=True)
            zero_factors = np.vstack(
                [part.zero_factors(at["coef"], part.select(row)) for part, at in reported]
            )
        if vectors is None or not zero_factors.any(axis=0).all():
            return DataError(
                "A new row lies so far from every class that its distance overflows. Check the "
                "features' units."
            )
        terms = np.array(self.layout.coords["term"], object)
        causes = "; ".join(
            f"no training row of class '{label}' shares its {listing(terms[marks], most=3)}"
            for label, marks in zip(self.classes[:_MOST_EXPLAINED], zero_factors.T, strict=False)
        )
        return NoEstimateError(
            f"A new row has zero probability under every class, so it cannot be classified: "
            f"{causes}{'; and so on' * (len(self.classes) > _MOST_EXPLAINED)}. Use map() under a "
            "Beta(2, 2) prior, which is Laplace smoothing, or sample()."
        )

    def forecast(
        self, distribution: ParameterDistribution, level: float | None
    ) -> forecasts.Forecast:
        if len(self.classes) == 2 and not self.encoder.variables:
            meaning = f"the probability of {self.classes[1]}"
            return _Flip(distribution, level, meaning, self.probabilities_at, bool(self.posteriors))
        if not self.posteriors:
            return super().forecast(distribution, level)
        meaning = "the predictive probability of the most probable class"
        return _Predictive(distribution, level, meaning, self.probabilities_at, len(self.classes))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memo": {}}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "parts": [part.to_dict() for part in self.parts],
            "shares": self.shares,
            "weights": self.weights,
            "counts_copies": self.counts_copies,
            "posteriors": [posterior.to_dict() for posterior in self.posteriors],
        }

    @classmethod
    def restore(cls, plain: Mapping[str, Any]) -> dict[str, Any]:
        parts = tuple(map(Part.from_dict, plain["parts"]))
        posteriors = zip(parts, plain["posteriors"], strict=bool(plain["posteriors"]))
        return super().restore(plain) | {
            "layout": lay_out(parts, tuple(plain["layout"]["coords"]["class"])),
            "parts": parts,
            "shares": tuple(plain["shares"]),
            "weights": plain["weights"],
            "counts_copies": plain.get("counts_copies", False),
            "posteriors": tuple(part.conjugate.from_dict(saved) for part, saved in posteriors),
        }


@dataclass(frozen=True, eq=False)
class _Flip(forecasts.Forecast):
    """A coin's chance of the event, which a posterior has exactly. A new flip is 0 or 1."""

    probabilities: Callable[[Array | None, Block], Array]
    exact: bool

    def __call__(self, block: Block) -> Any:
        mean, *intervals = super().__call__(block)
        return [self.probabilities(None, block)[0, 1] if self.exact else mean, *intervals]

    def linked(self, vectors: Array, block: Block) -> Array:
        return special.logit(self.probabilities(vectors, block)[:, 1])

    def unlinked(self, values: Array, block: Block) -> Array:
        return special.expit(values)

    predictive: ClassVar[Any] = responses.Event.predictive


@dataclass(frozen=True, eq=False)
class _Predictive(forecasts.Winner):
    """The exact predictive probability of the likeliest class, and its range over the draws."""

    scores: Any

    def __call__(self, block: Block) -> Any:
        chances = self.scores(None, block)[0]
        mean, winner = chances.max(axis=0), chances.argmax(axis=0)
        if self.level is None:
            return [mean, winner]
        drawn = self.scores(self.distribution.points, block)[:, winner, np.arange(len(block))]
        return [mean, *tails(drawn, self.level), *forecasts.unknown(block), winner]
