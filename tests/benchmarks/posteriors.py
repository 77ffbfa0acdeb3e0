"""Effective draws a second: the smallest bulk ESS by ArviZ, over the time from frame to draws.

Every call makes 4 x 1,000 draws, and a peer's includes its compiling. A peer is slow, so it is
timed once, after one tiny model has loaded its libraries. On the largest data NumPyro makes a
quarter of the draws, and is charged a quarter of its compiling.
"""

import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import families
import numpy as np

from bayeslin.likelihoods import Likelihood
from tests.benchmarks.harness import Row, timed
from tests.benchmarks.posterior_peers import BAMBI_FAMILIES, by_bambi, by_numpyro, features

PEERS = {"Bambi + nutpie": by_bambi, "NumPyro": by_numpyro}
FIFTY_TIMES = ("gaussian", "bernoulli", "binomial", "poisson")
ALSO_LARGER = ("gamma", "negative-binomial", "ordinal", "student")
MANY_ROWS = 100_000
HORSESHOE = {"name": "horseshoe", "expected_nonzero": 5}
FIRST_CALLS = {
    "bayeslin": "import bayeslin as bl; bl.Model('y ~ .', data.filter(regex='^[xy]'), "
    "likelihood='bernoulli').sample(seed=1)",
    **{
        name: f"import posterior_peers; posterior_peers.{peer.__name__}('bernoulli', '', data)"
        for name, peer in PEERS.items()
    },
}


def simulated(family, rows, columns):
    return families.simulate(family, rows, columns)[0]


def separated():
    return simulated("bernoulli", 100, 10).assign(y=lambda data: 1 * (data.x0 > 0))


def sparse_signal():
    data = simulated("gaussian", 100, 200)
    noise = np.random.default_rng(1).normal(size=len(data))
    return data.assign(y=data[features(data)[:5]] @ [3, -2, 2, 1.5, -1] + noise)


def smallest_ess(draws):
    import arviz

    return min(float(arviz.ess(np.array(one, float))) for one in np.moveaxis(draws, -1, 0))


@cache
def warm(peer):
    peer("bernoulli", "gaussian", simulated("bernoulli", 30, 2), draws=10)


def peer_rate(peer, family, prior, data):
    warm(peer)
    seconds, draws = timed_once(peer, family, prior, data)
    return smallest_ess(draws) / seconds


def shortened_rate(family, prior, data):
    """Return NumPyro's rate from a quarter of the work, warm-up included, with a chain a core."""
    warm(by_numpyro)
    compiling, _ = timed_once(by_numpyro, family, prior, data.head(500), draws=10, chains=2)
    seconds, draws = timed_once(by_numpyro, family, prior, data, draws=500, chains=2)
    return smallest_ess(draws) / (seconds - 0.75 * min(compiling, seconds))


def timed_once(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def measure(family, prior, make, target, work):
    data = make()
    ours = HORSESHOE if prior == "horseshoe" else prior
    seconds, posterior = timed(
        lambda: families.model_of(family, data, prior=ours).sample(seed=1), budget=0.5
    )
    rate, note = smallest_ess(posterior._draws.reported) / seconds, posterior.engine
    if len(data) >= MANY_ROWS:
        rates = {"NumPyro": shortened_rate(family, prior, data)}
        return Row(
            work, rate, rates, "ESS/s", target, f"{note}; peer scaled from 2 × 500 draws", seconds
        )
    # Bambi's cost grows fastest with the size of the data, where NumPyro is several times quicker.
    with_bambi = family in BAMBI_FAMILIES and prior in ("gaussian", "laplace") and data.size < 1e5
    peers = {name: peer for name, peer in PEERS.items() if with_bambi or peer is not by_bambi}
    rates = {name: peer_rate(peer, family, prior, data) for name, peer in peers.items()}
    return Row(work, rate, rates, "ESS/s", target, note, seconds)


def first_call(work):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        simulated("bernoulli", 1000, 10).to_csv(path, index=False)
        for name, call in FIRST_CALLS.items():
            code = f"import sys, pandas; data = pandas.read_csv(sys.argv[1]); {call}"
            seconds[name], _ = timed_once(
                subprocess.run,
                [sys.executable, "-c", code, path],
                cwd=Path(__file__).parent,
                check=True,
                capture_output=True,
            )
    return Row(work, seconds.pop("bayeslin"), seconds, target=1, note="imports included")


def cases():
    def case(family, rows, columns, prior="gaussian", target=None):
        target = target or (50 if family in FIFTY_TIMES else 10)
        label = family if prior == "gaussian" else f"{family}, {prior} prior"
        make = partial(simulated, family, rows, columns)
        return f"{label}, {rows:,} × {columns}", partial(measure, family, prior, make, target)

    yield from (case(family, 1000, 10) for family in Likelihood.registry)
    yield from (case("gaussian", 1000, 10, prior) for prior in ("laplace", "gauss-gamma"))
    yield from (case(family, 10_000, 20) for family in (*FIFTY_TIMES, *ALSO_LARGER))
    yield from (case(family, MANY_ROWS, 50) for family in FIFTY_TIMES)
    yield case("gaussian", MANY_ROWS, 50, "laplace")
    yield case("bernoulli", 12, 1, target=10)
    yield case("negative-binomial", 12, 1)
    yield "bernoulli, separated, 100 × 10", partial(measure, "bernoulli", "gaussian", separated, 10)
    yield case("bernoulli", 1000, 200, target=10)
    yield (
        "gaussian, horseshoe, 100 × 200",
        partial(measure, "gaussian", "horseshoe", sparse_signal, 10),
    )
    yield "first call in a new process, bernoulli, 1,000 × 10", first_call
