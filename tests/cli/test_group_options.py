"""The command's options for group terms."""

import pandas as pd
import pytest

import bayeslin as bl
from bayeslin.cli import main

FORMULA = "log(invest) ~ log(value) + (1 | firm)"


def test_reml_and_the_effects_file(tmp_path, capsys):
    path = tmp_path / "effects.csv"
    assert main(["mle", "dataset:grunfeld", FORMULA, "--reml", "--effects", str(path)]) == 0
    printed = capsys.readouterr().out
    assert "REML" in printed
    assert "multilevel" in printed
    effects = bl.Model(FORMULA, bl.datasets.load("grunfeld")).mle(reml=True).groups["firm"].effects
    table = pd.read_csv(path)
    assert table.columns[:3].tolist() == ["factor", "term", "level"]
    assert table["level"].tolist() == effects.index.tolist()
    assert table.iloc[:, 3].tolist() == pytest.approx(effects["Intercept"].tolist())


def test_effects_need_a_group_term(tmp_path, capsys):
    assert (
        main(["mle", "dataset:grunfeld", "invest ~ value", "--effects", str(tmp_path / "e")]) == 1
    )
    assert "group term" in capsys.readouterr().err
