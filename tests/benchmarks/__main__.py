"""``python -m tests.benchmarks [AREA ...] [--only TEXT] [--write]``.

An area is a module of this folder whose ``cases()`` yields (work, measure) pairs, where
``measure(work)`` returns a `Row`. With ``--write``, each area's table replaces the one between its
markers in docs/speed.md.
"""

import argparse
import re
import sys
import warnings
from importlib import import_module
from pathlib import Path

from tests.benchmarks.harness import HEADER

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "speed.md"
AREAS = sorted(path.stem for path in HERE.glob("[a-z]*.py") if "\ndef cases(" in path.read_text())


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
                line = measure(work).markdown()
                print(line, flush=True)
                if args.write:
                    _record(area, list(cases), line)


def _record(area, works, line):
    """Put one row into its area's table, keeping the others."""
    opening, closing = f"<!-- {area} -->\n", f"\n<!-- /{area} -->"
    before, table, after = re.split(f"{opening}|{closing}", PAGE.read_text(encoding="utf-8"))
    rows = {row.split(" | ")[0][2:]: row for row in [*table.splitlines(), line]}
    table = "\n".join(["", HEADER, *(rows[work] for work in works if work in rows), ""])
    PAGE.write_text(before + opening + table + closing + after, encoding="utf-8")


main()
