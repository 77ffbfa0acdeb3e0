"""The shapes of the losses and of the links, from the functions that the fits themselves use."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin._utils.arrays import Array
from bayeslin._utils.threads import computing
from bayeslin.data.design.rows import Observed
from bayeslin.errors import SpecError
from bayeslin.likelihoods import Bernoulli, Likelihood
from bayeslin.likelihoods.classes import TwoClasses
from bayeslin.likelihoods.wrapper import Wrapper
from bayeslin.plots import objectives

_GRID = np.arange(-400, 401) / 100  # It holds 0 and 1, where losses have their kinks.
_HIGHEST_LOSS = 5.0  # Above this the squared error would flatten the others.
_LOSSES = ("gaussian", "laplace", "huber", {"name": "student", "nu": 1})
_LINKS = ("logit", "probit", "cloglog", "cauchit")


def plot_losses(likelihoods: Any = _LOSSES, ax: Any = None) -> Any:
    """Draw one row's loss under each of several likelihoods.

    A regression's loss is drawn against the residual, less its value at 0, with a scale of 1 unless
    one is given. A classifier's is that of a row with y = +1, against the predictor, beside the
    0-1 loss.

    Parameters
    ----------
    likelihoods
        A list, each as for `Model`: all for a real response, or all for two classes.
    ax
        The Matplotlib axes to draw on. By default new ones.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> ax = bl.plot_losses(["gaussian", "laplace", {"name": "student", "nu": 1}])
    >>> ax = bl.plot_losses(["bernoulli", "hinge"])
    """
    families = [Likelihood.parse(each) for each in _listed("likelihoods", likelihoods)]
    with computing():
        if all(isinstance(family, TwoClasses) for family in families):
            losses = {_name(family): _loss(family, _GRID, 1) for family in families}
            losses["0-1 loss"] = 1.0 * (_GRID <= 0)
            x, y = "Predictor wᵀx of a row with y = +1", "Loss"
        elif all(map(_is_of_residual, families)):
            losses = {_name(family): _loss(family, -_GRID, 0.0) for family in families}
            losses = {name: loss - loss[len(_GRID) // 2] for name, loss in losses.items()}
            x, y = "Residual y - wᵀx", "Loss, less its value at 0"
        else:
            raise SpecError(
                "plot_losses() draws losses of a residual, such as 'gaussian' and 'huber', or of "
                "two classes, such as 'bernoulli' and 'hinge'. Give one kind, with no columns "
                "or limits."
            )
    table = pd.DataFrame(losses, pd.Index(_GRID, name=x))
    return objectives.shapes(table, y, "The loss of one row", _HIGHEST_LOSS, ax)


def plot_links(links: Any = _LINKS, ax: Any = None) -> Any:
    """Draw the probability that each of several links gives to the event.

    Parameters
    ----------
    links
        A list of the "bernoulli" likelihood's links, or of such likelihoods.
    ax
        The Matplotlib axes to draw on. By default new ones.

    Returns
    -------
    Axes
        The axes drawn on.

    Examples
    --------
    >>> ax = bl.plot_links(["logit", "probit", {"name": "bernoulli", "link": "gosset", "nu": 2}])
    """
    chances = {}
    for link in _listed("links", links):
        family = Bernoulli(link) if isinstance(link, str) else Likelihood.parse(link)
        if not isinstance(family, Bernoulli):
            raise SpecError(f"plot_links() takes links, or 'bernoulli' likelihoods, not {link!r}.")
        low, high = family.predictor_range
        with computing():
            chance = np.where(
                (low <= _GRID) & (high >= _GRID), family.cdf.probability(_GRID), np.nan
            )
        chances[family.link + (f", nu {family.nu:g}" if family.nu else "")] = chance
    table = pd.DataFrame(chances, pd.Index(_GRID, name="Predictor wᵀx"))
    return objectives.shapes(table, "P(y = +1)", "From the predictor to a probability", 1, ax)


def _listed(name: str, given: Any) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise SpecError(f"'{name}' is empty, so there is nothing to draw.")
    return listed


def _is_of_residual(family: Likelihood) -> bool:
    """Tell whether a row's loss depends on nothing but y - eta and the extras."""
    return family.location and not family.roles and not isinstance(family, Wrapper)


def _name(family: Likelihood) -> str:
    """Name a likelihood with the parameters that were given."""
    given = family.to_dict() | {name: f"{at:g}" for name, at in family.fixed.items()}
    return ", ".join([given.pop("name"), *(f"{key} {value}" for key, value in given.items())])


def _loss(family: Likelihood, eta: Array, response: float) -> Array:
    """Return the loss of one response at each predictor."""
    if family.submodels or any(not extra.is_scale for extra in family.extras):
        raise SpecError(f"Give each parameter of the {family.name} likelihood a number to draw it.")
    extras = family.fixed | {extra.name: 1.0 for extra in family.extras}
    rows = pd.Series(np.full(len(eta), response))
    if isinstance(family, TwoClasses):
        family = replace(family, levels=(0, 1), event=None)
    return -family.log_density(eta, Observed(family.observe(rows, {})), extras)
