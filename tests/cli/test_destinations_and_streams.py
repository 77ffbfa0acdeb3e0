"""Where the command writes, and in what encoding."""

import io
import os
import sys
from pathlib import Path

import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.cli import main

FIT = ["mle", "plant.csv", "stack_loss ~ air_flow"]


@pytest.fixture(autouse=True)
def plant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant = bl.datasets.load("stackloss")
    plant.to_csv("plant.csv", index=False)
    return plant


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--output", "fit", "--save", "fit"], "both name"),
        (["--output", "fit", "--save", "folder/../FIT"], "both name"),
        (["--output", "linked.csv"], "overwrite the input"),
        (["--save", "folder/../plant.csv"], "overwrite the input"),
        (["--output", "folder"], "names the folder"),
    ],
)
def test_a_clash_of_files_is_refused_before_anything_is_written(options, words, capsys):
    Path("folder").mkdir()
    os.link("plant.csv", "linked.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert main([*FIT, *options]) == 1
    assert words in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_nothing_is_written_into_a_folder_of_data(plant, capsys):
    Path("parts").mkdir()
    plant.to_parquet("parts/0.parquet")
    assert main(["mle", "parts", FIT[2], "--output", "parts/0.parquet"]) == 1
    assert "folder of data" in capsys.readouterr().err
    assert pd.read_parquet("parts/0.parquet").equals(plant)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_any_text_is_printed_in_the_streams_encoding(encoding, plant, monkeypatch):
    plant.rename(columns={"air_flow": "Ж"}).to_csv("plant.csv", index=False)
    pipe = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", pipe)
    assert main(["table"]) == 0
    assert "\\u" not in pipe.buffer.getvalue().decode(encoding)
    assert main(["map", "plant.csv", "stack_loss ~ Ж", "--output", "table.csv"]) == 0
    assert "\\u0416" in pipe.buffer.getvalue().decode(encoding)
    assert "Ж" in pd.read_csv("table.csv", index_col=0).index


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_the_kind_of_weights_reaches_the_model(kind, plant):
    assert main([*FIT, "--weights", "water_temp", "--weight-type", kind, "--save", "fit.nc"]) == 0
    expected = bl.Model(FIT[2], plant, weights="water_temp", weight_type=kind).mle()
    assert bl.load("fit.nc").se.tolist() == pytest.approx(expected.se.tolist())
