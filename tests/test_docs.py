"""The manual's examples run, each page from top to bottom, and the README's output is true."""

import re
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(?:python|py)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}  # Not "__main__", under which a page starts a cluster.
    for number, block in enumerate(PAGES[page], 1):
        exec(compile(block, f"{page}, block {number}", "exec"), namespace)
    plt.close("all")


def words_and_numbers(line):
    words = NUMBER.sub("#", line).replace("-", " ").split()
    return words, [float(each.replace(",", "")) for each in NUMBER.findall(line)]


def test_the_readme_shows_what_its_example_prints(capsys):
    """If this fails, `make outputs` stores the table and the figure again."""
    mpl.use("agg")
    exec(PAGES["README.md"][0], {})
    plt.close("all")
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    heading, table, findings = re.search(r"(?s)```text\n(.*?)\n\.\.\.\n```", text)[1].split("\n\n")
    printed = capsys.readouterr().out.split("\n\n")
    assert heading == printed[0]

    # Draws differ between processors, so the posterior's columns agree to Monte Carlo error.
    for lines in zip(table.splitlines(), printed[1].splitlines(), strict=True):
        (words, shown), (true_words, true) = map(words_and_numbers, lines)
        assert words == true_words
        if true:
            assert shown[:3] == pytest.approx(true[:3], rel=1e-3)
            assert shown[3:5] == pytest.approx(true[3:5], abs=0.15 * true[4])
            assert shown[5:7] == pytest.approx(true[5:7], abs=0.5 * true[4])
    (words, shown), (true_words, true) = map(words_and_numbers, (findings, printed[2]))
    assert words == true_words
    assert shown == pytest.approx(true, abs=0.11)  # One is rounded up to tenths.
