"""The errors that bayeslin raises. Each message names the cause, the place and the way out."""

import inspect
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps
from typing import Any

# How alike two names must be, on difflib's scale from 0 to 1, for one to be suggested for the
# other, and for a keyword that a method might accept to be taken as a misspelling.
_WORTH_SUGGESTING, _SURELY_MISSPELT = 0.5, 0.75


class BayeslinError(ValueError):
    """Base class of every error that bayeslin raises on purpose.

    Examples
    --------
    >>> issubclass(bl.DataError, bl.BayeslinError)
    True
    """


class SpecError(BayeslinError):
    """The model, or a request to it, is misspelt or makes no sense.

    Examples
    --------
    >>> bl.Spec("y ~ x", likelihood="poison")
    Traceback (most recent call last):
    bayeslin.errors.SpecError: Unknown likelihood 'poison'. Did you mean 'poisson'? ...
    """


class DataError(BayeslinError):
    """The data cannot be used as the model asks.

    Examples
    --------
    >>> bl.Model("y ~ 1", {"y": [1, 2, -3]}, likelihood="poisson")
    Traceback (most recent call last):
    bayeslin.errors.DataError: Column 'y' must hold counts ...
    """


class NoEstimateError(BayeslinError):
    """The estimate does not exist or is not unique, or the posterior is improper.

    Parameters
    ----------
    cause
        Why there is no estimate. It is kept as the attribute `cause`.
    remedy
        Advice to use a prior, which a comparison leaves out if its model has taken it.

    Examples
    --------
    >>> bl.Model("y ~ x", {"x": [1, 2, 3], "y": [0, 0, 1]}, likelihood="bernoulli").mle()
    Traceback (most recent call last):
    bayeslin.errors.NoEstimateError: ...
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".rstrip())
        self.cause = cause


class ConvergenceError(BayeslinError):
    """A solver or sampler stopped short of an answer that it could certify.

    Parameters
    ----------
    message
        What failed, and the way out.
    posterior
        The draws that failed their checks, if a sampler raised the error. They are kept as the
        attribute `posterior`.

    Examples
    --------
    >>> model = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss"))
    >>> try:
    ...     posterior = model.sample(seed=1)
    ... except bl.ConvergenceError as error:
    ...     print(error.posterior.diagnostics)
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
    nearest = get_close_matches(str(name).casefold(), known, n=1, cutoff=_WORTH_SUGGESTING)
    # A table's label, such as "g: b", is spelt out in the shortest name that has all its words.
    if len(words := set(re.findall(r"\w+", str(name).casefold()))) > 1:
        holding = [each for each in known if words <= set(re.findall(r"\w+", each))]
        nearest = sorted(holding, key=len) or nearest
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
                not arguments.varkw or get_close_matches(name, known, n=1, cutoff=_SURELY_MISSPELT)
            ):
                raise SpecError(unknown("keyword", name, known))
        return method(*given, **named)

    return checked
