"""Every likelihood with every prior works or is refused with the reason, as docs/support.md says.

To rewrite that page's tables: python tests/test_support.py
"""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from families import NEED_PROPER_PRIORS, model_of, simulate

import bayeslin as bl
from bayeslin._utils.threads import computing
from bayeslin.likelihoods import Likelihood
from bayeslin.priors import Prior
from bayeslin.samplers.target.density import Target

PAGE = Path(__file__).parents[1] / "docs" / "support.md"
MARK = "<!-- generated -->\n"
LIKELIHOODS = sorted(Likelihood.registry)
# The pymc prior means nothing without a distribution, and lkj is for no coefficient.
PRIORS = sorted(Prior.registry.keys() - {"pymc", "lkj"}, key=lambda name: (name != "uniform", name))


def check_point(fit):
    assert np.isfinite([*fit._vector, fit.objective]).all()
    assert fit.optimality < 1e-5


def check_mode(model):
    """No point near the mode is lower, so the solver minimised what the prior declares."""
    fit = model.map()
    check_point(fit)
    problem, theta = fit._problem, fit._solution.theta
    near = theta + np.random.default_rng(0).normal(0, 1e-3, (50, len(theta))) * (theta != 0)
    with computing():
        assert problem.objective(theta) == pytest.approx(fit.objective)
        assert problem.objective(near).min() >= fit.objective - 1e-8


def check_posterior(model):
    """Go as far as sample() does before its long runs: every refusal comes before them."""
    problem = model._stages.for_posterior.problem
    if problem.penalty.selected.any():
        assert np.isfinite(model.sample(50, seed=0)._vector).all()
        return
    with computing():
        target = Target(problem)
        points = target.first_guess.at(np.random.default_rng(0).normal(0, 0.3, (8, len(target))))
        for computed in (target.log_density, target.gradient, target.report):
            assert np.isfinite(computed(points)).all()


@cache
def refusals(likelihood, prior):
    """Return the reason for each verb that is refused."""
    try:
        model = model_of(likelihood, simulate(likelihood, 80)[0], prior=prior)
    except bl.SpecError as error:
        return dict.fromkeys(["map", "sample"], str(error))
    check_point(model.mle())
    reasons = {}
    for verb, check in {"map": check_mode, "sample": check_posterior}.items():
        try:
            check(model)
        except (bl.SpecError, bl.NoEstimateError) as error:
            reasons[verb] = str(error)
    return reasons


def tables():
    notes = {}

    def cell(likelihood, prior):
        refused = refusals(likelihood, prior)
        works = [verb for verb in ("map", "sample") if verb not in refused]
        numbers = {notes.setdefault(reason, len(notes) + 1) for reason in refused.values()}
        text = "✓" if not refused else f"`{works[0]}` only" if works else "no"
        return text + "".join(f" ({number})" for number in sorted(numbers))

    rows = [["Likelihood", *(f"`{prior}`" for prior in PRIORS)], ["---"] * (len(PRIORS) + 1)]
    rows += [[f"`{name}`", *(cell(name, prior) for prior in PRIORS)] for name in LIKELIHOODS]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(["", *lines, "", *(f"{at}. {reason}" for reason, at in notes.items()), ""])


def fresh_page():
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + tables()


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_each_pair_works_or_says_why_and_what_to_do(likelihood):
    for prior in PRIORS:
        for reason in refusals(likelihood, prior).values():
            assert re.search(r"(?i)\b(use|give)\b|'uniform'", reason)
    for prior in ("gaussian", "laplace"):
        assert not refusals(likelihood, prior)
    assert [*refusals(likelihood, "uniform")] == ["sample"] * (likelihood in NEED_PROPER_PRIORS)


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == fresh_page(), "Run: python tests/test_support.py"


if __name__ == "__main__":
    PAGE.write_text(fresh_page(), encoding="utf-8")
