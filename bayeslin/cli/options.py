"""The command's verbs and options."""

import argparse
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from bayeslin.cli.printing import tell
from bayeslin.spec import WEIGHT_TYPES

_VERBS = {
    "compare": "show the MLE, the MAP, find_MAP and the posterior side by side",
    "mle": "find the maximum-likelihood estimate",
    "map": "find the posterior's mode",
    "sample": "draw from the posterior",
}
# The options that are passed on, under the same names, to `Model`, the reader and the verb.
MODEL_OPTIONS = ("likelihood", "prior", "weights", "weight_type", "offset", "missing")
FILE_OPTIONS = ("sep", "decimal", "header_row", "last_row", "sheet", "na", "encoding")
FIT_OPTIONS = ("draws", "chains", "seed", "find_map", "reml", "integration")


class _OneLineParser(argparse.ArgumentParser):
    """A parser whose errors are one line, like all the others."""

    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}. See '{self.prog} --help'.")
        self.exit(2)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Return the command as `verb`, and only those options that the user typed."""
    parser = _OneLineParser(prog="bayeslin", description="Fit a Bayesian linear model to a file.")
    commands = parser.add_subparsers(dest="verb", metavar="COMMAND", required=True)
    for verb, purpose in _VERBS.items():
        command = commands.add_parser(verb, help=purpose, argument_default=argparse.SUPPRESS)
        _add_model_options(command)
        _add_result_options(command, verb)
        _add_file_options(command)
    commands.add_parser("table", help="list the classic likelihood and prior pairs")
    shipped = commands.add_parser("datasets", help="describe the data sets that come with bayeslin")
    shipped.add_argument("names", nargs="*", metavar="NAME")
    return parser.parse_args(argv)


def _add_model_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file", help="a CSV, TSV, Excel or Parquet file, a folder of Parquet files, or dataset:NAME"
    )
    # With nargs="?", older Pythons refuse a formula that follows an option.
    command.add_argument("formula", help='such as "y ~ x"; not with --spec').required = False
    add = command.add_argument_group("the model").add_argument
    add("--likelihood", type=_family, help="""a name, or a table: '{name="student", nu=3}'""")
    add("--prior", type=_family, help="""a name, or a table: '{name="laplace", lam=2}'""")
    add("--weights", metavar="COLUMN", help="the rows' weights, or 'balanced'")
    add("--weight-type", choices=WEIGHT_TYPES, help="by default, whole numbers are frequencies")
    add("--offset", metavar="EXPRESSION", help="added to the predictor, such as 'log(exposure)'")
    add("--missing", choices=["raise", "drop"], help="what to do with incomplete rows")
    add("--spec", type=Path, metavar="TOML", help="a file that declares the whole model")


def _add_result_options(command: argparse.ArgumentParser, verb: str) -> None:
    add = command.add_argument_group("the result").add_argument
    if verb in ("compare", "sample"):
        add("--draws", type=int, metavar="N", help="draws in each chain")
        add("--chains", type=int, metavar="N", help="number of chains")
        add("--seed", type=int, metavar="N", help="makes the draws repeatable")
    if verb == "mle":
        add("--reml", action="store_true", help="under group terms, estimate the sds by REML")
        add("--integration", choices=["auto", "laplace"], help="of the groups' effects")
    if verb == "compare":
        add("--no-find-map", dest="find_map", action="store_false", help="skip PyMC's optimiser")
    else:
        add("--save", type=Path, metavar="NC", help="write the fit, for bayeslin.load")
        add("--effects", type=Path, metavar="CSV", help="write the effects of each group's levels")
    add("--output", type=Path, metavar="CSV", help="write the table of estimates")


def _add_file_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the file").add_argument
    add("--sep", type=lambda sep: sep.replace(r"\t", "\t"), help=r"the separator; \t for a tab")
    add("--decimal", metavar="MARK", help="the decimal mark: '.' or ','")
    add("--header-row", type=int, metavar="N", help="the row of column names, counted from 1")
    add("--last-row", type=int, metavar="N", help="the last row of data")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--na", action="append", metavar="TEXT", help="marks a missing value; may be repeated")
    add("--encoding", metavar="NAME", help="of a text file that is not UTF-8")


def _family(text: str) -> str | dict[str, Any]:
    """Read a likelihood or a prior: a name, or a TOML inline table."""
    if not text.lstrip().startswith("{"):
        return text
    try:
        return tomllib.loads(f"family = {text}")["family"]
    except tomllib.TOMLDecodeError as error:
        raise argparse.ArgumentTypeError(
            f"""{text} is not a TOML inline table, such as '{{name="student", nu=3}}'"""
        ) from error
