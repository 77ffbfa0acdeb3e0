"""Links: distribution functions F that turn a predictor into a probability, kept in logs."""

from dataclasses import dataclass
from math import comb
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayeslin._utils.arrays import Array, Tensor
from bayeslin.errors import SpecError
from bayeslin.likelihoods.jets import Jet
from bayeslin.likelihoods.special import LARGEST_EXPONENT, capped_exp, log1mexp, softplus

_PROBIT_TAIL = -8  # Further out, log f - log F cancels.
_PROBIT_UNDERFLOW = -35  # Down to here F itself is exact, and quicker than its log.
_CLOGLOG_RANGE = (-37, 6)  # Below it F(z) = e^z to the last digit, and above it F(z) = 1.
_MOST_POLYNOMIAL_NU = 30  # Beyond it, SciPy's Student distribution function is as quick.


@dataclass(frozen=True)
class Link:
    """A distribution function F with density f. Subclasses are symmetric unless they say not."""

    domain: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # Where F is strictly within (0, 1).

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

    def probability(self, z: Array) -> Array:
        """Return F(z)."""
        return np.exp(self.log_cdf(z))

    def log_pdf(self, z: Array) -> Array:
        """Return log f(z)."""
        raise NotImplementedError

    def log_pdf_gradient(self, z: Array) -> Array:
        """Return f'(z) / f(z)."""
        raise NotImplementedError

    def quantile(self, probability: Any) -> Any:
        """Return the inverse of F."""
        raise NotImplementedError

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        """Return log F(z) as a PyTensor graph."""
        raise NotImplementedError

    def gradient(self, z: Array) -> Array:
        """Return the derivative of log F."""
        return np.exp(self.log_pdf(z) - self.log_cdf(z))

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        """Return log F(z) and its first two derivatives."""
        value = self.log_cdf(z)
        first = np.exp(self.log_pdf(z) - value)
        return value, first, first * (self.log_pdf_gradient(z) - first)

    def log_cdf_jet(self, z: Jet) -> Jet:
        """Return log F of a jet."""
        if not z.first:
            return Jet(self.log_cdf(z.value))
        value, *derivatives = self.expand(z.value)
        return z.map(value, lambda: derivatives)

    def log_trials(self, z: Array, successes: Array, failures: Array) -> Array:
        """Return successes · log F(z) + failures · log(1 - F(z))."""
        return successes * self.log_cdf(z) + failures * self.mirror.log_cdf(-z)

    def trials_gradient(self, z: Array, successes: Array, failures: Array) -> Array:
        """Return the derivative of `log_trials`."""
        return successes * self.gradient(z) - failures * self.mirror.gradient(-z)

    def expand_trials(
        self, z: Array, successes: Array, failures: Array
    ) -> tuple[Array, Array, Array]:
        """Return `log_trials` and its first two derivatives."""
        up, down = self.expand(z), self.mirror.expand(-z)
        return (
            successes * up[0] + failures * down[0],
            successes * up[1] - failures * down[1],
            successes * up[2] + failures * down[2],
        )


class Logit(Link):
    """F(z) = 1 / (1 + e^-z)."""

    def log_cdf(self, z: Array) -> Array:
        return -softplus(-z)

    def probability(self, z: Array) -> Array:
        against = np.negative(z, dtype=float)
        with np.errstate(over="ignore"):
            np.exp(against, out=against)
        against += 1
        return np.reciprocal(against, out=against)

    def log_pdf(self, z: Array) -> Array:
        return z - 2 * softplus(z)

    def log_pdf_gradient(self, z: Array) -> Array:
        return -np.tanh(z / 2)

    def quantile(self, probability: Any) -> Any:
        return special.logit(probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return -pt.softplus(-z)

    def gradient(self, z: Array) -> Array:
        return 1 / (1 + np.exp(z))

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        odds = capped_exp(z)
        first = 1 / (1 + odds)
        return self.log_cdf(z), first, -odds * first * first


class Probit(Link):
    """The standard normal distribution function."""

    def log_cdf(self, z: Array) -> Array:
        value = np.log(special.ndtr(np.maximum(z, _PROBIT_UNDERFLOW)))
        far = z < _PROBIT_UNDERFLOW
        if far.any():
            value[far] = special.log_ndtr(z[far])
        return value

    def log_pdf(self, z: Array) -> Array:
        return -(z * z + np.log(2 * np.pi)) / 2

    def log_pdf_gradient(self, z: Array) -> Array:
        return -z

    def quantile(self, probability: Any) -> Any:
        return special.ndtri(probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        # Each branch sees only its own range, so that the unused one's gradient stays finite.
        x, far = z * -np.sqrt(0.5), z < _PROBIT_TAIL
        tail, middle = pt.switch(far, x, 1.0), pt.switch(far, 1.0, x)
        log_erfc = pt.switch(far, pt.log(pt.erfcx(tail)) - tail**2, pt.log(pt.erfc(middle)))
        return log_erfc - np.log(2)

    def gradient(self, z: Array) -> Array:
        if z.min(initial=0) > _PROBIT_TAIL:
            return super().gradient(z)
        return np.sqrt(2 / np.pi) / special.erfcx(z * -np.sqrt(0.5))

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        if z.min(initial=0) > _PROBIT_TAIL:
            return super().expand(z)
        first = self.gradient(z)
        return self.log_cdf(z), first, -first * (z + first)


class Cloglog(Link):
    """F(z) = 1 - exp(-e^z), the extreme-value link."""

    @property
    def mirror(self) -> Link:
        return Loglog()

    def log_cdf(self, z: Array) -> Array:
        return np.where(z < _CLOGLOG_RANGE[0], z, log1mexp(np.exp(np.clip(z, *_CLOGLOG_RANGE))))

    def log_pdf(self, z: Array) -> Array:
        return z - capped_exp(z)

    def log_pdf_gradient(self, z: Array) -> Array:
        return 1 - capped_exp(z)

    def quantile(self, probability: Any) -> Any:
        return np.log(-np.log1p(-probability))

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.switch(
            z < _CLOGLOG_RANGE[0], z, pt.log1mexp(-pt.exp(pt.clip(z, *_CLOGLOG_RANGE)))
        )


class Loglog(Link):
    """F(z) = exp(-e^-z), the mirror image of `Cloglog`."""

    @property
    def mirror(self) -> Link:
        return Cloglog()

    def log_cdf(self, z: Array) -> Array:
        return -capped_exp(-z)

    def log_pdf(self, z: Array) -> Array:
        return self.mirror.log_pdf(-z)

    def log_pdf_gradient(self, z: Array) -> Array:
        return -self.mirror.log_pdf_gradient(-z)

    def quantile(self, probability: Any) -> Any:
        return -np.log(-np.log(probability))

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return -pt.exp(pt.minimum(-z, LARGEST_EXPONENT))

    def gradient(self, z: Array) -> Array:
        return capped_exp(-z)

    def expand(self, z: Array) -> tuple[Array, Array, Array]:
        first = self.gradient(z)
        return -first, first, -first


@dataclass(frozen=True)
class Gosset(Link):
    """Student's t distribution function."""

    nu: float

    @property
    def tail_power(self) -> float:
        return self.nu

    def log_cdf(self, z: Array) -> Array:
        if self.nu % 2 or self.nu > _MOST_POLYNOMIAL_NU:
            return np.log(special.stdtr(self.nu, z))
        # F is the incomplete beta function I_x(a, a) at a = nu/2 and logit x = 2 asinh(z/√nu).
        # For a whole a, that is x^a times a polynomial in 1 - x with positive coefficients.
        a, log_x = int(self.nu) // 2, -softplus(-2 * np.arcsinh(z / np.sqrt(self.nu)))
        coefficients = [comb(a - 1 + j, j) for j in reversed(range(a))]
        return a * log_x + np.log(np.polyval(coefficients, -np.expm1(log_x)))

    def log_pdf(self, z: Array) -> Array:
        nu = self.nu
        return -(nu + 1) / 2 * np.log1p(z * z / nu) - special.betaln(nu / 2, 0.5) - np.log(nu) / 2

    def log_pdf_gradient(self, z: Array) -> Array:
        return -(self.nu + 1) * z / (self.nu + z * z)

    def quantile(self, probability: Any) -> Any:
        return special.stdtrit(self.nu, probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        # Unlike PyMC's own form, this one has a gradient at 0.
        a, x = np.float64(self.nu / 2), pt.sigmoid(2 * pt.arcsinh(z / np.sqrt(self.nu)))
        return pt.log(pt.betainc(a, a, x))


@dataclass(frozen=True)
class Cauchit(Gosset):
    """Cauchy's distribution function, which is Student's at one degree of freedom."""

    nu: float = 1

    def log_cdf(self, z: Array) -> Array:
        return np.log(np.arctan2(1, -z) / np.pi)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.log(pt.arctan2(1.0, -z) / np.pi)


class Log(Link):
    """F(z) = e^z, so that coefficients are log risk ratios. Each fitted row needs z < 0."""

    domain: ClassVar[tuple[float, float]] = (-np.inf, 0)

    @property
    def mirror(self) -> Link:
        return _LogMirror()

    def log_cdf(self, z: Array) -> Array:
        return np.minimum(z, 0)

    def log_pdf(self, z: Array) -> Array:
        return self.log_cdf(z)

    def log_pdf_gradient(self, z: Array) -> Array:
        return np.ones_like(z)

    def quantile(self, probability: Any) -> Any:
        return np.log(probability)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        return z

    def log_trials(self, z: Array, successes: Array, failures: Array) -> Array:
        return np.where(z < 0, super().log_trials(z, successes, failures), -np.inf)


class _LogMirror(Link):
    """F(z) = 1 - e^-z, the mirror image of `Log`."""

    @property
    def mirror(self) -> Link:
        return Log()

    def log_cdf(self, z: Array) -> Array:
        return log1mexp(np.maximum(z, 0))

    def log_pdf(self, z: Array) -> Array:
        return -z

    def log_pdf_gradient(self, z: Array) -> Array:
        return -np.ones_like(z)

    def pymc_log_cdf(self, z: Tensor) -> Tensor:
        import pytensor.tensor as pt

        return pt.log1mexp(-z)


LINKS = {
    "logit": Logit,
    "probit": Probit,
    "cloglog": Cloglog,
    "loglog": Loglog,
    "cauchit": Cauchit,
    "gosset": Gosset,
    "log": Log,
}


def make_link(name: str, nu: float | None) -> Link:
    """Return the link of that name. Only "gosset" takes `nu`, which is 4 unless given."""
    if name == "gosset":
        return Gosset(4 if nu is None else nu)
    if nu is not None:
        raise SpecError(f"'nu' belongs to the 'gosset' link, not to '{name}'.")
    return LINKS[name]()
