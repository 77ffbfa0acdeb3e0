"""Links: distribution functions F that turn a predictor into a probability, kept in logs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bayeslin.arrays import Array, Tensor
from bayeslin.errors import SpecError

_LARGEST_EXPONENT = 700.0  # exp overflows just beyond, and 0 * inf would spoil a finite sum.


def softplus(z: Array) -> Array:
    """Return log(1 + e^z), many times faster than `numpy.logaddexp`."""
    if z.max(initial=0) > _LARGEST_EXPONENT:
        return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
    result = np.exp(z)
    return np.log1p(result, out=result)


def log1mexp(z: Array) -> Array:
    """Return log(1 - e^-z) for z >= 0."""
    return np.log(-np.expm1(-z))


def _exp(z: Array) -> Array:
    return np.exp(np.minimum(z, _LARGEST_EXPONENT))


@dataclass(frozen=True)
class Link:
    """A distribution function F with density f. Subclasses are symmetric unless they say not."""

    @property
    def mirror(self) -> "Link":
        """The link G with 1 - F(z) = G(-z)."""
        return self

    @property
    def tail_power(self) -> float:
        """The a for which F(z) falls as |z|^-a; inf if it falls faster, and log F is concave."""
        return np.inf

    def log_cdf(self, z: Array) -> Array:
        """Return log F(z)."""
        raise NotImplementedError

    def log_pdf(self, z: Array) -> Array:
        """Return log f(z)."""
        raise NotImplementedError

    def pdf_slope(self, z: Array) -> Array:
        """Return f'(z) / f(z)."""
        raise NotImplementedError

    def quantile(self, probability: Any) -> Any:
        """Return the inverse of F."""
        raise NotImplementedError

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        """Return log F(z) as a PyTensor graph."""
        raise NotImplementedError

    def slope(self, z: Array) -> Array:
        """Return the derivative of log F."""
        return np.exp(self.log_pdf(z) - self.log_cdf(z))

    def bend(self, z: Array) -> Array:
        """Return the second derivative of log F."""
        slope = self.slope(z)
        return slope * (self.pdf_slope(z) - slope)

    def log_trials(self, z: Array, successes: Array, failures: Array) -> Array:
        """Return successes · log F(z) + failures · log(1 - F(z))."""
        return successes * self.log_cdf(z) + failures * self.mirror.log_cdf(-z)

    def trials_slope(self, z: Array, successes: Array, failures: Array) -> Array:
        """Return the derivative of `log_trials`."""
        return successes * self.slope(z) - failures * self.mirror.slope(-z)

    def trials_bend(self, z: Array, successes: Array, failures: Array) -> Array:
        """Return the second derivative of `log_trials`."""
        return successes * self.bend(z) + failures * self.mirror.bend(-z)


class Logit(Link):
    """F(z) = 1 / (1 + e^-z)."""

    def log_cdf(self, z: Array) -> Array:
        return -softplus(-z)

    def log_pdf(self, z: Array) -> Array:
        return z - 2 * softplus(z)

    def pdf_slope(self, z: Array) -> Array:
        return -np.tanh(z / 2)

    def quantile(self, probability: Any) -> Any:
        return special.logit(probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return -pt.softplus(-z)

    def slope(self, z: Array) -> Array:
        return 1 / (1 + np.exp(z))

    def bend(self, z: Array) -> Array:
        odds = np.exp(-np.abs(z))
        return -odds / (1 + odds) ** 2

    def log_trials(self, z: Array, successes: Array, failures: Array) -> Array:
        return successes * z - (successes + failures) * softplus(z)  # F / (1 - F) = e^z

    def trials_bend(self, z: Array, successes: Array, failures: Array) -> Array:
        return (successes + failures) * self.bend(z)


class Probit(Link):
    """The standard normal distribution function."""

    def log_cdf(self, z: Array) -> Array:
        return special.log_ndtr(z)

    def log_pdf(self, z: Array) -> Array:
        return -(z * z + np.log(2 * np.pi)) / 2

    def pdf_slope(self, z: Array) -> Array:
        return -z

    def quantile(self, probability: Any) -> Any:
        return special.ndtri(probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pymc as pm

        return pm.logcdf(pm.Normal.dist(), z)

    def slope(self, z: Array) -> Array:
        return np.sqrt(2 / np.pi) / special.erfcx(z * -np.sqrt(0.5))


class Cloglog(Link):
    """F(z) = 1 - exp(-e^z), the extreme-value link."""

    @property
    def mirror(self) -> Link:
        return Loglog()

    def log_cdf(self, z: Array) -> Array:
        return np.where(z < -37, z, log1mexp(_exp(z)))  # Below -37, F(z) = e^z to the last digit.

    def log_pdf(self, z: Array) -> Array:
        return z - _exp(z)

    def pdf_slope(self, z: Array) -> Array:
        return 1 - _exp(z)

    def quantile(self, probability: Any) -> Any:
        return np.log(-np.log1p(-probability))

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.switch(z < -37, z, pt.log1mexp(-pt.exp(pt.clip(z, -37, 6))))


class Loglog(Link):
    """F(z) = exp(-e^-z), the mirror image of `Cloglog`."""

    @property
    def mirror(self) -> Link:
        return Cloglog()

    def log_cdf(self, z: Array) -> Array:
        return -_exp(-z)

    def log_pdf(self, z: Array) -> Array:
        return self.mirror.log_pdf(-z)

    def pdf_slope(self, z: Array) -> Array:
        return -self.mirror.pdf_slope(-z)

    def quantile(self, probability: Any) -> Any:
        return -np.log(-np.log(probability))

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return -pt.exp(pt.minimum(-z, _LARGEST_EXPONENT))

    def slope(self, z: Array) -> Array:
        return _exp(-z)

    def bend(self, z: Array) -> Array:
        return -_exp(-z)


@dataclass(frozen=True)
class Gosset(Link):
    """Student's t distribution function."""

    nu: float

    @property
    def tail_power(self) -> float:
        return self.nu

    def log_cdf(self, z: Array) -> Array:
        return np.log(special.stdtr(self.nu, z))

    def log_pdf(self, z: Array) -> Array:
        nu = self.nu
        return -(nu + 1) / 2 * np.log1p(z * z / nu) - special.betaln(nu / 2, 0.5) - np.log(nu) / 2

    def pdf_slope(self, z: Array) -> Array:
        return -(self.nu + 1) * z / (self.nu + z * z)

    def quantile(self, probability: Any) -> Any:
        return special.stdtrit(self.nu, probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pymc as pm

        return pm.logcdf(pm.StudentT.dist(nu=np.float64(self.nu)), z)


@dataclass(frozen=True)
class Cauchit(Gosset):
    """Cauchy's distribution function, which is Student's at one degree of freedom."""

    nu: float = 1

    def log_cdf(self, z: Array) -> Array:
        return np.log(np.arctan2(1, -z) / np.pi)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.log(pt.arctan2(1.0, -z) / np.pi)


LINKS = {
    "logit": Logit,
    "probit": Probit,
    "cloglog": Cloglog,
    "loglog": Loglog,
    "cauchit": Cauchit,
    "gosset": Gosset,
}


def make_link(name: str, nu: float | None) -> Link:
    """Return the link of that name. Only "gosset" takes `nu`, which is 4 unless given."""
    if name == "gosset":
        return Gosset(4 if nu is None else nu)
    if nu is not None:
        raise SpecError(f"'nu' belongs to the 'gosset' link, not to '{name}'.")
    return LINKS[name]()
