"""The `bayeslin` command: fit a model to a file and print the result."""

import argparse
import gc
import os
import sys
import tomllib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

import bayeslin as bl
from bayeslin import datasets
from bayeslin.data.files import readers
from bayeslin.errors import BayeslinError, SpecError

_VERBS = {
    "compare": "show the MLE, the MAP, find_MAP and the posterior side by side",
    "mle": "find the maximum-likelihood estimate",
    "map": "find the posterior's mode",
    "sample": "draw from the posterior",
}
_MODEL_OPTIONS = ("likelihood", "prior", "weights", "offset", "missing")
_FILE_OPTIONS = ("sep", "decimal", "header_row", "last_row", "sheet", "na", "encoding")
_FIT_OPTIONS = ("draws", "chains", "seed", "find_map")
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Shells report death by a signal as 128 plus its number: SIGINT is 2 and SIGPIPE 13.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if argv is None:  # The process is ours: spare the collector all that the imports made.
        gc.freeze()
    try:
        args = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more on its way out, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (BayeslinError, OSError, MemoryError) as error:
        _tell(f"error: {str(error) or 'Out of memory.'}")
        return 1
    return 0


def _tell(message: str) -> None:
    print(f"bayeslin: {message}", file=sys.stderr)


def _fit(args: argparse.Namespace) -> None:
    _check_destinations(args)
    model = _model(args)
    print(model, end="\n\n", flush=True)
    result = getattr(model, args.verb)(**_given(args, _FIT_OPTIONS))
    if "output" in args:
        table = result if args.verb == "compare" else result.summary()
        _export(table.to_frame(), args.output)
    if "save" in args:
        result.save(args.save)
    print(result)


def _check_destinations(args: argparse.Namespace) -> None:
    """Refuse before the fit what would fail after it, or would overwrite the input."""
    inputs = [Path(path).resolve() for path in _given(args, ("file", "spec")).values()]
    for option, path in _given(args, ("output", "save")).items():
        if path.resolve() in inputs:
            raise SpecError(f"--{option} would overwrite the input '{path}'. Give another name.")
        if not path.parent.is_dir():
            raise SpecError(f"The folder '{path.parent}' of --{option} does not exist.")


def _model(args: argparse.Namespace) -> "bl.Model":
    options = _given(args, ("formula", *_MODEL_OPTIONS))
    if "spec" in args:
        if options:
            raise SpecError(f"--spec declares the whole model: leave out {', '.join(options)}.")
        return bl.Model.from_spec(bl.Spec.from_toml(args.spec), _data(args))
    if "formula" not in args:
        raise SpecError('Give a formula such as "y ~ x" after the file, or --spec model.toml.')
    return bl.Model(data=_data(args), **options)


def _data(args: argparse.Namespace) -> Any:
    if args.file.startswith("dataset:"):
        return datasets.load(args.file.removeprefix("dataset:"))
    path = Path(args.file)
    if not path.is_dir():
        return readers.read(path, **_given(args, _FILE_OPTIONS))
    with readers.reading(path, "dask"):
        import dask.dataframe

        return dask.dataframe.read_parquet(path)


def _given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Pick the options that the user typed, so that the others keep the library's defaults."""
    return {name: getattr(args, name) for name in names if name in args}


def _export(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV in which text stays text, whatever opens it."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    table.map(as_text).rename(index=as_text, columns=as_text).to_csv(path)


def _show_datasets(args: argparse.Namespace) -> None:
    print("\n\n".join(map(datasets.describe, args.names or datasets.names())))


class _Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, like all the others."""

    def error(self, message: str) -> NoReturn:
        _tell(f"error: {message}. See '{self.prog} --help'.")
        self.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayeslin", description="Fit a Bayesian linear model to a file.")
    commands = parser.add_subparsers(dest="verb", metavar="COMMAND", required=True)
    for verb, purpose in _VERBS.items():
        command = commands.add_parser(verb, help=purpose, argument_default=argparse.SUPPRESS)
        command.set_defaults(run=_fit)
        _add_model_options(command)
        _add_result_options(command, verb)
        _add_file_options(command)
    table = commands.add_parser("table", help="list the classic likelihood and prior pairs")
    table.set_defaults(run=lambda _: print(bl.table()))
    shipped = commands.add_parser("datasets", help="describe the data sets that come with bayeslin")
    shipped.add_argument("names", nargs="*", metavar="NAME")
    shipped.set_defaults(run=_show_datasets)
    return parser


def _add_model_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file", help="a CSV, TSV, Excel or Parquet file, a folder of Parquet files, or dataset:NAME"
    )
    # With nargs="?", older Pythons refuse a formula that follows an option.
    command.add_argument("formula", help='such as "y ~ x"; not with --spec').required = False
    add = command.add_argument_group("the model").add_argument
    add("--likelihood", type=_family, help="""a name, or a table: '{name="student", nu=3}'""")
    add("--prior", type=_family, help="""a name, or a table: '{name="laplace", lam=2}'""")
    add("--weights", metavar="COLUMN", help="how many times each row counts, or 'balanced'")
    add("--offset", metavar="EXPRESSION", help="added to the predictor, such as 'log(exposure)'")
    add("--missing", choices=["raise", "drop"], help="what to do with incomplete rows")
    add("--spec", type=Path, metavar="TOML", help="a file that declares the whole model")


def _add_result_options(command: argparse.ArgumentParser, verb: str) -> None:
    add = command.add_argument_group("the result").add_argument
    if verb in ("compare", "sample"):
        add("--draws", type=int, metavar="N", help="draws in each chain")
        add("--chains", type=int, metavar="N", help="number of chains")
        add("--seed", type=int, metavar="N", help="makes the draws repeatable")
    if verb == "compare":
        add("--no-find-map", dest="find_map", action="store_false", help="skip PyMC's optimiser")
    else:
        add("--save", type=Path, metavar="NC", help="write the fit, for bayeslin.load")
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
