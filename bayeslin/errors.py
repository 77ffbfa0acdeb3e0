"""The errors that bayeslin raises. Each message names the cause, the place and the way out."""

import inspect
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps
from typing import Any


class BayeslinError(ValueError):
    """Base class of every error that bayeslin raises on purpose."""


class SpecError(BayeslinError):
    """The model, or a request to it, is misspelt or makes no sense."""


class DataError(BayeslinError):
    """The data cannot be used as the model asks."""


class NoEstimateError(BayeslinError):
    """The estimate does not exist or is not unique, or the posterior is improper."""


class ConvergenceError(BayeslinError):
    """A solver or sampler stopped short of an answer that it could certify.

    Attributes
    ----------
    posterior : Posterior or None
        The draws that failed their checks, when a sampler raised the error.
    """

    def __init__(self, message: str, posterior: Any = None) -> None:
        super().__init__(message)
        self.posterior = posterior


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [repr(item) if type(item) in (int, float, bool) else f"'{item}'" for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, choices: Iterable[object]) -> str:
    """Word the message for a name that is not among the choices, with the nearest right one."""
    known = {str(choice).casefold(): choice for choice in choices}
    nearest = get_close_matches(str(name).casefold(), known, n=1, cutoff=0.5)
    hint = f" Did you mean '{known[nearest[0]]}'?" if nearest else ""
    offer = f" The choices are {listing(known.values(), most=24)}." if known else ""
    return f"Unknown {kind} '{name}'.{hint}{offer}"


class KeywordChecked:
    """A base whose subclasses' public methods answer a misspelt keyword with the right one."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in list(vars(cls).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _checking_keywords(method))


def _checking_keywords(method: Callable[..., Any]) -> Callable[..., Any]:
    arguments = inspect.getfullargspec(method)
    known = arguments.args[1:] + arguments.kwonlyargs

    @wraps(method)
    def checked(*given: Any, **named: Any) -> Any:
        for name in named:  # A method with **keywords judges all but the near misses itself.
            if name not in known and (
                not arguments.varkw or get_close_matches(name, known, n=1, cutoff=0.75)
            ):
                raise SpecError(unknown("keyword", name, known))
        return method(*given, **named)

    return checked
