"""What results ask of a model whose info holds its whole posterior in closed form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.samplers.base import Request


class Marginals(NamedTuple):
    """One parameter's curves, as frozen SciPy distributions.

    Attributes
    ----------
    prior
        Its marginal prior, or None if that is improper.
    likelihood
        Its profile likelihood scaled to an area of 1, or None if that area is infinite.
    posterior
        Its marginal posterior.
    """

    prior: Any
    likelihood: Any
    posterior: Any


@dataclass(frozen=True, eq=False)
class ConjugateInfo(ModelInfo):
    """A model that needs no `Problem`, since sufficient statistics stand for its rows."""

    def posterior_after(self, new: Any, roles: Mapping[str, Any], request: Request) -> Any:
        """Return the `Posterior` of the rows that it holds and some new ones."""
        raise NotImplementedError

    def marginals(self, entry: int) -> Marginals:
        """Return the curves of one entry of the reported vector."""
        raise NotImplementedError
