"""What point fits and posteriors have in common."""

from os import PathLike

from bayeslin.data.submodels import label
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.results.groups import GroupEffects
from bayeslin.results.methods.explaining import Explaining
from bayeslin.results.methods.plotting import Plotting
from bayeslin.results.storage import archive, saving
from bayeslin.results.submodels import SubmodelFit


class Fit(Plotting, Explaining):
    """An estimate of a model's parameters, with all that follows from one."""

    @property
    def groups(self) -> dict[str, GroupEffects]:
        """Each grouping factor's standard deviations, correlations and effects, by its name."""
        layout, estimate = self._info.layout, self._vector
        factors = (name for name in layout.groups if name not in layout.smooths)
        return {
            name: GroupEffects(
                name, layout, estimate, self._table, self._labels, self._estimator, self._problem
            )
            for name in factors
        }

    @property
    def submodels(self) -> dict[str, SubmodelFit]:
        """The coefficients of each extra that has a formula, by the extra's name."""
        info, found = self._info, {}
        for submodel in info.likelihood.submodels if isinstance(info, LinearInfo) else ():
            prefix = label(submodel.modelled.name, "")
            groups = {
                name.removeprefix(prefix): effects
                for name, effects in self.groups.items()
                if name.startswith(prefix)
            }
            found[submodel.modelled.name] = SubmodelFit(
                groups, submodel, info.layout, self._vector, self._table, self._labels
            )
        return found

    def save(self, path: str | PathLike[str], data: bool = False) -> None:
        """Write the fit to one netCDF file, which `bl.load` reads and ArviZ opens.

        Parameters
        ----------
        path
            The file. An existing one is replaced only once the new one is whole.
        data
            Whether to keep the encoded training rows too, for checks that need them, and an R
            factor that would give back a row.

        Examples
        --------
        >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
        >>> fit.save("fit.nc")
        >>> bl.load("fit.nc").coef.equals(fit.coef)
        True
        """
        saving.save(self, path, data)

    def _packed(self, data: bool) -> archive.Packed:
        """Return the record and the arrays that a file holds of this kind of fit."""
        raise NotImplementedError
