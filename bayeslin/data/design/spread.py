"""The mean and spread of a column, in a form that adds up over parts of the data."""

import math
from dataclasses import dataclass, replace

from bayeslin._utils.arrays import Array
from bayeslin.errors import DataError


@dataclass(frozen=True)
class Spread:
    """A column's total weight, mean, squared deviations, range and length. Parts add up."""

    total: float
    mean: float
    squares: float
    low: float
    high: float
    rows: int

    @classmethod
    def of(cls, x: Array, weights: Array | None) -> "Spread":
        """Measure at least one value."""
        total = float(len(x) if weights is None else weights.sum())
        mean = float((x if weights is None else x * weights).sum()) / total
        deviations = x - mean
        squares = float(deviations @ (deviations if weights is None else deviations * weights))
        return cls(total, mean, squares, x.min(), x.max(), len(x))

    def __add__(self, other: "Spread") -> "Spread":
        # Sums of squares about each part's own mean cancel no digits (Chan, Golub and LeVeque).
        total, gap = self.total + other.total, other.mean - self.mean
        return Spread(
            total,
            self.mean + gap * other.total / total,
            self.squares + other.squares + gap * gap * self.total * other.total / total,
            min(self.low, other.low),
            max(self.high, other.high),
            self.rows + other.rows,
        )

    def rescaled(self, factor: float) -> "Spread":
        """Return the spread with every weight multiplied by `factor`."""
        return replace(self, total=factor * self.total, squares=factor * self.squares)

    def by_rows(self) -> "Spread":
        """Return the spread under sampling weights, which count each row once on average."""
        return self.rescaled(self.rows / self.total)

    def state(
        self, center: float | bool = True, scale: float | bool = True, ddof: float = 1
    ) -> dict[str, float]:
        """Return what scale() remembers, given its options."""
        mean = self.mean if center is True else float(center)
        if scale is True:
            if center is True and self.low == self.high:
                raise DataError("It is constant, so it has no scale. Leave it out.")
            squares = self.squares + self.total * (self.mean - mean) * (self.mean - mean)
            scale = math.sqrt(
                squares / (self.total - ddof if self.total >= ddof + 1 else self.total)
            )
        return {"center": mean, "scale": float(scale or 1)}
