"""A model's way into PyMC, and the way back for PyMC's draws."""

from typing import Any

from bayeslin.fitting.declaration import Declaration
from bayeslin.fitting.verbs import checked
from bayeslin.results.posterior import Posterior


class PyMCVerbs(Declaration):
    """The methods of `Model` that load PyMC, each when it is first called."""

    def to_pymc(self) -> Any:
        """Return an ordinary `pm.Model` of this model, to read, extend and sample.

        Returns
        -------
        pymc.Model
            The same density. Its data ``X`` is in the data's units, and its free variables are
            those of a posterior's `idata`: ``coef``, each extra, and each group term's.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> bl.Model("stack_loss ~ air_flow", plant).to_pymc().free_RVs
        [coef, sigma]
        """
        from bayeslin.bridges.pymc_model import Compiled

        stage = self._stages.for_posterior
        copies = not stage.info.spec._sampling
        return Compiled(stage.problem, stage.info.response, copies=copies).model

    def pymc_data(self, new: Any, **roles: Any) -> dict[str, Any]:
        """Return the arguments of `pm.set_data` that put new rows into `to_pymc`'s model.

        Parameters
        ----------
        new
            The rows, which are encoded as the fitted ones were. Unless every one of them has a
            valid response, zeros stand in for it, which serve for predictions only.
        **roles
            As for `Fit.predict`.

        Returns
        -------
        dict
            ``new_data``, and ``coords`` with the position in `new` of each usable row.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> model.pymc_data({"air_flow": [60]})["new_data"]["X"].tolist()
        [[1.0, 60.0]]
        """
        from bayeslin.fitting.pymc_exchange import new_data

        return new_data(self._stages.for_posterior, new, roles)

    def posterior_from(self, idata: Any) -> Posterior:
        """Return draws that PyMC made from `to_pymc`'s model as a checked `Posterior`.

        Parameters
        ----------
        idata
            What `pm.sample` or nutpie returned. Variables that were added to the model are left
            out, so predictions know nothing of them.

        Returns
        -------
        Posterior
            The draws, checked and, where `sample` would widen them, widened.

        Raises
        ------
        ConvergenceError
            If the chains fail the checks that our own must pass. The draws are attached.

        Examples
        --------
        >>> plant = bl.datasets.load("stackloss")
        >>> model = bl.Model("stack_loss ~ air_flow", plant)
        >>> idata = model.sample(seed=1).idata  # Or pm.sample(model=model.to_pymc()).
        >>> float(model.posterior_from(idata).coef["air_flow"].round(1))
        1.0
        """
        from bayeslin.fitting.pymc_exchange import checked_draws

        stage = self._stages.for_posterior
        posterior = self._posterior(stage, checked_draws(stage, idata))
        return checked(posterior, "Run more or longer chains, or raise target_accept")
