"""Bridges to PyMC and ArviZ. Every difference between their versions is kept in here."""

import warnings

from bayeslin._utils.home import provide_compile_folder

# ArviZ 0.23 announces its successor on import, which bayeslin supports already.
warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing a major refactor", FutureWarning)
provide_compile_folder()  # PyTensor reads its flags when it is first imported.
