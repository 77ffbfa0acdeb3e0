"""Fits on a real cluster: two worker processes on this machine."""

import os

import dask.dataframe as dd
import families
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayeslin as bl


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def _on_the_cluster(client):
    with client.as_current():
        yield


def stored(data, folder):
    dd.from_pandas(data, npartitions=4).to_parquet(folder, compute_kwargs={"scheduler": "sync"})
    return dd.read_parquet(folder)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("gaussian", "gauss-gamma"),
        ("bernoulli", {"name": "laplace", "lam": 30}),
        ("softmax", "gaussian"),
        ("weibull", {"name": "elastic-net", "l1": 5, "l2": 2}),
    ],
    ids=str,
)
def test_point_estimates_equal_those_in_memory(family, prior, tmp_path):
    data = families.simulate(family, rows=1000)[0]
    ours, theirs = (
        families.model_of(family, d, prior=prior) for d in (stored(data, tmp_path), data)
    )
    assert_allclose(ours.mle().coef, theirs.mle().coef, rtol=1e-8, atol=1e-8)
    assert_allclose(ours.map().coef, theirs.map().coef, rtol=1e-8, atol=1e-8)


def test_the_posterior_of_a_persisted_frame_agrees_within_monte_carlo_error(tmp_path):
    data = families.simulate("bernoulli", rows=1000)[0]
    ours = families.model_of("bernoulli", stored(data, tmp_path).persist()).sample(seed=1)
    theirs = families.model_of("bernoulli", data).sample(seed=2, engine="hmc")
    assert "unbiased estimates" in ours.diagnostics
    # Four standard errors: at 1,000 effective draws, means differ by 0.045 sd and sds by 3%.
    assert np.all(np.abs(ours.coef - theirs.coef) < 0.18 * theirs.sd)
    assert_allclose(ours.sd, theirs.sd, rtol=0.12)


def test_an_error_in_a_worker_arrives_as_itself(tmp_path):
    data = families.simulate("poisson")[0]
    data.loc[190, "y"] = -1
    with pytest.raises(bl.DataError, match="counts.*190.*partition 3"):
        families.model_of("poisson", stored(data, tmp_path))


def test_ending_a_worker_in_mid_fit_changes_nothing(client, tmp_path):
    fuse, test_process = tmp_path / "fuse", os.getpid()

    def read(part):
        """End the first worker process that finds the fuse, in the middle of its task."""
        if len(part) and part.index[0] >= 500 and os.getpid() != test_process:
            try:
                fuse.unlink()
            except FileNotFoundError:
                return part
            os._exit(1)
        return part

    data = stored(families.simulate("bernoulli", rows=1000)[0], tmp_path / "data")
    model = families.model_of("bernoulli", data.map_partitions(read, meta=data._meta))
    undisturbed, before = model.mle(), set(client.run(os.getpid).values())
    fuse.touch()
    disturbed = model.replace(prior="uniform").mle()
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert np.array_equal(disturbed.coef, undisturbed.coef)
    assert np.array_equal(disturbed.se, undisturbed.se)
