"""Wraps a family as the parameters that users give it ask: a link, truncation, censoring."""

from collections.abc import Mapping
from typing import Any

from bayeslin.errors import SpecError, listing
from bayeslin.likelihoods.base import CENSORING, TRUNCATION, Likelihood
from bayeslin.likelihoods.distribution import Distribution
from bayeslin.likelihoods.wrappers.censoring import Censored
from bayeslin.likelihoods.wrappers.mean_links import Relinked
from bayeslin.likelihoods.wrappers.truncation import Truncated


def modified(family: Likelihood, settings: Mapping[str, Any]) -> Likelihood:
    """Return the family inside the wrappers that these settings call for."""
    truncation, censoring = (
        {name: settings[name] for name in names if name in settings}
        for names in (TRUNCATION, CENSORING)
    )
    if not isinstance(family, Distribution) or family.piecewise_linear:
        able = (
            name
            for name, kind in family.registry.items()
            if issubclass(kind, Distribution) and not kind.piecewise_linear
        )
        raise SpecError(
            f"The {family.name} likelihood takes no {listing(settings)}. Use one that has a smooth "
            f"distribution function: {listing(sorted(able), most=24)}."
        )
    if (truncation or censoring) and "entry" in family.roles:
        raise SpecError("Beside other limits, give the times of entry as 'truncate_below'.")
    if truncation and "event" in family.roles:
        raise SpecError(
            "Beside 'event', give the lower limit as 'entry'. Or leave out 'event', and give the "
            "times of censoring as 'censor_above'."
        )
    if "link" in settings and settings["link"] != family.links[0]:
        family = Relinked(family, settings["link"])
    if truncation:
        family = Truncated(family, **truncation)
    return Censored(family, **censoring) if censoring else family
