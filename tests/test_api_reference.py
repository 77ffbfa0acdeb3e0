"""The API reference lists every likelihood and prior, and gives each parameter's own default."""

import inspect
from pathlib import Path

import pytest

import bayeslin as bl

griffe = pytest.importorskip("griffe", reason="It comes with the docs extra.")
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def package():
    extensions = griffe.load_extensions(str(ROOT / "docs/tools/signatures.py"))
    return griffe.load(
        "bayeslin", search_paths=[ROOT], extensions=extensions, docstring_parser="numpy"
    )


def defaults(documented):
    sections = documented.docstring.parsed if documented.docstring else ()
    tables = (each.value for each in sections if each.kind.value == "parameters")
    return {row.name: row.value for table in tables for row in table if "*" not in row.name}


@pytest.mark.parametrize("owner", [bl.Model, bl.NaiveBayes, bl.PointFit, bl.Posterior])
def test_the_defaults_are_those_of_the_signatures(package, owner):
    shown, true = {}, {}
    for name, method in inspect.getmembers(owner, callable):
        if not name.startswith("_"):
            parameters = inspect.signature(method).parameters
            for key, default in defaults(package[owner.__name__][name]).items():
                shown[name, key] = eval(str(default)) if default else inspect.Parameter.empty
                true[name, key] = parameters[key].default
    assert shown
    assert shown == true


@pytest.mark.parametrize("base", [bl.likelihoods.Likelihood, bl.priors.Prior])
def test_every_choice_is_listed(package, base):
    module = package[base.__module__.split(".")[1]]
    assert {kind.__name__ for kind in base.registry.values()} <= set(module.exports)
