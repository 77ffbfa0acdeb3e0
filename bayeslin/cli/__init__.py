"""The `bayeslin` command."""

from bayeslin.cli.command import main

__all__ = ["main"]
