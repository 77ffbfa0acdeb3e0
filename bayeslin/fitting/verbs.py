"""The verbs that every kind of model has, and `compare`, which calls them all."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import numpy as np

from bayeslin._utils.arguments import check_count, generator
from bayeslin._utils.report import Report, Shown
from bayeslin.errors import BayeslinError, ConvergenceError, DataError, NoEstimateError, SpecError
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results.comparison import Comparison
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.refits import Retune
from bayeslin.samplers.base import Request

Result = TypeVar("Result")
Seed = int | np.random.Generator | None


class Estimable(Shown):
    """A model bound to data. A subclass supplies the model info and each verb but `compare`."""

    _info: ModelInfo

    def mle(self) -> PointFit:
        """Return the maximum likelihood estimate."""
        raise NotImplementedError

    def map(self, engine: str = "auto") -> PointFit:
        """Return the maximum a posteriori estimate."""
        raise NotImplementedError

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Seed = None, engine: str = "auto"
    ) -> Posterior:
        """Return the posterior."""
        raise NotImplementedError

    def describe(self) -> Report:
        """Return the model in words."""
        raise NotImplementedError

    def _report(self) -> Report:
        return self.describe()

    def compare(
        self,
        *,
        find_map: bool | Literal["plain"] = True,
        draws: int = 1000,
        chains: int = 4,
        seed: Seed = None,
    ) -> Comparison:
        """Return the MLE, the MAP, find_MAP's and the posterior, in one table and one plot.

        An estimate that does not exist, or that the model does not offer, leaves its column empty,
        and a note says why. A mistake in the request or the data is raised.

        Parameters
        ----------
        find_map
            True runs `pm.find_MAP` on a whitened model with tight tolerances, where it is right.
            "plain" runs it with its own defaults in the data's units, where it often is not.
            False skips it, and with it the seconds that PyMC takes to compile.
        draws
            The draws to keep in each chain.
        chains
            The number of chains.
        seed
            One seed gives one result.

        Returns
        -------
        Comparison
            The table, and each fit as an attribute.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> compared = model.compare(find_map=False, seed=1)
        >>> list(compared.fits)
        ['MLE', 'MAP', 'posterior']
        """
        self._request(draws, chains, seed)
        plain = isinstance(find_map, str) and find_map == "plain"
        if not (plain or isinstance(find_map, bool | np.bool_)):
            raise SpecError(f"'find_map' must be True or False, or 'plain', not {find_map!r}.")
        self._check_spec()
        reasons, causes = {}, {}

        def attempt(name: str, estimate: Callable[[], Result]) -> Result | None:
            try:
                return estimate()
            except DataError:
                raise
            except BayeslinError as error:
                reasons[name] = str(error)
                if isinstance(error, NoEstimateError):
                    causes[name] = error.cause
                return None

        mle, mode = attempt("MLE", self.mle), attempt("MAP", self.map)
        find = self._plain_find_map if plain else partial(self.map, engine="pymc")
        found = attempt("find_MAP", find) if find_map and mode else None
        posterior = attempt("posterior", lambda: self.sample(draws, chains, seed))
        fits = mle, mode, found, posterior
        return Comparison(self._info, *fits, reasons, self._retune, _no_mle=causes.get("MLE", ""))

    def _plain_find_map(self) -> PointFit:
        """Return where `pm.find_MAP` stops with its own defaults."""
        raise SpecError("find_map='plain' is for a bl.Model. Use find_map=True.")

    @property
    def _retune(self) -> Retune | None:
        """Chooses lam again on some of the rows, for a model that can tune one."""
        return None

    def _check_spec(self) -> None:
        """Raise any mistake in the spec that shows only once an estimate is asked for."""

    def _request(self, draws: int, chains: int, seed: Seed) -> Request:
        """Check a request for draws, and seed it."""
        return Request(check_count("draws", draws), check_count("chains", chains), generator(seed))


def checked(
    posterior: Posterior, remedy: str = "Use stronger priors or fewer columns"
) -> Posterior:
    """Return a posterior whose draws passed their checks, or raise with it attached."""
    if posterior._draws.fault:
        raise ConvergenceError(
            f"The '{posterior.engine}' engine's draws failed their checks: "
            f"{posterior._draws.fault}. {remedy}. The draws are in "
            "this error's `posterior`.",
            posterior,
        )
    return posterior
