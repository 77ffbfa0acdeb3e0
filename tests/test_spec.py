import pickle
from contextlib import suppress
from dataclasses import FrozenInstanceError, fields

import numpy as np
import pytest
from families import FAMILIES
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin.likelihoods import Likelihood
from bayeslin.priors import Prior

PRIORS = [
    *(name for name in Prior.registry if name != "pymc"),
    {"name": "pymc", "distribution": "Normal", "mu": [0, 1]},
    {"name": "gaussian", "mean": [0, 1], "cov": [[2, 1], [1, 2]]},
    {"name": "uniform", "lower": 0},
    {"name": "gaussian", "scale": np.float32(0.5), "mean": -1, "standardize": True},
    {"name": "laplace", "lam": "cv", "folds": 5, "rule": "1se"},
    {"name": "elastic-net", "l1": 0, "l2": np.int64(2)},
    {"name": "gauss-gamma", "lam": "evidence", "rate": 1e-300},
]
LIKELIHOODS = [
    *FAMILIES.values(),
    {"name": "ordinal", "levels": ["low", "mid", "high"]},
    {"name": "bernoulli", "event": False},
    {"name": "softmax", "reference": np.int64(2)},
]


def assert_round_trips(spec, path):
    spec.to_toml(path)
    for again in (bl.Spec.from_toml(path), bl.Spec.from_dict(spec.to_dict())):
        assert again == spec == pickle.loads(pickle.dumps(spec))
        assert hash(again) == hash(spec)


@pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=str)
def test_every_likelihood_round_trips(likelihood, tmp_path):
    spec = bl.Spec('`é "y"` ~ x', likelihood, weights="w", offset="log(t)", missing="drop")
    assert_round_trips(spec, tmp_path / "model.toml")


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_every_prior_round_trips(prior, tmp_path):
    spec = bl.Spec(prior=prior, prior_on={"g[T.a b]": prior}, intercept=False)
    assert_round_trips(spec, tmp_path / "model.toml")


def test_a_name_a_dict_and_an_object_are_one_thing():
    forms = "student", {"name": "student", "nu": 4}, bl.likelihoods.Student()
    assert len({bl.Spec(likelihood=form) for form in forms}) == 1


def test_a_misspelt_setting_is_answered_with_the_right_one():
    with pytest.raises(bl.SpecError, match="Did you mean 'prior'"):
        bl.Spec("y ~ x", priro="laplace")
    with pytest.raises(bl.SpecError, match="Unknown keyword '1'"):
        bl.Spec.from_dict({1: "laplace"})


def test_a_spec_is_frozen():
    spec = bl.Spec("y ~ x", prior_on={"x": "laplace"})
    with pytest.raises(FrozenInstanceError):
        spec.formula = "y ~ z"
    with pytest.raises(TypeError):
        spec.prior_on["x"] = "uniform"


WORDS = ["cv", "evidence", "learn", "estimate", "drop", "probit", "balanced", "self", "cls", ""]
SCALARS = (
    st.none()
    | st.booleans()
    | st.floats()
    | st.sampled_from([0, 1, 3, -1, 10**400, *WORDS])
    | st.dates()
)
VALUES = SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=1), max_size=3) | st.just({"a": 1})


def choices(kind):
    def of(name):
        keys = st.sampled_from([*(field.name for field in fields(kind.registry[name])), "cls"])
        return st.dictionaries(keys, VALUES, max_size=2).map(lambda given: given | {"name": name})

    return st.sampled_from(sorted(kind.registry)).flatmap(of)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(
    st.fixed_dictionaries({"likelihood": choices(Likelihood)})
    | st.fixed_dictionaries({"prior": choices(Prior)})
    | st.fixed_dictionaries({"prior_on": st.dictionaries(SCALARS, choices(Prior), max_size=1)})
    | st.dictionaries(
        st.sampled_from([1, "self", *(f.name for f in fields(bl.Spec))]), VALUES, max_size=2
    )
    | VALUES
)
def test_any_value_gives_a_spec_or_a_spec_error(plain):
    with suppress(bl.SpecError):
        spec = bl.Spec.from_dict(plain)
        assert {spec} == {bl.Spec.from_dict(spec.to_dict())}
        assert "[prior]" in spec.to_toml()


@pytest.mark.parametrize(
    "content", [b"\xff\xfe", b"formula = ", b"a = " + b"[" * 5000, b"prior = 3"]
)
def test_a_bad_file_is_a_spec_error(content, tmp_path):
    (tmp_path / "model.toml").write_bytes(content)
    with pytest.raises(bl.SpecError):
        bl.Spec.from_toml(tmp_path / "model.toml")
