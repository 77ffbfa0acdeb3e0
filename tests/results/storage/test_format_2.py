"""Files of format 2 give the answers that they gave when it was fixed.

Running this module writes the files and the answers. They are the format's record, so never write
them again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import bayeslin as bl

FOLDER = Path(__file__).parent / "saved" / "format-2"
NEW = {"x": [-1.0, 0.5], "z": [2.0, 7.0], "g": ["p", "u"]}
MODELS = {
    "groups": ("y ~ x + (x | g)", {}),
    "logistic-groups": ("hit ~ x + (1 | g)", {"likelihood": "bernoulli"}),
    "smooth": ("y ~ x + s(z, k=5)", {}),
    "modelled-sigma": ("y ~ x", {"likelihood": {"name": "gaussian", "sigma": "~ z"}}),
    "hurdle": ("k ~ x", {"likelihood": "hurdle-poisson"}),
    "tobit": ("k ~ x", {"likelihood": {"name": "gaussian", "censor_below": 0}}),
    "bounded": ("y ~ x + z", {"prior_on": {"z": {"name": "gaussian", "scale": 1, "lower": 0}}}),
    "sampling-weights": ("y ~ x + z", {"weights": "share"}),
}
FILES = [f"{name}-{kind}" for name in MODELS for kind in ("map", "posterior")]


def answers(file):
    fit = bl.load(FOLDER / f"{file}.nc")
    tables = (fit.to_frame(), fit.predict(NEW).filter(regex="^mean"))
    return [float(f"{at:.10g}") for table in tables for at in np.ravel(table.to_numpy(float))]


@pytest.mark.parametrize("file", FILES)
def test_a_file_gives_its_recorded_answers(file):
    recorded = json.loads((FOLDER / "answers.json").read_text())[file]
    assert answers(file) == pytest.approx(recorded, rel=1e-6, abs=1e-9, nan_ok=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, z, level = rng.normal(size=90), rng.uniform(1, 9, 90), np.arange(90) % 6
    y = x + np.sin(z) + level / 3 + rng.normal(size=90)
    rows = {"x": x, "z": z, "g": np.array(list("pqrstu"))[level], "y": y, "hit": 1 * (y > 1)}
    rows |= {"k": rng.poisson(np.exp(0.5 + 0.4 * x)), "share": rng.uniform(0.2, 3, 90)}
    FOLDER.mkdir()
    for name, (formula, settings) in MODELS.items():
        model = bl.Model(formula, rows, **settings)
        model.map().save(FOLDER / f"{name}-map.nc")
        model.sample(draws=200, chains=2, seed=1).save(FOLDER / f"{name}-posterior.nc")
    (FOLDER / "answers.json").write_text(json.dumps({file: answers(file) for file in FILES}) + "\n")
