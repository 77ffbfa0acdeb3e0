"""The `bayeslin` command: fit a model to a file and print the result."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

import bayeslin as bl
from bayeslin import datasets
from bayeslin._utils.files import same_file
from bayeslin.cli import printing
from bayeslin.cli.options import FILE_OPTIONS, FIT_OPTIONS, MODEL_OPTIONS, parse
from bayeslin.data.files import readers
from bayeslin.data.formula.terms import parse_formula
from bayeslin.errors import BayeslinError, SpecError

# Shells report death by a signal as 128 plus its number: SIGINT is 2 and SIGPIPE 13.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status.

    Parameters
    ----------
    argv
        The arguments, without the program's name. By default they are the process's own.

    Returns
    -------
    int
        0 on success, and 1 for a fault in the model or the data.

    Examples
    --------
    >>> from bayeslin.cli import main
    >>> main(["datasets", "stackloss"])
    stackloss: ...
    0
    """
    if argv is None:  # The process is ours, so the collector can skip what the imports made.
        gc.freeze()
    printing.allow_any_text()
    try:
        args = parse(argv)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: printing.tell(f"warning: {message}")
            _run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more on its way out, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (BayeslinError, OSError, MemoryError) as error:
        printing.tell(f"error: {str(error) or 'Out of memory.'}")
        return 1
    return 0


def _run(args: argparse.Namespace) -> None:
    if args.verb == "table":
        print(bl.table())
    elif args.verb == "datasets":
        print("\n\n".join(map(datasets.describe, args.names or datasets.names())))
    else:
        _fit(args)


def _fit(args: argparse.Namespace) -> None:
    _check_destinations(args)
    model = _model(args)
    if "effects" in args and not parse_formula(model.spec.formula or "").group_terms:
        raise SpecError("--effects needs a formula with a group term, such as (1 | g).")
    print(model, end="\n\n", flush=True)
    result = getattr(model, args.verb)(**_given(args, FIT_OPTIONS))
    if "output" in args:
        table = result if args.verb == "compare" else result.summary()
        printing.export(table.to_frame(), args.output)
    if "effects" in args:
        tables = {
            name: each.to_frame().rename_axis(["term", "level"])
            for name, each in result.groups.items()
        }
        printing.export(pd.concat(tables, names=["factor"]), args.effects)
    if "save" in args:
        result.save(args.save)
    print(result)


def _check_destinations(args: argparse.Namespace) -> None:
    """Refuse before the fit what would fail after it, or would overwrite another of its files."""
    inputs = [Path(path).expanduser() for path in _given(args, ("file", "spec")).values()]
    outputs = {
        name: path.expanduser()
        for name, path in _given(args, ("output", "save", "effects")).items()
    }
    for option, path in outputs.items():
        if path.is_dir():
            raise SpecError(f"--{option} names the folder '{path}'. Give a file's name.")
        if not path.parent.is_dir():
            raise SpecError(f"The folder '{path.parent}' of --{option} does not exist.")
        if any(same_file(path, source) for source in inputs):
            raise SpecError(f"--{option} would overwrite the input '{path}'. Give another name.")
        if any(same_file(folder, source) for folder in path.resolve().parents for source in inputs):
            raise SpecError(f"--{option} lies in the input's folder of data. Write it elsewhere.")
    for one, other in combinations(outputs, 2):
        if same_file(outputs[one], path := outputs[other]):
            raise SpecError(f"--{one} and --{other} both name '{path}'. Give each its own file.")


def _model(args: argparse.Namespace) -> "bl.Model":
    options = _given(args, ("formula", *MODEL_OPTIONS))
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
        return readers.read(path, **_given(args, FILE_OPTIONS))
    with readers.reading(path, "dask"):
        import dask.dataframe

        # With NumPy's types, whole numbers beside a gap would become floats, and large ones merge.
        return dask.dataframe.read_parquet(path, dtype_backend="numpy_nullable")


def _given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """Pick the options that the user typed, so that the others keep the library's defaults."""
    return {name: getattr(args, name) for name in names if name in args}
