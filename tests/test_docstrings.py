"""The examples in the docstrings run, and print what they show."""

import doctest
import pkgutil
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
