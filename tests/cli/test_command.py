import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayeslin as bl
from bayeslin import datasets
from bayeslin.cli import command as cli
from bayeslin.cli import options, printing

FORMULA = "stack_loss ~ air_flow + water_temp"
STACKLOSS = ["dataset:stackloss", FORMULA]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*argv):
        assert cli.main(argv) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def plant():
    return datasets.load("stackloss")


@pytest.fixture
def least_squares(plant):
    X = np.column_stack([np.ones(len(plant)), plant[["air_flow", "water_temp"]]])
    return np.linalg.lstsq(X, plant["stack_loss"])[0]


def test_table(run):
    assert run("table") == f"{bl.table()}\n"


def test_datasets(run):
    assert run("datasets", "engel") == datasets.describe("engel") + "\n"


def test_compare_prints_the_model_and_writes_the_table(run, plant):
    options = ["--prior", "gauss-gamma", "--no-find-map", "--seed", "1", "--output", "out.csv"]
    printed = run("compare", *STACKLOSS, *options)
    model = bl.Model(FORMULA, plant, prior="gauss-gamma")
    comparison = model.compare(find_map=False, seed=1)
    assert printed == f"{model}\n\n{comparison}\n"
    written = pd.read_csv("out.csv", index_col=0)
    expected = comparison.to_frame().select_dtypes("number")
    np.testing.assert_allclose(written[expected.columns], expected)


def test_mle_of_a_file_with_decimal_commas(run, plant, least_squares):
    plant.astype(float).to_csv("plant.csv", sep=";", decimal=",", index=False)
    run("mle", "plant.csv", FORMULA, "--save", "fit.nc")
    np.testing.assert_allclose(bl.load("fit.nc").coef, least_squares)


def test_mle_of_a_folder_of_parquet_files(run, plant, least_squares, tmp_path):
    (tmp_path / "parts").mkdir()
    plant[:10].to_parquet("parts/0.parquet")
    plant[10:].to_parquet("parts/1.parquet")
    run("mle", "parts", FORMULA, "--output", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv", index_col=0).iloc[:3, 0], least_squares)


def test_inline_tables_and_a_spec_file_declare_the_same_model(run, plant):
    prior = {"name": "laplace", "lam": 2}
    model = bl.Model(FORMULA, plant, likelihood="student", prior=prior)
    model.spec.to_toml("model.toml")
    typed = run("map", *STACKLOSS, "--likelihood", "student", "--prior", '{name="laplace", lam=2}')
    assert typed == f"{model}\n\n{model.map()}\n"
    assert run("map", "dataset:stackloss", "--spec", "model.toml") == typed


def test_sample_takes_its_size(run):
    options = ["--prior", "gauss-gamma", "--draws", "600", "--chains", "3", "--save", "fit.nc"]
    run("sample", *STACKLOSS, *options)
    assert bl.load("fit.nc").idata.posterior["coef"].shape == (3, 600, 3)


def test_exported_text_is_no_spreadsheet_formula(tmp_path):
    table = pd.DataFrame({"@a": [-1.5, 2.0], "note": ["+x", "fine"]}, index=["=1+1", "-b"])
    printing.export(table, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == [",'@a,note", "'=1+1,-1.5,'+x", "'-b,2.0,fine"]


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["absent.csv", "y ~ x"], "absent.csv"),
        (["dataset:stack_loss", "y ~ x"], "Did you mean 'stackloss'"),
        (["dataset:stackloss"], "Give a formula"),
        (["dataset:stackloss", "stack_loss ~ airflow"], "air_flow"),
        ([*STACKLOSS, "--prior", "laplac"], "laplace"),
        ([*STACKLOSS, "--spec", "model.toml"], "leave out formula"),
        ([*STACKLOSS, "--output", "absent/out.csv"], "does not exist"),
        (["data.csv", "y ~ x", "--output", "./data.csv"], "overwrite"),
    ],
)
def test_an_error_is_one_message(capsys, argv, cause):
    assert cli.main(["mle", *argv]) == 1
    printed, error = capsys.readouterr()
    assert not printed
    assert error.startswith("bayeslin: error: ")
    assert cause in error


def test_a_wrong_option_is_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["mle", *STACKLOSS, "--prior", "{name: laplace}"])
    (line,) = capsys.readouterr().err.splitlines()
    assert "TOML inline table" in line


def test_the_formula_may_follow_an_option():
    args = options.parse(["mle", "data.csv", "--prior", "laplace", "y ~ x"])
    assert (args.file, args.formula) == ("data.csv", "y ~ x")


def test_ctrl_c_is_quiet(capsys, monkeypatch):
    def interrupt(name):
        raise KeyboardInterrupt

    monkeypatch.setattr(datasets, "describe", interrupt)
    assert cli.main(["datasets"]) == 130
    assert capsys.readouterr() == ("", "")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bayeslin", "datasets"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
