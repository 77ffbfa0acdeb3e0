"""Lets PyTensor compile for a user who has no home folder, as in many containers."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def provide_compile_folder() -> None:
    """Give PyTensor a temporary folder if it has nowhere else. Call this before importing it."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises for an unknown user.)
    configured = "compiledir" in flags or "PYTENSORRC" in os.environ
    if configured or os.access(home / ".pytensorrc", os.R_OK):
        return
    if not (os.access(home, os.W_OK) or os.access(home / ".pytensor", os.W_OK)):
        folder = tempfile.mkdtemp(prefix="pytensor-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={folder}".lstrip(",")
