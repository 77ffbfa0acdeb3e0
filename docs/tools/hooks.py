"""Hand each page that has examples to mkdocs-jupyter, which runs it as a notebook."""

import html
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import Files
from mkdocs.structure.pages import Page

# With this header, jupytext reads a Markdown file as a notebook with a cell for each python block.
_HEADER = """---
jupyter:
  kernelspec: {name: python3, display_name: Python 3, language: python}
---
"""
# It would run blocks of other languages too, such as sh, unless they are fenced with tildes.
_OTHER_BLOCK = re.compile(r"^```(?!python$)(\w+\n.*?)^```$", re.DOTALL | re.MULTILINE)
_SCRATCH = TemporaryDirectory()

os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
os.environ["TQDM_DISABLE"] = "1"


@event_priority(100)
def on_files(files: Files, config: MkDocsConfig) -> None:
    """Copy each such page to a folder of its own, where its examples may write files."""
    for file in files.documentation_pages():
        if "```python\n" in (text := file.content_string):
            copy = Path(_SCRATCH.name, file.name, file.src_uri)
            copy.parent.mkdir(exist_ok=True)
            copy.write_text(_HEADER + _OTHER_BLOCK.sub(r"~~~\1~~~", text), encoding="utf-8")
            file.abs_src_path = str(copy)


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Undo the escaping of `page.md.j2`, and point links at the site's copy of the notebooks."""
    if config.plugins["mkdocs-jupyter"].should_include(page.file):
        markdown = html.unescape(markdown.partition("<style>")[0])  # The plugin appends Jupyter's.
    return markdown.replace("](../notebooks/", "](notebooks/")
