"""The course's table of linear regressions."""

import pandas as pd

from bayeslin._utils.report import Report
from bayeslin.fitting import description
from bayeslin.spec import Spec

_ROWS = (
    ("gaussian", "uniform", "point", "½·‖y - Xw‖²"),
    ("student", "uniform", "point", "Σ log(1 + (y - Xw)²/(nu·sigma²))"),
    ("laplace", "uniform", "point", "‖y - Xw‖₁"),
    ("gaussian", "gaussian", "point", "½·‖y - Xw‖²/sigma² + (lam/2)·‖w‖²"),
    ("gaussian", "laplace", "point", "½·‖y - Xw‖²/sigma² + lam·‖w‖₁"),
    ("gaussian", "gauss-gamma", "Gauss-Gamma", "tau·(½·‖y - Xw‖² + (lam/2)·‖w‖²)"),
)


def table() -> Report:
    """Return the six common linear regressions: likelihood, prior, name and objective in w."""
    rows = [
        (description.title(Spec(likelihood=likelihood, prior=prior)), likelihood, prior, *rest)
        for likelihood, prior, *rest in _ROWS
    ]
    frame = pd.DataFrame(rows, columns=["name", "likelihood", "prior", "usual answer", "objective"])
    note = (
        "Each row is bl.Model(formula, data, likelihood=..., prior=...), with mle, map and sample."
    )
    return Report("Common linear regressions", frame.set_index("name"), (note,))
