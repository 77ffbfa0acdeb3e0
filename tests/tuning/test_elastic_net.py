"""The elastic net's path at its ends."""

from families import model_of
from numpy.testing import assert_allclose


def test_an_elastic_net_without_l1_has_ridges_path():
    net = model_of("poisson", prior={"name": "elastic-net", "l1": 0, "l2": 1})
    assert_allclose(net.path([1, 30]).coef, model_of("poisson").path([1, 30]).coef)
