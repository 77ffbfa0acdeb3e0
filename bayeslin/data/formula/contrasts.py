"""How a factor's levels become columns. The matrices and the names are formulaic's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from bayeslin import limits
from bayeslin.data.frames.columns import Level
from bayeslin.errors import SpecError, listing, unknown

_PATSY_NAMES = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
CONTRASTS = {
    **{f"contr.{name.lower()}": name.lower() for name in _PATSY_NAMES},
    **{name: name.lower() for name in _PATSY_NAMES},
    "contr.SAS": "SAS",
    "contr.custom": "custom",
}
# These contrasts have dense matrices, and polynomials of high degree lose all their digits.
_MOST_LEVELS = {
    **dict.fromkeys(("helmert", "diff", "custom"), limits.MAX_BASIS_COLUMNS),
    "poly": limits.MAX_DEGREE + 1,
}


@dataclass(frozen=True)
class Contrast:
    """A contrast by name, with the literal arguments that the formula gave it."""

    name: str = "contr.treatment"
    given: list[Any] = field(default_factory=list)
    named: dict[str, Any] = field(default_factory=dict)

    def code(
        self, factor: str, levels: Sequence[Level], *, reduced: bool
    ) -> tuple[list[str], sparse.csr_array]:
        """Return the names of the columns, and a matrix with one row a level."""
        from formulaic.transforms import ContrastsRegistry

        kind = CONTRASTS[self.name]
        if len(levels) > _MOST_LEVELS.get(kind, limits.MAX_COLUMNS):
            raise SpecError(
                f"'{factor}' has {len(levels):,} levels, and the limit under {self.name} is "
                f"{_MOST_LEVELS.get(kind, limits.MAX_COLUMNS):,}. Merge levels, or change contrast."
            )
        named = {"base" if key == "reference" else key: v for key, v in self.named.items()}
        given, levels = self.given, list(levels)
        if kind in ("treatment", "SAS"):
            given = [_level(factor, base, levels) for base in given]
            named = {key: _level(factor, base, levels) for key, base in named.items()}
        try:
            contrast = getattr(ContrastsRegistry, kind)(*given, **named)
            if kind == "custom" and not reduced:  # Without an intercept, each level needs a column.
                contrast = ContrastsRegistry.treatment()
            with np.errstate(all="ignore"):
                matrix = contrast.get_coding_matrix(
                    levels, reduced, sparse=kind not in _MOST_LEVELS
                )
            matrix = sparse.csr_array(matrix, dtype=np.float64)
            if not np.isfinite(matrix.data).all():
                raise ValueError("it is not finite")
        except (TypeError, ValueError, IndexError) as error:
            raise SpecError(
                f"The contrast of '{factor}' does not suit its levels {listing(levels)}: {error}"
            ) from None
        template = contrast.get_factor_format(levels, reduced)
        labels = contrast.get_coding_column_names(levels, reduced)
        return [template.format(name=factor, field=label) for label in labels], matrix


def _level(factor: str, written: Any, levels: list[Level]) -> Level:
    """Find a level by its value or, as R does, by its text."""
    for level in levels:
        if written in (level, str(level)):
            return level
    raise SpecError(unknown(f"level of '{factor}'", written, levels))
