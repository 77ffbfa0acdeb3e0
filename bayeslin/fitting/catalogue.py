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


def _name(likelihood: str, prior: str) -> str:
    """Name a row's model, in which a prior that has a `lam` is given one."""
    stated = prior if prior == "uniform" else {"name": prior, "lam": 1}
    return description.title(Spec(likelihood=likelihood, prior=stated))


def table() -> Report:
    """Return the course's six common linear regressions.

    Returns
    -------
    Report
        Each one's name, likelihood, prior, usual answer and objective in w.

    Examples
    --------
    >>> bl.table().to_frame().loc["Lasso", ["likelihood", "prior"]].to_list()
    ['gaussian', 'laplace']
    """
    rows = [
        (_name(likelihood, prior), likelihood, prior, *rest) for likelihood, prior, *rest in _ROWS
    ]
    frame = pd.DataFrame(rows, columns=["name", "likelihood", "prior", "usual answer", "objective"])
    note = (
        "Each row is bl.Model(formula, data, likelihood=..., prior=...), with mle, map and sample."
    )
    return Report("Common linear regressions", frame.set_index("name"), (note,))
