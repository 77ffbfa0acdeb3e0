"""Translates a fit's penalty into the settings of scikit-learn and of R's glmnet.

Our objective is a sum of negative log likelihoods. Multiplied by the noise's variance, and divided
by the summed weights n where the peer takes a mean, it is the peer's.
"""

from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from bayeslin._utils.arguments import check_choice
from bayeslin.errors import SpecError
from bayeslin.likelihoods.information import trials
from bayeslin.likelihoods.wrapper import Wrapper
from bayeslin.objective.basis import MixedColumns
from bayeslin.objective.problem import Problem
from bayeslin.priors.elastic_net import ElasticDensity
from bayeslin.priors.gaussian import NormalDensity
from bayeslin.priors.laplace import LaplaceDensity
from bayeslin.solvers.base import Solution
from bayeslin.spec import Spec
from bayeslin.tuning.lambda_grid import precisions

_L1_AND_L2 = (NormalDensity, LaplaceDensity, ElasticDensity)
_SCALES = {"sigma": 2, "scale": 1, "shape": -1}  # The power of an extra that divides the loss.
_GLMNET_FAMILIES = {
    "gaussian": "gaussian",
    "bernoulli": "binomial",
    "binomial": "binomial",
    "softmax": "multinomial",
    "poisson": "poisson",
    "cox": "cox",
}


@dataclass(frozen=True, repr=False)
class PeerSettings:
    """What reproduces a fit in another tool.

    Attributes
    ----------
    estimator
        The class in `sklearn.linear_model`, or "glmnet".
    settings
        Its keyword arguments. The tolerance and the number of iterations are left to the user.
    notes
        What else the call needs.

    Examples
    --------
    >>> crime = bl.datasets.load("statecrime")
    >>> prior = {"name": "laplace", "lam": 1}
    >>> model = bl.Model("murder ~ poverty + single", crime, prior=prior)
    >>> model.map().penalty_as("sklearn").estimator
    'Lasso'
    """

    estimator: str
    settings: dict[str, Any]
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        in_r = self.estimator == "glmnet"
        arguments = [
            f"{name}={str(value).upper() if in_r and isinstance(value, bool) else repr(value)}"
            for name, value in self.settings.items()
        ]
        call = f"{self.estimator}({', '.join(['x', 'y'] * in_r + arguments)})"
        return "\n".join([call, *self.notes])


@dataclass(frozen=True)
class _Penalty:
    """The fit's penalty l1 ‖w‖₁ + l2 ‖w‖² / 2, on a loss whose scale is 1."""

    l1: float
    l2: float
    standardised: bool

    @property
    def total(self) -> float:
        return self.l1 + self.l2

    @property
    def ratio(self) -> float:
        return self.l1 / self.total if self.total else 0.0


def penalty_as(problem: Problem, solution: Solution, spec: Spec, tool: str) -> PeerSettings:
    """Return the settings with which "sklearn" or "glmnet" finds the same coefficients.

    Raises
    ------
    SpecError
        If the tool has no such model.
    """
    tools = {"sklearn": _sklearn, "glmnet": _glmnet}
    translate = tools[check_choice("tool", tool, tools)]
    likelihood = problem.likelihood
    if isinstance(likelihood, Wrapper):
        raise SpecError(f"{tool} has no model that is {likelihood.adjective}.")
    if getattr(likelihood, "link", "logit") != "logit":
        raise SpecError(f"{tool} has only the logit link.")
    own = _penalty(problem, solution, tool)
    if spec.offset and tool == "sklearn" and not likelihood.location:
        raise SpecError("scikit-learn takes no offset. Try penalty_as('glmnet').")
    estimator, settings, notes = translate(problem, own)
    if spec.weights or "precision" in likelihood.roles:
        factors = ["weights"] * bool(spec.weights) + ["precisions"] * ("precision" in spec.roles)
        notes.append(f"Pass the {' times the '.join(factors)} as the rows' weights.")
    if spec.offset:
        notes.append("Pass the offset too." if tool == "glmnet" else "Subtract the offset from y.")
    return PeerSettings(estimator, settings, tuple(notes))


def _penalty(problem: Problem, solution: Solution, tool: str) -> _Penalty:
    """Read the penalty off the resolved priors, so that it does not matter how they were stated."""
    parameters, penalty = problem.parameters, problem.penalty
    coefs, columns = parameters.coefs, parameters.columns
    slopes = np.flatnonzero(parameters.column >= columns.intercept)
    on_coefs = [placed for placed in penalty.proper if placed.index[0] < coefs.stop]
    plain = all(isinstance(placed.density, _L1_AND_L2) for placed in on_coefs)
    if not plain or penalty.centre[coefs].any() or not np.delete(penalty.flat[coefs], slopes).all():
        raise SpecError(
            f"{tool} has only L1 and L2 penalties, centred at zero, with a free intercept. A prior "
            "with no number covers the intercept too, so give it a 'lam'."
        )
    if isinstance(columns, MixedColumns):
        raise SpecError(f"{tool} cannot express a prior on decorrelated columns. Give it a `lam`.")
    extras = parameters.unpack(parameters.values(solution.theta))[1]
    factor = np.prod(
        [np.squeeze(extras.get(name, 1.0)) ** power for name, power in _SCALES.items()]
    )
    l1 = penalty.l1 * factor
    stretched = penalty.gather(lambda placed: placed.stretcher is not None, False)
    l2 = precisions(problem, problem.start) / parameters.unit**2 * np.where(stretched, 1, factor)
    for standardised in (False, True):
        spread = columns.spread[parameters.column[slopes]] if standardised else 1.0
        each = np.c_[l1[slopes] / spread, l2[slopes] / spread**2]
        if np.allclose(each, each[:1], rtol=1e-9, atol=0):
            shared = each[0] if len(each) else (0, 0)
            return _Penalty(float(shared[0]), float(shared[1]), standardised)
    raise SpecError(
        f"The coefficients have different priors, which one setting of {tool} cannot express."
    )


def _total_weight(problem: Problem) -> float:
    """Return what the peer divides the summed loss by."""
    return float(problem.rows.fold(lambda b: np.sum(trials(b.y) * b.y.precision)))


def _sklearn(problem: Problem, own: _Penalty) -> tuple[str, dict[str, Any], list[str]]:
    likelihood: Any = problem.likelihood
    name, alpha = likelihood.name, own.total / _total_weight(problem)
    settings: dict[str, Any]
    if name == "gaussian" and not own.l1:
        estimator, settings = ("Ridge", {"alpha": own.l2}) if own.l2 else ("LinearRegression", {})
    elif name == "gaussian":
        estimator = "ElasticNet" if own.l2 else "Lasso"
        settings = {"alpha": alpha} | ({"l1_ratio": own.ratio} if own.l2 else {})
    elif name in ("bernoulli", "softmax"):
        estimator, settings = "LogisticRegression", _logistic(own)
    elif name in ("poisson", "gamma") and not own.l1:
        estimator, settings = f"{name.capitalize()}Regressor", {"alpha": alpha}
    elif name == "laplace" and not own.l2:  # Our loss is twice the pinball loss.
        estimator = "QuantileRegressor"
        settings = {"quantile": likelihood.quantile, "alpha": alpha / 2}
    else:
        raise SpecError(f"scikit-learn's linear models lack the {name} likelihood with this prior.")
    if likelihood.predictor_shape == (2,) and own.total:
        raise SpecError(
            "scikit-learn fits two classes with one vector: use the 'bernoulli' likelihood."
        )
    notes = []
    if own.standardised:
        notes.append(
            "Divide each column by its standard deviation (divisor n) first, as StandardScaler "
            "does, and divide the coefficients by the same."
        )
    return estimator, settings | {"fit_intercept": problem.parameters.columns.intercept}, notes


def _logistic(own: _Penalty) -> dict[str, Any]:
    """Return the settings. The strength is `alpha` from scikit-learn 1.10, and 1 / `C` before."""
    release = tuple(int(part) for part in version("scikit-learn").split(".")[:2])
    inverse = 1 / own.total if own.total else np.inf
    settings: dict[str, Any] = {"alpha": own.total} if release >= (1, 10) else {"C": inverse}
    if own.l1:
        settings |= {"l1_ratio": own.ratio, "solver": "saga"}
        settings |= {"penalty": "elasticnet"} if release < (1, 8) else {}
    return settings


def _glmnet(problem: Problem, own: _Penalty) -> tuple[str, dict[str, Any], list[str]]:
    likelihood: Any = problem.likelihood
    if likelihood.name not in _GLMNET_FAMILIES:
        raise SpecError(f"glmnet has no {likelihood.name} family.")
    total, intercept = _total_weight(problem), problem.parameters.columns.intercept
    if likelihood.quadratic:  # glmnet scales y to unit variance, and undoes that for L1 only.
        own = replace(own, l2=own.l2 * _response_sd(problem, total, intercept))
    if own.standardised and likelihood.roles.keys() & {"precision", "trials"}:
        raise SpecError("glmnet would standardise with other weights. Scale the columns yourself.")
    settings = {
        "family": _GLMNET_FAMILIES[likelihood.name],
        "alpha": own.ratio,
        "lambda": own.total / total,
        "standardize": own.standardised,
    }
    settings |= (
        {"intercept": intercept} if likelihood.has_intercept else {"cox.ties": likelihood.ties}
    )
    return "glmnet", settings, []


def _response_sd(problem: Problem, total: float, centred: bool) -> float:
    def moment(level: Any, power: int) -> Any:
        return problem.rows.fold(lambda b: b.y.total(b.y.precision * (b.target - level) ** power))

    return float(np.sqrt(moment(moment(0, 1) / total if centred else 0, 2) / total))
