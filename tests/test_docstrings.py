"""The examples in the docstrings run, and print what they show."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayeslin as bl

MODULES = [
    import_module(found.name)
    for found in pkgutil.walk_packages(bl.__path__, "bayeslin.")
    if not found.name.endswith("__main__")
]
EXAMPLES = [
    test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples
]


@pytest.mark.parametrize("test", EXAMPLES, ids=lambda test: test.name)
def test_the_example_runs(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test.globs = {"bl": bl, "np": np, "pd": pd}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert not runner.run(test).failed
    plt.close("all")


CLASSES = [getattr(bl, name) for name in bl.__all__ if inspect.isclass(getattr(bl, name))]
PUBLIC = {
    function.__qualname__: function
    for owner in [bl, bl.datasets, *(each for each in CLASSES if not issubclass(each, Exception))]
    for name, function in inspect.getmembers(owner, inspect.isroutine)
    if not name.startswith("_")
    and function.__module__.startswith("bayeslin")
    and (owner is not bl.datasets or function.__module__ == owner.__name__)
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_function_names_its_parameters_and_shows_an_example(name):
    text = inspect.getdoc(PUBLIC[name])
    documented = re.findall(r"\w+", text.partition("Parameters\n---")[2])
    parameters = inspect.signature(PUBLIC[name]).parameters.keys() - {"self"}
    assert parameters <= set(documented)
    assert ">>>" in text
