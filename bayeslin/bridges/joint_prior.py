"""One free PyMC variable for a reported array, such as `coef`, under all the priors that cover it.

The priors are independent on *covered* quantities: coefficients of centred and mixed columns, the
intercept at the columns' means, the gaps between cutpoints. The reported array is linear in those.
PyMC's tools need the reported array itself to be the free variable, and NUTS needs the covered
quantities, so the variable's transform leads from the one to the other:

    coordinates  ->  declared  ->  covered  ->  reported

The coordinates are unbounded and of order 1. The *declared* vector holds the variables that the
densities declare: the covered quantities, or a power of them, and then any local scales. It can be
longer than the reported array, which has no local scales and holds only contrasts between classes.
What is left over then lives in the coordinates alone, so draws of the reported array are enough to
drive the model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform, ordered
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from scipy import linalg

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.bridges.graphs import constant, interpreted, substitute, times
from bayeslin.errors import SpecError
from bayeslin.objective.penalty import Placement


@dataclass(frozen=True, eq=False)
class Piece:
    """One placement's density, declared in a model of its own.

    Attributes
    ----------
    placed, at
        The placement, and where its entries lie among the array's covered quantities.
    model, variable, covered
        The model, the density's variable in it, and the covered quantities in terms of that.
    transform
        What takes the variable to the real line, if it is bounded.
    stretch, local
        The density's stretch, and the variable of its local scales if it has any.
    """

    placed: Placement
    at: Array
    model: pm.Model
    variable: Tensor
    covered: Tensor
    transform: Transform | None
    stretch: Tensor
    local: Tensor | None

    @classmethod
    def of(cls, placed: Placement, first: int, scale: Any, rising: bool) -> "Piece":
        """Declare a placement, given the value of its ``scaled_by``."""
        density, shape = placed.density, len(placed.index)
        with pm.Model(model=None) as model:
            stretch = density.pymc_stretch("piece", scale, shape=shape)
            covered = density.pymc("piece", placed.positive, stretch, shape=shape)
        *local, variable = model.free_RVs
        transform = ordered if rising else model.rvs_to_transforms[variable]
        at = placed.index - first
        return cls(placed, at, model, variable, covered, transform, stretch, *local or [None])

    def log_density(self, values: Mapping[Tensor, Tensor]) -> Tensor:
        """Return the log density, given the value of each of the model's variables."""
        terms = [pm.logp(rv, values[rv], warn_rvs=False) for rv in self.model.free_RVs]
        return substitute(sum(term.sum() for term in (*terms, *self.model.potentials)), values)


class JointPrior(Transform):
    """The distribution of a reported array, and the transform in which PyMC moves it.

    Parameters
    ----------
    name, shape
        The array's name and shape. Its first dimension runs fastest.
    placements, own
        The priors on it, and its part of theta.
    matrix, leaning
        The array is matrix @ covered, plus leaning[name] @ that array for some of its parents.
    rising
        Whether the covered quantities must be in rising order.
    """

    name = "whitened"

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        placements: Sequence[Placement],
        own: slice,
        matrix: Array,
        leaning: Mapping[str, Array],
        rising: bool = False,
    ) -> None:
        self.label, self.shape, self.own = name, shape, own
        self.matrix, self._leaning, self._rising = matrix, leaning, rising
        scales = {placed.density.scaled_by: 1 for placed in placements if placed.density.scaled_by}
        sizes = scales | {parent: weights.shape[1] for parent, weights in leaning.items()}
        self.parents = {parent: pt.tensor(shape=(size,)) for parent, size in sizes.items()}
        self.pieces = []
        for placed in placements:
            scaled_by = placed.density.scaled_by
            scale = self.parents[scaled_by][0] if scaled_by else 1
            self.pieces.append(Piece.of(placed, own.start, scale, rising))

        self.size = count = own.stop - own.start
        self._places = {piece.variable: piece.at for piece in self.pieces}
        for piece in self.pieces:
            if piece.local is not None:
                self._places[piece.local] = self.size + np.arange(len(piece.at))
                self.size += len(piece.at)
        self._origin, self._axes = np.zeros(count), np.eye(count)

    def move_along(self, start: Array, axes: Array) -> None:
        """Let the unbounded quantities under priors of a fixed scale be start + axes @ z."""
        free = np.ix_(self.unbounded, self.unbounded)
        self._origin, self._axes[free] = start.copy(), axes
        for piece in self.pieces:
            density, at = piece.placed.density, piece.at
            if density.hyperprior and piece.transform is None:
                self._origin[at], self._axes[at, at] = density.centre, density.width
            elif density.hyperprior:
                self._origin[at] = np.log(density.width)
            elif piece.transform is not None:
                self._origin[at] = _start_inside(piece, start[at] ** density.power)

    @property
    def unbounded(self) -> Array:
        """The covered quantities that are linear in the coordinates."""
        linear = (p for p in self.pieces if p.transform is None and not p.placed.density.hyperprior)
        return np.sort(np.concatenate([np.zeros(0, int), *(piece.at for piece in linear)]))

    def declare(self, parents: Mapping[str, Tensor], dims: tuple[str, ...]) -> Tensor:
        """Add the variable to the current model."""
        arguments = [pt.atleast_1d(parents[name].T).ravel() for name in self.parents]
        core = f"({','.join('ab'[: len(self.shape)])})"
        signature = ",".join([core, *(f"(p{at})" for at in range(len(arguments)))])
        return pm.CustomDist(
            self.label,
            constant(np.zeros(self.shape)),  # PyTensor reads the variable's shape from this.
            *arguments,
            logp=self._logp,
            random=self._random,
            support_point=self._support_point,
            signature=f"{signature}->{core}",
            class_name="Prior",
            default_transform=self,
            dims=dims or None,
        )

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        # The name lets `_declared` find what the reported array alone does not determine.
        declared = self._given(self._from_coordinates(value)[0], inputs).copy(self._marker)
        vector = times(self.matrix, self._covered(declared)) + self._given(self._shift, inputs)
        return pt.specify_shape(vector.reshape(self.shape[::-1]).T, self.shape)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._given(self._to_coordinates(self._declared(value, inputs)), inputs)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._given(self._from_coordinates(value)[1], inputs)

    def coordinates(self, covered: Tensor, parents: Sequence[Tensor]) -> Tensor:
        """Return the coordinates at the covered quantities, with any local scales at 1."""
        return self._given(self._to_coordinates(self._from_covered(covered)), parents)

    def covered(self, coordinates: Tensor, *inputs: Tensor) -> Tensor:
        """Invert `coordinates`."""
        return self._covered(self._given(self._from_coordinates(coordinates)[0], inputs))

    @property
    def _marker(self) -> str:
        return f"{self.label} as declared"

    @property
    def _shift(self) -> Tensor:
        terms = (times(weights, self.parents[name]) for name, weights in self._leaning.items())
        return sum(terms, constant(np.zeros(len(self.matrix))))

    def _given(self, graph: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        """Fill in the parents, which are the last of the variable's inputs."""
        return substitute(
            graph, dict(zip(reversed(self.parents.values()), inputs[::-1], strict=False))
        )

    def _joined(self, parts: Mapping[Tensor, Tensor]) -> Tensor:
        """Return one vector with each variable's part in its place."""
        order = np.argsort(np.concatenate([self._places[variable] for variable in parts]))
        joined = pt.concatenate(list(parts.values()))
        joined = joined if (np.diff(order) > 0).all() else joined[order]
        return pt.specify_shape(joined, len(order)).astype(constant(0).dtype)

    def _values(self, declared: Tensor) -> dict[Tensor, Tensor]:
        return {variable: declared[at] for variable, at in self._places.items()}

    def _covered(self, declared: Tensor) -> Tensor:
        values = self._values(declared)
        return self._joined({p.variable: substitute(p.covered, values) for p in self.pieces})

    def _from_covered(self, covered: Tensor) -> Tensor:
        parts = {p.variable: covered[p.at] ** p.placed.density.power for p in self.pieces}
        ones = {p.local: pt.ones(len(p.at)) for p in self.pieces if p.local is not None}
        return self._joined(parts | ones)

    def _from_coordinates(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the declared vector, and the log of its Jacobian."""
        moved = constant(self._origin) + times(self._axes, z[: len(self._origin)])
        parts, jacobian = {}, constant(np.linalg.slogdet(self._axes)[1])
        for piece in self.pieces:
            value, density = moved[piece.at], piece.placed.density
            if piece.local is not None:
                log_local = z[self._places[piece.local]]
                parts[piece.local], jacobian = pt.exp(log_local), jacobian + log_local.sum()
            if piece.transform is not None:
                inputs = piece.variable.owner.inputs
                jacobian += piece.transform.log_jac_det(value, *inputs).sum()
                value = piece.transform.backward(value, *inputs)
            if density.hyperprior:  # Non-centred: NUTS cannot enter a shrinking scale's funnel.
                stretch = substitute(piece.stretch * pt.ones(len(piece.at)), parts)
                value = density.centre + (value - density.centre) * stretch
                jacobian += pt.log(stretch).sum()
            parts[piece.variable] = value
        return self._joined(parts), jacobian

    def _to_coordinates(self, declared: Tensor) -> Tensor:
        values, parts = self._values(declared), {}
        for piece in self.pieces:
            value, density = values[piece.variable], piece.placed.density
            if density.hyperprior:
                stretch = substitute(piece.stretch, values)
                value = density.centre + (value - density.centre) / stretch
            if piece.transform is not None:
                value = piece.transform.forward(value, *piece.variable.owner.inputs)
            parts[piece.variable] = value
        z = times(np.linalg.inv(self._axes), self._joined(parts) - constant(self._origin))
        z = pt.concatenate([z, pt.log(declared[len(self._origin) :])])
        return pt.specify_shape(z, self.size)

    def _carried(self, value: Tensor) -> Tensor | None:
        """Return the declared vector from which `backward` made a value, if it did."""
        return next((each for each in ancestors([value]) if each.name == self._marker), None)

    def _declared(self, value: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        """Return the declared vector behind a value, or the shortest one if there are many."""
        if (carried := self._carried(value)) is not None:
            return carried
        square = self.matrix.shape[0] == self.matrix.shape[1]
        inverse = (np.linalg.inv if square else linalg.pinv)(self.matrix)
        vector = pt.atleast_1d(value.T).ravel() - self._given(self._shift, inputs)
        return self._from_covered(times(inverse, vector))

    def _logp(self, value: Tensor, *inputs: Tensor) -> Tensor:
        """Return the density of the declared vector, or of the array itself if that is all."""
        values = self._values(self._declared(value, inputs))
        total = self._given(sum(piece.log_density(values) for piece in self.pieces), inputs)
        if self._carried(value) is not None:
            return total
        if self.size > len(self.matrix):
            # PyMC builds this graph beside the likelihood's, so only evaluating it is an error.
            return CheckAndRaise(
                ValueError,
                f"The prior density of {self.label} alone has no closed form, since the prior "
                "has local scales or a coefficient for every class. To fix it, use pm.do.",
            )(total, pt.isnan(total))
        for piece in self.pieces:
            if (power := piece.placed.density.power) != 1:
                total += pt.log(abs(power) * values[piece.variable] ** (1 - 1 / power)).sum()
        if self._rising:
            total += pt.switch(pt.all(pt.diff(value) > 0), 0, -np.inf)
        return total - np.linalg.slogdet(self.matrix)[1]

    def _support_point(self, rv: Tensor, size: Tensor, *inputs: Tensor) -> Tensor:
        return self.backward(constant(np.zeros(self.size)), *inputs)

    def _random(self, template: Array, *inputs: Array, rng: Any, size: Any) -> Array:
        batch = tuple(template.shape[: template.ndim - len(self.shape)] if size is None else size)
        flat = (
            np.broadcast_to(at, (*batch, at.shape[-1])).reshape(-1, at.shape[-1]) for at in inputs
        )
        parents, count = dict(zip(self.parents, flat, strict=True)), int(np.prod(batch))
        covered = np.empty((count, len(self._origin)))
        for piece in self.pieces:
            density = piece.placed.density
            if not density.proper or density.joint:
                raise SpecError(
                    f"'{self.label}' has no prior draws, since the prior on '{piece.placed.name}' "
                    "is improper. Give it a proper one in prior_on, or use the default prior."
                )
            scale = parents[density.scaled_by] if density.scaled_by else np.ones((count, 1))
            covered[:, piece.at] = density.draw(rng, scale, piece.placed.positive)
        vectors = (np.sort(covered) if self._rising else covered) @ self.matrix.T
        vectors += sum(parents[name] @ weights.T for name, weights in self._leaning.items())
        arrays = vectors.reshape(count, *self.shape[::-1])
        return arrays.transpose(0, *range(len(self.shape), 0, -1)).reshape(batch + self.shape)


def _start_inside(piece: Piece, start: Array) -> Array:
    """Return a bounded variable's start on the real line, or 0 where it is not inside."""
    assert piece.transform is not None
    moved = piece.transform.forward(constant(start), *piece.variable.owner.inputs)
    with np.errstate(all="ignore"):
        return np.nan_to_num(interpreted([], moved)(), posinf=0, neginf=0)
