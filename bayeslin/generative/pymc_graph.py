"""A generative model in PyMC. Importing this loads PyMC.

The data enters as potentials on its sufficient statistics, so the model is the same size for any
number of rows, sparse or weighted.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from pymc.pytensorf import floatX

from bayeslin._utils.arrays import Array
from bayeslin.bridges import pymc_runs
from bayeslin.errors import SpecError
from bayeslin.generative.conjugates import Tables, Values
from bayeslin.generative.model_info import GenerativeInfo
from bayeslin.generative.normals import WishartKernel

_MOST_WHITENED = 2000  # Parameters. Whitening needs a dense square matrix of them.
_ACCEPTANCE = 0.9  # Above NUTS's usual 0.8, for the skew of a table with small counts.


class GenerativeGraph:
    """The PyMC model of a model info that holds its posteriors.

    Attributes
    ----------
    model
        The `pm.Model`.
    variables
        Each part's free variables, which have the shapes of its conjugate's values.
    """

    def __init__(self, info: GenerativeInfo) -> None:
        self._info, layout = info, info.layout
        with pm.Model(coords=dict(layout.coords), model=None) as self.model:
            self.variables = [
                _tables(name, at) if isinstance(at, Tables) else _normals(name, at)
                for name, at in zip(info.part_names, info.posteriors, strict=True)
            ]
            parts = zip(info.parts, self.variables, strict=True)
            reports = [part.report(own) for part, own in parts]
            for name, dims in layout.dims.items():
                pieces = [report[name] for report in reports if name in report]
                pm.Deterministic(name, pt.concatenate(pieces), dims=dims)

    def unconstrained(self, values: list[Values]) -> dict[str, Array]:
        """Return PyMC's own coordinates of each part's values, which may have a leading axis."""
        point = {}
        for variables, own in zip(self.variables, values, strict=True):
            for variable, array in zip(variables, map(pt.constant, own), strict=True):
                transform = self.model.rvs_to_transforms[variable]
                free = transform.forward(array) if transform else array.copy()
                point[self.model.rvs_to_values[variable].name] = free.eval(mode="FAST_COMPILE")
        return point

    def find_map(self) -> list[Values]:
        """Return each part's values where `pm.find_MAP` stops."""
        model, size = self._whitened(jacobian=False)
        return list(self._unpack(pymc_runs.find_map(model, np.full(size, min(1, 3 / size**0.5)))))

    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> dict[str, Array]:
        """Return NUTS's statistics, and its draws of the "reported" vector."""
        record = pymc_runs.sample(self._whitened(jacobian=True)[0], draws, chains, _ACCEPTANCE, rng)
        values = self._unpack(record.pop("values"))
        return record | {"reported": self._info.vectors(values, (chains, draws))}

    def _whitened(self, *, jacobian: bool) -> tuple[pm.Model, int]:
        """Return the model in one variable z, whitened by exact draws, and the length of z."""
        source, posteriors = self.model, self._info.posteriors
        size, rng = sum(at.parameter_count for at in posteriors), np.random.default_rng(0)
        if size > _MOST_WHITENED:
            raise SpecError(
                f"The 'pymc' engine takes up to {_MOST_WHITENED:,} parameters, and this model has "
                f"{size:,}. The default engine is exact."
            )
        count = 200 + 4 * size  # Enough draws for a well-conditioned covariance.
        point = self.unconstrained([at.draw(rng, count) for at in posteriors])
        cloud = np.hstack([point[var.name].reshape(count, -1) for var in source.value_vars])
        centre = cloud.mean(axis=0)
        root = np.linalg.qr(cloud - centre, mode="r") / count**0.5
        flat = pt.concatenate([variable.ravel() for own in self.variables for variable in own])
        shapes = {name: at.shape[1:] for name, at in point.items()}
        return pymc_runs.substituted(source, flat, shapes, centre, root, jacobian=jacobian), size

    def _unpack(self, flat: Array) -> Iterator[Values]:
        for variables in self.variables:
            own = []
            for variable in variables:
                head, flat = np.split(flat, [np.prod(variable.type.shape)], axis=-1)
                own.append(head.reshape(*head.shape[:-1], *variable.type.shape))
            yield tuple(own)


def _tables(name: str, tables: Tables) -> tuple[Any, ...]:
    p = pm.Dirichlet(f"{name}_p", tables.prior, shape=tables.counts.shape)
    pm.Potential(f"{name}_likelihood", (tables.counts * pt.log(p)).sum())
    return (p,)


def _normals(name: str, normals: Any) -> tuple[Any, ...]:
    at, d = normals.posterior, normals.means.shape[-1]
    start = floatX(at.psi / at.power[..., None, None])
    means = pm.Flat(f"{name}_mean", shape=at.centre.shape, initval=floatX(at.centre))
    if d == 1:
        covariance = pm.HalfFlat(f"{name}_variance", shape=start.shape, initval=start)
    else:
        covariance = pm.Flat(
            f"{name}_covariance",
            shape=start.shape,
            initval=start,
            default_transform=_LogCholesky(d),
        )
    prior, likelihood = (_log(at, means, covariance) for at in (normals.prior, normals.likelihood))
    pm.Potential(f"{name}_prior", prior - normals.prior.log_integral())
    pm.Potential(f"{name}_likelihood", likelihood + normals.constant)
    return means, covariance


def _log(shape: WishartKernel, means: Any, covariance: Any) -> Any:
    """Return `WishartKernel.log`, for tensors."""
    gaps = (means - shape.centre) * np.sqrt(shape.kappa)[..., None]
    if shape.centre.shape[-1] == 1:
        squares = shape.psi + pt.square(gaps).sum(axis=-2, keepdims=True)
        return -(shape.power[..., None, None] * pt.log(covariance) + squares / covariance).sum() / 2
    root = pt.linalg.cholesky(covariance, on_error="nan")
    whitener = pt.linalg.solve_triangular(root, np.eye(len(shape.psi)), lower=True)
    trace = ((whitener @ (shape.psi + gaps.T @ gaps)) * whitener).sum()
    return -shape.power * pt.log(pt.diagonal(root)).sum() - trace / 2


class _LogCholesky(Transform):
    """A covariance as the entries of its Cholesky factor, with the diagonal ones in logs."""

    name = "cholesky"
    ndim_supp = 2

    def __init__(self, d: int) -> None:
        self.d, (self.rows, self.columns) = d, np.tril_indices(d)
        self.diagonal = np.flatnonzero(self.rows == self.columns)

    def forward(self, value: Any, *inputs: Any) -> Any:
        packed = pt.linalg.cholesky(value)[..., self.rows, self.columns]
        return packed[..., self.diagonal].set(pt.log(packed[..., self.diagonal]))

    def backward(self, value: Any, *inputs: Any) -> Any:
        packed = value[self.diagonal].set(pt.exp(value[self.diagonal]))
        root = pt.zeros((self.d, self.d))[self.rows, self.columns].set(packed)
        return root @ root.T

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        # |dΣ/dL| = 2^d Π L_ii^(d - i) for i from 0, and each log adds one more power.
        return self.d * np.log(2) + (value[self.diagonal] * (self.d + 1 - np.arange(self.d))).sum()
