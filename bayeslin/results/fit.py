"""What point fits and posteriors have in common."""

from os import PathLike

from bayeslin.results.groups import GroupEffects
from bayeslin.results.methods.explaining import Explaining
from bayeslin.results.methods.plotting import Plotting
from bayeslin.results.storage import archive, saving


class Fit(Plotting, Explaining):
    """An estimate of a model's parameters, with all that follows from one."""

    @property
    def groups(self) -> dict[str, GroupEffects]:
        """Each grouping factor's standard deviations, correlations and effects, by its name."""
        layout, estimate = self._info.layout, self._vector
        factors = (name for name in layout.groups if name not in layout.smooths)
        return {
            name: GroupEffects(name, layout, estimate, self._table, self._problem)
            for name in factors
        }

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
