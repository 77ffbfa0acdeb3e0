"""The notebooks run in this interpreter, and are stored with clean outputs."""

import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def test_all_are_found():
    assert len(NOTEBOOKS) == 10


@each_notebook
def test_it_runs(path, tmp_path):
    manager = AsyncKernelManager(kernel_name="python3")
    manager.kernel_spec.argv[0] = sys.executable  # The user's own "python3" may be another one.
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, manager, timeout=300).execute(cwd=tmp_path, cleanup_kc=True)
    assert not list(tmp_path.iterdir())


@each_notebook
def test_it_is_stored_as_one_clean_run(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not any(cell.metadata for cell in cells)
    for cell in cells:
        assert cell.outputs
        assert not any(o.output_type == "error" or o.get("name") == "stderr" for o in cell.outputs)
