"""Several fits' estimates side by side, as journals print them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arguments import check_choice, check_level
from bayeslin._utils.cells import NOISE
from bayeslin._utils.report import Report
from bayeslin.data.design.matrix import INTERCEPT
from bayeslin.errors import SpecError, unknown
from bayeslin.postfit.inference import has_sampling_weights
from bayeslin.results.fit import Fit
from bayeslin.results.point_fit import PointFit

_STARS = (0.05, 0.01, 0.001)  # An estimate gets a star for each of these that its p is below.
_MOST_DIGITS = 15
_TOTALS = ("deviance", "events", "rows sampled")  # The summary's measures that are not shares.
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After a row's end, these would be its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}",
    "³": r"\textsuperscript{3}",
    "×": r"$\times$",
    "·": r"$\cdot$",
}
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]|#!$~^@{}]|:(?=//)|(?<=www)\.")


@dataclass(frozen=True, eq=False, repr=False)
class CoefTable(Report):
    """The table that `coef_table` returns. Its frame holds the cells as text.

    Examples
    --------
    >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
    >>> bl.coef_table({"OLS": fit}).to_frame().loc["air_flow", "OLS"]
    '1.020***'
    """

    _estimate_rows: int = field(kw_only=True)

    def to_html(self) -> str:
        """Return the table as HTML.

        Returns
        -------
        str

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> "a &lt; b" in bl.coef_table({"a < b": fit}).to_html()
        True
        """
        return self._repr_html_()

    def to_markdown(self) -> str:
        """Return the table in Markdown, with the notes below it.

        Returns
        -------
        str

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> bl.coef_table({"OLS": fit}).to_markdown().splitlines()[0]
        '|  | OLS |'
        """
        header, *rows = ([_markdown(cell) for cell in row] for row in self._cells())
        rule = [":--", *["--:"] * (len(header) - 1)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        return f"{table}\n\n{_markdown(' '.join(self._notes))}\n"

    def to_latex(self) -> str:
        """Return a ``tabular`` with the notes below it. It needs the booktabs package.

        Returns
        -------
        str

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> "toprule" in bl.coef_table({"OLS": fit}).to_latex()
        True
        """
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in self._cells())
        lines = [
            rf"\begin{{tabular}}{{l{'c' * self.frame.shape[1]}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows[: self._estimate_rows],
            r"\midrule",
            *rows[self._estimate_rows :],
            r"\bottomrule",
            r"\end{tabular}",
            rf"\par{{\footnotesize {_latex(' '.join(self._notes))}}}",
        ]
        return "\n".join(lines) + "\n"

    @property
    def _notes(self) -> list[str]:
        return list(self.notes)

    @property
    def _is_text(self) -> list[bool]:
        return [True, *[False] * self.frame.shape[1]]

    def _cells(self) -> list[list[str]]:
        """Return every row, since a table for a paper is never abridged."""
        rows = [["", *self.frame.columns], *self.frame.itertuples(name=None)]
        rows[1:] = [[self.label(name), *rest] for name, *rest in rows[1:]]
        return [[" ".join(str(cell).split()) for cell in row] for row in rows]


def coef_table(
    fits: Mapping[str, Fit],
    *,
    terms: Any = None,
    below: str = "se",
    ratios: bool = False,
    stars: bool = True,
    digits: int = 3,
    level: float = 0.95,
) -> CoefTable:
    """Set several fits' estimates side by side, above their sizes and their measures of fit.

    Parameters
    ----------
    fits
        Point fits or posteriors, by the names that head their columns.
    terms
        The parameters to show, in order: a list, or a dict that gives each a label. By default all.
    below
        What stands under each estimate: its "se" (a posterior's sd), or its "interval".
    ratios
        Whether to show odds, rate or hazard ratios, which always have intervals.
    stars
        Whether to mark p-values below 0.05, 0.01 and 0.001.
    digits
        The decimal places. A number that they would round to 0 gets two significant digits.
    level
        The intervals' coverage.

    Returns
    -------
    CoefTable
        It prints as a table, and has `to_html()`, `to_markdown()`, `to_latex()` and `to_frame()`.

    Examples
    --------
    >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
    >>> table = bl.coef_table({"OLS": fit, "Robust": fit.robust()}, terms=["air_flow"], digits=2)
    >>> table.to_frame().iloc[1].tolist()
    ['(0.10)', '(0.12)']
    """
    if not (
        isinstance(fits, Mapping) and fits and all(isinstance(at, Fit) for at in fits.values())
    ):
        raise SpecError(
            "coef_table() takes fits by name, such as {'Crude': a.mle(), 'Adjusted': b.mle()}."
        )
    if not (isinstance(digits, Integral) and 0 <= digits <= _MOST_DIGITS):
        raise SpecError(
            f"'digits' must be a whole number from 0 to {_MOST_DIGITS}, not {digits!r}."
        )
    intervals, level = (
        check_choice("below", below, ("se", "interval")) == "interval" or ratios,
        check_level(level),
    )
    tables = [fit.ratios(level).frame if ratios else _table(fit, level) for fit in fits.values()]
    cells = [
        {name: _entry(row, digits, intervals, stars) for name, row in table.iterrows()}
        for table in tables
    ]
    index, rows = [], []
    for name, label in _labels(fits, tables, terms).items():
        index += [str(label), ""]
        rows += zip(*(own.get(name, ("", "")) for own in cells), strict=True)
    footers = [_footer(fit) for fit in fits.values()]
    measures = sorted(
        dict.fromkeys(name for own in footers for name in own),
        key=lambda name: not name.startswith(("Rows", "Levels")),
    )
    below_rule = [tuple(own.get(name, "") for own in footers) for name in measures]
    frame = pd.DataFrame(rows + below_rule, index + measures, list(map(str, fits)))

    notes = [
        f"{100 * level:g}% intervals in brackets."
        if intervals
        else "Standard errors in parentheses."
    ]
    for (name, fit), table in zip(fits.items(), tables, strict=True):
        what = [f"{table.columns[0]}s"] * ratios + ["REML"] * getattr(fit, "_reml", False)
        if not isinstance(fit, PointFit):
            what.append(
                f"posterior {'medians' if ratios else 'means'}{'' if intervals else ' and sds'}"
            )
        elif fit.kind == "MAP":
            what.append("MAP")
        notes.append(f"{name}: {', '.join([fit._info.title, *what])}. {fit._error_note}".strip())
        if isinstance(fit, PointFit) and fit._penalty_note:
            notes[-1] += f" {fit._penalty_note}"
    if stars and any("p" in table for table in tables):
        notes.append(", ".join(f"{'*' * count} p < {p}" for count, p in enumerate(_STARS, 1)) + ".")
    responses = dict.fromkeys(str(fit._info.response or "the preferences") for fit in fits.values())
    heading, label = f"Models of {', '.join(responses)}", partial(_label, _shared(fits))
    return CoefTable(heading, frame, tuple(notes), label=label, _estimate_rows=len(rows))


def _shared(fits: Mapping[str, Fit]) -> dict[str, str]:
    """Return the fits' labels, less those that two fits give to different parameters."""
    labels = {name: at for fit in fits.values() for name, at in fit._labels.changed.items()}
    plain = {name for fit in fits.values() for name in fit._info.layout.labels}
    uses = Counter([*labels.values(), *plain])
    return {name: label for name, label in labels.items() if uses[label] == 1}


def _label(labels: Mapping[str, str], name: object) -> str:
    return labels.get(str(name), str(name))


def _labels(fits: Mapping[str, Fit], tables: list[pd.DataFrame], terms: Any) -> Mapping[str, Any]:
    """Return the label of each parameter to show. By default the coefficients come first."""
    known = list(dict.fromkeys(name for table in tables for name in table.index))
    if terms is None:
        layouts = [fit._info.layout for fit in fits.values()]
        coefs = {name for layout in layouts for name in layout.labels[layout.spans["coef"]]}
        terms = sorted(known, key=lambda name: (name not in coefs, name != INTERCEPT))
    keys = {label: name for name, label in _shared(fits).items()}
    if isinstance(terms, Mapping):
        terms = {keys.get(name, name): label for name, label in terms.items()}
    else:
        names = [keys.get(name, name) for name in (terms if np.ndim(terms) else [terms])]
        terms = dict(zip(names, names, strict=True))
    for name in terms:
        if name not in known:
            raise SpecError(unknown("parameter", name, known))
    return dict(terms)


def _table(fit: Fit, level: float) -> pd.DataFrame:
    """Return a fit's frame, with 0 for each estimate that is only rounding error."""
    table = fit.to_frame(level)
    resolution = fit._resolution[fit._info.layout.shown] if isinstance(fit, PointFit) else 0.0
    noise = np.fmax(resolution, NOISE * table.iloc[:, 1].replace(np.inf, 0))
    table.iloc[:, 0] = table.iloc[:, 0].mask(table.iloc[:, 0].abs() <= noise, 0.0)
    return table


def _entry(row: pd.Series, digits: int, interval: bool, stars: bool) -> tuple[str, str]:
    """Return an estimate's cell, and the one below it."""
    marks = "*" * stars * sum(int(row.get("p", np.nan) < p) for p in _STARS)
    parts = row[["lower", "upper"]] if interval else row.iloc[1:2]
    text = ", ".join(_rounded(part, digits) for part in parts)
    under = "" if parts.isna().any() else f"[{text}]" if interval else f"({text})"
    return _rounded(row.iloc[0], digits) + marks, under


def _rounded(value: float, digits: int) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.2g}" if 0 < abs(value) < 10.0**-digits else f"{value + 0.0:.{digits}f}"


def _footer(fit: Fit) -> dict[str, str]:
    """Return a fit's sizes and measures, by their rows' labels."""
    info, measures = fit._info, fit._summary_measures
    rows = {"Rows": f"{info.rows:,}"}
    rows |= {
        f"Levels of {at.name}": f"{len(at.levels):,}"
        for at in info.encoder.groupings
        if not at.is_basis
    }
    rows |= {f"edf of {name}": f"{smooth.edf:.2f}" for name, smooth in fit.smooths.items()}
    if "events" in measures:
        rows["Events"] = f"{measures['events']:,.0f}"
    places = 2 if "rows sampled" in measures else 3
    rows |= {
        name[0].upper() + name[1:]: f"{at:.{places}f}"
        for name, at in measures.items()
        if name not in _TOTALS
    }
    if (
        isinstance(fit, PointFit)
        and fit.kind == "MLE"
        and np.isfinite(fit.loglik)
        and not has_sampling_weights(info)
    ):
        rows["Restricted log likelihood" if fit._reml else "Log likelihood"] = f"{fit.loglik:.1f}"
        if fit._has_criteria:
            rows["AIC"] = f"{fit.aic:.1f}"
    return rows


def _latex(text: str) -> str:
    return re.sub(
        r"^-(?=\d)|(?<=[ }])-(?=\d)", "$-$", "".join(_LATEX.get(sign, sign) for sign in text)
    )


def _markdown(text: str) -> str:
    plain = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", plain)
