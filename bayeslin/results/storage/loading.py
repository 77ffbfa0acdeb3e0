"""Loads a saved fit, with no pickle and no code run from the file."""

from os import PathLike
from typing import Any

from bayeslin.errors import BayeslinError, DataError
from bayeslin.likelihoods import custom
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.results.point_fit import PointFit
from bayeslin.results.posterior import Posterior
from bayeslin.results.storage import archive, point_fits, posteriors, training_rows
from bayeslin.results.storage.migrations import migrate
from bayeslin.tuning import Tuning


def load(path: str | PathLike[str], *, likelihood: Any = None) -> PointFit | Posterior:
    """Return the fit that ``fit.save(path)`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path
        The file.
    likelihood
        The `bl.likelihoods.Custom` that the model was fitted with, since a file holds no code.

    Returns
    -------
    PointFit or Posterior
        A fit that prints, plots and predicts as the saved one did.

    Raises
    ------
    DataError
        If the file is missing, damaged, not bayeslin's, or from a newer version.
    SpecError
        If its formula or its spec is not one that bayeslin allows.

    Examples
    --------
    >>> bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle().save("fit.nc")
    >>> bl.load("fit.nc").coef.round(2).to_dict()
    {'Intercept': -44.13, 'air_flow': 1.02}
    """
    try:
        record, arrays = archive.read(path)
        migrate(record, arrays)
        return _restore(custom.supplied(record, likelihood), arrays)
    except (BayeslinError, PermissionError):
        raise
    except (OSError, RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise DataError(
            f"'{path}' is damaged ({error}). Copy it again, or fit and save the model again."
        ) from None


def _restore(record: archive.Record, arrays: archive.Arrays) -> PointFit | Posterior:
    info = ModelInfo.from_dict(record["model"])
    problem = training_rows.unpack(info, record, arrays) if "training_design" in arrays else None
    common: dict[str, Any] = {
        "tuning": Tuning.from_dict(record["tuning"]) if record["tuning"] else None,
        "_saved_measures": record.get("measures", {}),
        "_saved_fingerprint": record.get("fingerprint"),
    }
    if "point" in record:
        return PointFit(info, problem, **common, **point_fits.unpack(info.layout, record, arrays))
    return Posterior(info, problem, **common, **posteriors.unpack(info, record, arrays))
