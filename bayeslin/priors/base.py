"""A prior as the user states it, and the density that it resolves to on given data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayeslin._utils.arrays import Array, Tensor
from bayeslin._utils.choice import Choice
from bayeslin.errors import SpecError


@dataclass(frozen=True)
class Noise:
    """What least squares leaves unexplained: the variance, and the coefficients spent on it."""

    variance: float
    rank: int
    saturated: bool


@dataclass(frozen=True)
class Scales:
    """What a prior may know of the data, for each of the parameters that it covers.

    Attributes
    ----------
    spread
        What standardises the parameter's column; 1 for the intercept and for extras.
    weak
        The sd of a weak prior on the parameter, in the data's units.
    noise
        Computes the residual variance. None unless these are the coefficients of a quadratic
        likelihood and the prior is the model's main one.
    positive
        Whether the parameters are bounded below by zero.
    resolution
        Roughly the standard error of a standardised column's coefficient.
    scale_name
        The name of the extra that holds the prior's own scale, should it learn one.
    count
        The number of rows, counting each as often as its weight.
    names
        The columns that the prior covers. With several classes, each has a parameter for each.
    """

    spread: Array
    weak: Array
    noise: Callable[[], Noise] | None = None
    positive: bool = False
    resolution: float = 1.0
    scale_name: str = "prior_scale"
    count: float = 1.0
    names: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Density:
    """Independent densities on some parameters, in the data's units; this base class is flat.

    Fields hold one number a parameter, and methods work elementwise on (..., parameters).

    Attributes
    ----------
    scaled_by
        The extra s, if any, that stretches the density about its mean: the density is then that of
        mean + s · (v - mean). `Penalty` applies the stretch.
    hyperprior
        The default prior on s, if s is the prior's own parameter rather than the likelihood's.
    lower, upper
        The bounds that the prior states. `penalty` ignores them; `log_constant` does not.
    """

    scaled_by: str | None = field(default=None, kw_only=True)
    hyperprior: "Density | None" = field(default=None, kw_only=True)
    lower: Any = field(default=-np.inf, kw_only=True)
    upper: Any = field(default=np.inf, kw_only=True)

    # Facts, which solvers and samplers ask about. One that is not declared is not known to hold.
    proper: ClassVar[bool] = False
    convex: ClassVar[bool] = False
    quadratic: ClassVar[bool] = False  # The penalty is precision (v - mean)² / 2.
    power: ClassVar[int] = 1  # The density is declared on v to this power.
    normal_mixture: ClassVar[bool] = False  # `variance` and `draw_local` are defined.
    locally_scaled: ClassVar[bool] = False  # Each parameter multiplies s by a factor of its own.
    selects: ClassVar[bool] = False  # The penalty is a fixed charge for each non-zero value.
    joint: ClassVar[bool] = False  # It depends on the rows, so `Problem` adds it and not `Penalty`.
    irregular: ClassVar[bool] = False  # It may be skewed, vanish at a bound, or have several peaks.

    @property
    def bounded(self) -> bool:
        """Whether the prior states a bound."""
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def ends(self, positive: bool) -> tuple[Any, Any]:
        """Return the bounds, with that of 0 on a parameter that is `positive` under any prior."""
        return np.maximum(self.lower, 0.0) if positive else self.lower, self.upper

    def finite_ends(self, positive: bool) -> list[Any]:
        """Return the `ends` as PyMC takes them, with None for one that is absent."""
        return [np.float64(end) if np.isfinite(end) else None for end in self.ends(positive)]

    def on_half_line(self, positive: bool) -> bool:
        """Return whether it is cut off below at zero, and nowhere else."""
        lower, upper = self.ends(positive)
        return bool(np.all(lower == 0) and np.all(upper == np.inf))

    @property
    def peaks(self) -> list[Array]:
        """For each parameter, where an `irregular` density has its local maxima."""
        return []

    @property
    def no_mode(self) -> str | None:
        """Why no posterior under this prior has a mode, and the way out; or None."""
        if self.hyperprior is None:
            return None
        return (
            f"There is no mode under lam='learn': the density grows without limit as "
            f"{self.scaled_by} falls to 0. Use sample(), or lam='evidence' or lam='cv' for map()."
        )

    @property
    def tail_power(self) -> float:
        """The a for which the mass beyond a distance r falls as r^-a; inf if faster."""
        return np.inf

    @property
    def width(self) -> Any:
        """A typical distance from `centre`, before any stretch."""
        return self.precision(np.zeros(1) + self.centre) ** -0.5

    @property
    def centre(self) -> Any:
        """The point that the penalty pulls towards."""
        return 0.0

    @property
    def l1(self) -> Any:
        """The weight of the penalty's kink at zero."""
        return 0.0

    @property
    def precision_gamma(self) -> tuple[float, float] | None:
        """The shape and rate, if this prior on a scale s is a gamma density on 1 / s²."""
        return None if self.proper else (-0.5, 0.0)  # Flat in s is (1 / s²)^(-3/2) in 1 / s².

    @property
    def companions(self) -> Mapping[str, "Density"]:
        """The priors that this one puts on extras."""
        return {}

    def single(self) -> Self:
        """Return a density on one parameter with scalars in the place of its arrays."""
        arrays = {name: at for name, at in vars(self).items() if isinstance(at, np.ndarray)}
        return replace(self, **{name: at[0] for name, at in arrays.items()})

    def penalty(self, values: Array) -> Array:
        """Return minus the log density, without its constant."""
        return np.zeros_like(values)

    def gradient(self, values: Array) -> Array:
        """Return the derivative of `penalty`; a kink's is 0 at the kink."""
        return self.precision(values) * (values - self.centre) + self.l1 * np.sign(values)

    def curvature(self, values: Array) -> Array:
        """Return the second derivative of `penalty`, away from a kink."""
        return self.precision(values)

    def precision(self, values: Array) -> Array:
        """Return the curvature of a parabola about `centre` that touches the smooth part here."""
        return np.zeros_like(values)

    def parabola(self, values: Array) -> tuple[Any, Any]:
        """Return the curvature and the centre of a convex parabola tangent to the smooth part."""
        return self.precision(values), self.centre

    def log_constant(self, positive: bool) -> Any:
        """Return log density + `penalty`; for the density cut off at its `ends`."""
        return 0.0

    def stretch(self, reach: Array) -> tuple[Array, Any]:
        """Return the stretch when s times the local factor is `reach`, and its elasticity."""
        return reach, 1.0

    def local_log_density(self, log_local: Array) -> Array:
        """Return the log density of the local factors' logs."""
        raise NotImplementedError

    def local_slope(self, log_local: Array) -> Array:
        """Return the derivative of `local_log_density`."""
        raise NotImplementedError

    def variance(self, local: Array, s: Any) -> Array:
        """Return the variance of the normal that the mixture's latent variables select."""
        raise NotImplementedError

    def draw_local(self, rng: np.random.Generator, values: Array, local: Array, s: Any) -> Array:
        """Update the mixture's latent variables, which start at 1, given the values."""
        return local

    def draw(self, rng: np.random.Generator, s: Array, positive: bool) -> Array:
        """Draw the values once for each row of s, a column of `scaled_by`'s values or of ones."""
        return self.centre + (self.unstretched_draws(rng, len(s), positive) - self.centre) * s

    def unstretched_draws(self, rng: np.random.Generator, count: int, positive: bool) -> Array:
        """Return (count, parameters) independent draws at a stretch of 1."""
        raise SpecError("This prior is no distribution to draw from. Use a proper one.")

    def describe(self, position: int) -> str:
        """Write out the density of one parameter."""
        return "flat"

    def pymc(self, name: str, positive: bool, stretch: Tensor, **shape: Any) -> Tensor:
        """Declare the parameters in the current PyMC model, with the value of `scaled_by` or 1."""
        import pymc as pm

        if self.bounded and not self.on_half_line(positive):
            within = pm.distributions.transforms.Interval(*self.finite_ends(positive))
            inside = self.lower + 1 if np.isfinite(self.lower) else self.upper - 1
            start = np.full(shape.get("shape", ()), inside)
            return pm.Flat(name, initval=start, **{"default_transform": within, **shape})
        return (pm.HalfFlat if self.on_half_line(positive) else pm.Flat)(name, **shape)

    def pymc_stretch(self, name: str, s: Tensor, **shape: Any) -> Tensor:
        """Declare any local factors in the current PyMC model, and return `stretch`."""
        return s


@dataclass(frozen=True, repr=False)
class Prior(Choice):
    """Base class of the priors. A subclass is a frozen dataclass of the user's parameters.

    Examples
    --------
    >>> bl.priors.Prior.parse({"name": "laplace", "lam": 2}) == bl.priors.Laplace(lam=2)
    True
    """

    kind: ClassVar[str] = "prior"
    registry: ClassVar[dict[str, Any]] = {}
    aliases: ClassVar[Mapping[str, str]] = {
        "flat": "'uniform'",
        "none": "'uniform'",
        "normal": "'gaussian'",
        "ridge": "'gaussian'",
        "l2": "'gaussian'",
        "lasso": "'laplace'",
        "l1": "'laplace'",
        "cauchy": "{'name': 'student', 'nu': 1}",
        "firth": "'jeffreys'",
        "beta": "bl.Counting('y ~ 1', data, prior='beta'), which puts it on a probability",
    }

    # What the model is called under a quadratic likelihood, if it has a name of its own.
    regression_name: ClassVar[str | None] = None
    main_only: ClassVar[bool] = False  # It can be the model's `prior`, and not in ``prior_on``.
    joint: ClassVar[bool] = False  # It covers all the coefficients at once, the intercept too.
    covers_rest: ClassVar[bool] = True  # If `weak`, the intercept and extras get weak priors too.

    def __post_init__(self) -> None:
        """Check the parameters. Each subclass checks its own."""

    @classmethod
    def parse(cls, value: object) -> Self:
        """Return the typed prior that a name, a dict, a PyMC distribution or a prior stands for.

        Parameters
        ----------
        value
            A name, a dict with a "name" and any parameters, the result of a PyMC distribution's
            ``dist``, or a prior.

        Returns
        -------
        Prior
            The prior, with its parameters checked.

        Examples
        --------
        >>> bl.priors.Prior.parse({"name": "gaussian", "lower": 0})
        Gaussian(lower=0)
        """
        if type(value).__module__.startswith("pytensor."):
            from bayeslin.priors.pymc_law import prior_from

            value = prior_from(value)
        return super().parse(value)

    @property
    def bounded(self) -> bool:
        """Whether it was given a `lower` or an `upper`."""
        return False

    @property
    def bounds_text(self) -> str:
        """The bounds in symbols."""
        return ""

    @property
    def by_column(self) -> bool:
        """Whether it has a number for each column, and so suits only one set of them."""
        return False

    @property
    def title(self) -> str:
        """Its name in a model's title."""
        return self.name.capitalize()

    @property
    def on_contrasts(self) -> bool:
        """Whether, with several classes, it is on their differences from the reference class."""
        return self.bounded or self.by_column

    def basis(self, scales: Scales) -> Array | None:
        """Return L if the prior is correlated. `resolve` is then on v, where w = L v."""
        return None

    @property
    def flat(self) -> bool:
        """Whether the density is the same everywhere."""
        return False

    @property
    def weak(self) -> bool:
        """Whether it was given no number for its centre or width, and so is scaled to the data."""
        return False

    @property
    def needs_slopes(self) -> bool:
        """Whether, as the model's `prior`, it has settings that only slopes can use."""
        return not (self.weak or self.flat or self.joint)

    @property
    def learns_scale(self) -> bool:
        """Whether the prior's scale is a parameter, which has a prior of its own."""
        return False

    @property
    def is_tuned(self) -> bool:
        """Whether it has a word for `lam` that asks the data to choose it."""
        return False

    @property
    def strength(self) -> float | None:
        """`lam` as a number, however it was given; None if there is no such number."""
        return None

    @property
    def penalty_text(self) -> str:
        """The penalty in symbols, with the numbers that were given."""
        raise NotImplementedError

    def with_lam(self, lam: float) -> Self:
        """Return the prior at another point of its regularisation path."""
        raise SpecError(
            f"The {self.name} prior has no path. Use 'gaussian', 'laplace' or 'elastic-net'."
        )

    def resolve(self, scales: Scales) -> Density:
        """Return the density in the data's units. A `flat` prior is never asked for one."""
        raise NotImplementedError


def units(standardize: bool, scales: Scales) -> Array:
    """Return what each coefficient is multiplied by before a prior's numbers apply to it."""
    return scales.spread if standardize else np.ones_like(scales.spread)


def coefficient_text(standardize: bool, mean: float | tuple[float, ...] = 0) -> str:
    """Write the vector that a penalty is a norm of."""
    vector = "sd·w" if standardize else "w"
    if isinstance(mean, tuple):
        return f"{vector} - mean"
    return f"{vector} {'-' if mean > 0 else '+'} {abs(mean):g}" if mean else vector
