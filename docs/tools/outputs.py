"""Make the stored outputs again: those of the notebooks, and the README's table and figure."""

import io
import os
import re
from contextlib import redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def run_notebook(path: Path) -> None:
    """Run a notebook, and store it with its outputs."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute()
    nbformat.write(notebook, path)


def run_readme(path: Path) -> None:
    """Run the example, and store what it prints and draws."""
    before, code, between, _, after = re.split(
        r"(?s)(?<=```python\n)(.*?)(```\n\n```text\n)(.*?)(?=```)", path.read_text("utf-8")
    )
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    *shown, _solver_details = printed.getvalue().split("\n\n")
    path.write_text(before + code + between + "\n\n".join(shown) + "\n...\n" + after, "utf-8")
    plt.savefig(ROOT / "docs/images/comparison.png", dpi=110)


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # A kernel then draws into the notebook.
    os.environ["TQDM_DISABLE"] = "1"
    run_readme(ROOT / "README.md")
    for each in sorted(ROOT.glob("notebooks/*.ipynb")):
        run_notebook(each)
