"""``python -m tests.benchmarks [AREA ...] [--only TEXT] [--write]``.

An area is a module of this folder whose ``cases()`` yields (work, measure) pairs, where
``measure(work)`` returns a `Row`. With ``--write``, each area's table replaces the one between its
markers in docs/speed.md. The rows in `HEADLINES` go to the page's first table instead.
"""

import argparse
import re
import sys
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import HEADER

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "speed.md"
AREAS = sorted(path.stem for path in HERE.glob("[a-z]*.py") if "\ndef cases(" in path.read_text())
# The dozen figures that a user would choose by, under names that need no context.
HEADLINES = {
    ("posteriors", "gaussian, 1,000 × 10"): "Posterior of a linear model, 1,000 × 10",
    ("posteriors", "bernoulli, 1,000 × 10"): "Posterior of a logistic model, 1,000 × 10",
    ("posteriors", "bernoulli, 100,000 × 50"): "Posterior of a logistic model, 100,000 × 50",
    (
        "multilevel_posteriors",
        "`sleepstudy`, Gaussian slopes",
    ): "Posterior with slopes by group: `sleepstudy`",
    (
        "multilevel_posteriors",
        "`toenail`, logistic",
    ): "Posterior of a logistic model with groups: `toenail`",
    (
        "multilevel_posteriors",
        "`InstEval`, crossed Gaussian",
    ): "Posterior with crossed groups, 73,000 rows: `InstEval`",
    ("points", "least squares, 1,000,000 × 50"): "Least squares, 1,000,000 × 50",
    ("points", "logistic, 1,000,000 × 50"): "Logistic MLE, 1,000,000 × 50",
    ("multilevel", "`InstEval`, crossed"): "MLE with crossed groups: `InstEval`",
    (
        "multilevel",
        "500,000 rows, 20,000 groups, slopes",
    ): "MLE with slopes by group, 500,000 rows in 20,000 groups",
    ("smooths", "REML, 4 smooths, 100,000 rows"): "REML with four smooths, 100,000 rows",
    (
        "paths",
        "10-fold lasso path, 100,000 × 50",
    ): "Lasso path with 10-fold cross-validation, 100,000 × 50",
}


def main():
    parser = argparse.ArgumentParser(description="Time bayeslin beside its peers.")
    parser.add_argument("areas", nargs="*", help=f"any of {', '.join(AREAS)}; by default all")
    parser.add_argument("--only", default="", help="run the work whose name holds this text")
    parser.add_argument("--write", action="store_true", help="rewrite those rows of docs/speed.md")
    args = parser.parse_args()
    sys.path.insert(0, str(HERE.parent))
    warnings.simplefilter("ignore")
    for area in args.areas or AREAS:
        print(f"\n{area}\n\n{HEADER}")
        cases = dict(import_module(f"tests.benchmarks.{area}").cases())
        for work, measure in cases.items():
            if args.only in work:
                row = measure(work)
                print(row.markdown(), flush=True)
                if args.write:
                    _record(area, cases, work, row)


def _record(area, works, work, row):
    """Put one row into its table, keeping the others."""
    if label := HEADLINES.get((area, work)):
        area, works, row = "headlines", HEADLINES.values(), replace(row, work=label)
    opening, closing = f"<!-- {area} -->\n", f"\n<!-- /{area} -->"
    before, table, after = re.split(f"{opening}|{closing}", PAGE.read_text(encoding="utf-8"))
    rows = {line.split(" | ")[0][2:]: line for line in [*table.splitlines(), row.markdown()]}
    table = "\n".join(["", HEADER, *(rows[work] for work in works if work in rows), ""])
    PAGE.write_text(before + opening + table + closing + after, encoding="utf-8")


main()
