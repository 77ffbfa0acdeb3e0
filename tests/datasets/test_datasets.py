import numpy as np
import pytest
from statsmodels import datasets as originals

from bayeslin import datasets
from bayeslin.errors import DataError


@pytest.mark.parametrize("name", datasets.names())
def test_a_data_set_is_complete_and_described(name):
    frame = datasets.load(name)
    _title, *columns, source, terms = datasets.describe(name).splitlines()
    assert frame.notna().all(axis=None)
    assert [line.split()[0] for line in columns] == list(frame.columns)
    assert source.startswith("Source: ")
    assert "Public domain" in terms
    assert "public domain" in getattr(originals, name).COPYRIGHT.lower()


@pytest.mark.parametrize("name", ["longley", "stackloss", "statecrime", "strikes"])
def test_numbers_equal_the_originals(name):
    original = getattr(originals, name).load_pandas().data
    np.testing.assert_array_equal(datasets.load(name).select_dtypes("number"), original)


def test_labels_stand_for_the_original_codes():
    frame, original = datasets.load("anes96"), originals.anes96.load_pandas().data
    assert frame["party"].cat.ordered
    np.testing.assert_array_equal(frame["party"].cat.codes, original["PID"])
    np.testing.assert_array_equal(frame["vote"] == "Dole", original["vote"])


def test_an_unknown_name_gets_the_nearest_one():
    with pytest.raises(DataError, match="Did you mean 'stackloss'"):
        datasets.load("stack_loss")
