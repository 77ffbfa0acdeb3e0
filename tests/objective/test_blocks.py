"""Named blocks of a vector."""

import numpy as np

import bayeslin as bl
from bayeslin.objective.blocks import ParameterBlock, ParameterBlocks, end_to_end

BLOCKS = ParameterBlocks(
    (ParameterBlock("coef", 2), ParameterBlock("none", 0), ParameterBlock("sigma", 1, "positive"))
)


def test_parts_lie_end_to_end():
    assert end_to_end([2, 0, 3], 1) == [slice(1, 3), slice(3, 3), slice(3, 6)]


def test_blocks_find_their_entries():
    parts = BLOCKS.split(np.arange(6).reshape(2, 3))
    assert parts["coef"].tolist() == [[0, 1], [3, 4]]
    assert parts["sigma"].tolist() == [[2], [5]]
    assert BLOCKS.having("positive").tolist() == [False, False, True]
    assert BLOCKS.after_first().spans["sigma"] == slice(0, 1)


def test_theta_and_the_reported_vector_have_the_same_blocks():
    likelihood = {"name": "student", "nu": "estimate"}
    fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss"), likelihood=likelihood)
    problem = fit.map()._problem
    assert problem.parameters.blocks == problem.layout.blocks
    assert [block.link for block in problem.parameters.blocks] == ["identity", "log", "log"]
