"""The problems that one spec poses, each assembled when a verb first needs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from bayeslin import solvers
from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.errors import SpecError
from bayeslin.fitting import description, weights
from bayeslin.objective.assembly import Prepared
from bayeslin.objective.binding import Bound
from bayeslin.objective.multilevel.assembly import assemble_model
from bayeslin.objective.problem import Problem
from bayeslin.postfit.inference import sampling_weights
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.retained_rows import RetainedRows
from bayeslin.priors import Gaussian
from bayeslin.priors.uniform import FLAT
from bayeslin.solvers.base import Solution
from bayeslin.solvers.marginal.search import Marginal
from bayeslin.spec import Spec
from bayeslin.tuning import Tuning
from bayeslin.tuning.choose import choose, spec_at, tuned_prior
from bayeslin.tuning.lambda_grid import fixing

_SUITS_ANY_MODEL = Gaussian()  # The default prior needs no check, so assembling it can wait.
_DEFAULT_MARGINAL = Marginal()


@dataclass(frozen=True, eq=False)
class Stage:
    """A problem, with a model info whose spec poses that very problem again."""

    info: LinearInfo
    problem: Problem
    _solutions: dict[tuple[str, Marginal], Solution] = field(default_factory=dict, init=False)

    def solve(self, solver: str, marginal: Marginal = _DEFAULT_MARGINAL) -> Solution:
        """Return the minimum, which is found once for each solver and way of integrating."""
        check_choice("solver", solver, ["auto", *solvers.SOLVERS])
        if (solver, marginal) not in self._solutions:
            found = solvers.solve(self.problem, solver, marginal=marginal)
            self._solutions[solver, marginal] = found
        return self._solutions[solver, marginal]


class Stages:
    """The stages of a spec on bound data. Making them checks the spec against the data."""

    def __init__(self, bound: Bound, spec: Spec, retained: RetainedRows | None) -> None:
        self._bound, self._spec, self._retained = bound, spec, retained
        if bound.encoder.groupings:
            _require_plain_likelihood(bound, spec)
        if spec.prior_on or spec.prior != _SUITS_ANY_MODEL:
            _ = self.declared

    @cached_property
    def declared(self) -> Stage:
        """The spec as it stands, with 1 for a lam that is still to be chosen."""
        return self._pose(spec_at(self._spec, 1.0) if tuned_prior(self._spec) else self._spec, {})

    @cached_property
    def info(self) -> LinearInfo:
        """The model's own model info, in which lam may still be a word."""
        info = self.declared.info
        return replace(info, spec=replace(self._spec, weight_type=info.spec.weight_type))

    @cached_property
    def tuning(self) -> Tuning | None:
        """The choice of lam for the posterior, if the spec asks for one."""
        if (prior := tuned_prior(self._spec)) is None:
            return None
        if self._bound.as_given and prior.lam == "evidence":
            raise sampling_weights.refusal("lam='evidence'", "Use lam='cv'.")
        return choose(self._bound.prepared, self._spec)

    @cached_property
    def mode_tuning(self) -> Tuning | None:
        """The same choice for the MAP, which sees sampling weights as they were given."""
        if self.tuning is None or not self._bound.as_given:
            return self.tuning
        return weights.tuning_as_given(self.tuning, self._bound)

    @property
    def is_tuned(self) -> bool:
        """Whether `tuning` has been computed."""
        return "tuning" in vars(self)

    @cached_property
    def flat(self) -> Stage:
        """The likelihood alone, without even the priors that some extras have by default."""
        extras = self._bound.prepared.likelihood.extras
        flat = {extra.name: FLAT for extra in extras if extra.default_prior != FLAT.name}
        spec = replace(self._spec, prior=FLAT, prior_on=flat)
        same = spec == self._spec and not self._bound.encoder.groupings
        return self.declared if same else self._pose(spec, {}, likelihood_only=True)

    @cached_property
    def for_posterior(self) -> Stage:
        """The spec with a number for lam."""
        if self.tuning is None:
            return self.declared
        return self._pose(spec_at(self._spec, self.tuning.lam), {})

    @cached_property
    def for_mode(self) -> Stage:
        """The same, with the scale that was estimated beside lam held fixed."""
        tuning, prepared = self.mode_tuning, weights.data_for_mode(self._spec, self._bound)
        held = tuning.held if tuning else {}
        if prepared is self._bound.prepared and not held:
            return self.for_posterior
        return self._pose(spec_at(self._spec, tuning.lam) if tuning else self._spec, held, prepared)

    def retuned(self, kept: Array, estimator: str) -> tuple[LinearInfo, Problem]:
        """Choose lam on the rows at these positions, and pose the "MAP" or "posterior" on them."""

        def some(prepared: Prepared) -> Prepared:
            return replace(prepared, rows=prepared.rows.collect("Cross-validation").take(kept))

        bound = self._bound
        given = some(bound.as_given) if bound.as_given else None
        fewer = replace(bound, prepared=some(bound.prepared), as_given=given)
        stages = Stages(fewer, self._spec, self._retained)
        stage = stages.for_mode if estimator == "MAP" else stages.for_posterior
        return stage.info, stage.problem

    def _pose(
        self,
        spec: Spec,
        held: Mapping[str, float],
        prepared: Prepared | None = None,
        *,
        likelihood_only: bool = False,
    ) -> Stage:
        bound, prepared = self._bound, fixing(prepared or self._bound.prepared, held)
        if held:
            prior_on = {name: prior for name, prior in spec.prior_on.items() if name not in held}
            spec = replace(spec, likelihood=replace(spec.likelihood, **held), prior_on=prior_on)
        if bound.as_given:
            spec = replace(spec, weight_type="sampling")
        problem = assemble_model(
            prepared, spec.prior, spec.prior_on, likelihood_only=likelihood_only
        )
        ranking = bound.response is None
        info = LinearInfo(
            title=description.title(spec, ranking),
            formula=spec.formula,
            layout=problem.layout,
            encoder=bound.encoder,
            response=bound.response,
            rows=len(prepared.rows),
            count=len(prepared.rows) if bound.as_given else prepared.rows.count,
            dropped=bound.dropped,
            remarks=(
                *weights.remarks(spec, bound),
                *(() if ranking else prepared.likelihood.remarks),
            ),
            spec=spec,
            likelihood=prepared.likelihood,
            retained=self._retained,
        )
        return Stage(info, problem)


def _require_plain_likelihood(bound: Bound, spec: Spec) -> None:
    """Refuse, beside group terms, the settings whose methods take the rows to be independent."""
    if bound.as_given:
        raise SpecError(
            "Group terms take no sampling weights. If the weights count copies of rows, pass "
            "weight_type='frequency'; if they are inverse variances, make them the likelihood's "
            "'precision'. For a survey, drop the group terms and use robust(cluster=...)."
        )
    if tuned_prior(spec):
        raise SpecError(
            "lam='cv' and lam='evidence' take no group terms or smooths. Give lam a number, or use "
            "lam='learn' with sample()."
        )
