"""PyTensor's floatX may be float32, and the checks against PyMC still run in float64."""

import numpy as np
import pytensor
import pytest

import bayeslin as bl

PLANT = bl.datasets.load("stackloss").assign(high=lambda plant: plant["stack_loss"] > 15)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        (bl.Model, "stack_loss ~ air_flow"),
        (bl.NaiveBayes, "high ~ acid_conc + I(air_flow > 58)"),
        (bl.LDA, "high ~ acid_conc + air_flow"),
    ],
)
def test_find_map_is_exact_and_the_users_graph_keeps_their_precision(kind, formula):
    model = kind(formula, PLANT)
    with pytensor.config.change_flags(floatX="float32", mode="FAST_COMPILE"):
        found, graph = model.map(engine="pymc"), model.to_pymc()
        assert np.isfinite(graph.compile_logp()(graph.initial_point()))
        assert {variable.dtype for variable in graph.value_vars} == {"float32"}
    np.testing.assert_allclose(found.coef, model.map().coef, rtol=1e-6)
