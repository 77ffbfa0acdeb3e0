"""The rows that an effect is averaged over, with their variables as the user knows them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.formula.encoder import FormulaEncoder, FormulaReader
from bayeslin.data.formula.expressions import parse_expression
from bayeslin.data.frames.conversion import Frame, to_pandas
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.limits import require_memory
from bayeslin.objective.problem import Problem
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo
from bayeslin.postfit.predict.new_rows import Block, NewRows
from bayeslin.postfit.predict.retained_rows import affordable_rows, some_rows

_STEPWISE = re.compile(r"[<>%]|[=!]=|//|\b(floor|ceil|round|sign)\(")


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """Complete rows, in which any variable can be set to other values.

    Attributes
    ----------
    frame, arrays
        The columns by name, and the roles that no column holds.
    encoded
        The rows as they are, with their weights.
    origin
        Which rows these are, in words.
    """

    info: ModelInfo
    frame: pd.DataFrame
    arrays: Mapping[str, Any]
    encoded: Block
    origin: str

    @classmethod
    def of(
        cls, info: ModelInfo, problem: Problem | None, data: Any, arrays: Mapping[str, Any]
    ) -> Self:
        """Return the rows of `data`, or else those that the fit keeps of its training rows."""
        if data is not None:
            rows = info.read(data, arrays)
            weights = arrays.get("weights", info.roles("everything").get("weights"))
            named = info.formula and isinstance(weights, str)
            if "weights" in arrays or (named and weights in to_pandas(data)):
                rows = NewRows(rows.encoder, data, {**rows.roles, "weights": weights})
            return cls._complete(info, rows, arrays, None)
        if arrays:
            raise SpecError(f"'{next(iter(arrays))}' describes rows, so pass their data too.")
        if info.retained:
            frame, arrays = info.retained.frame, info.retained.arrays
            rows = info.read(frame, arrays, "everything")
            return cls._complete(info, rows, arrays, info.rows)
        if info.formula or problem is None:
            raise SpecError(
                "This fit keeps no rows as they were given. Pass the data to average over, in "
                "memory: a sample of it will do."
            )
        block = info.training(problem, affordable_rows(len(info.encoder.terms)))
        return cls._of_block(info, block, info.rows)

    @classmethod
    def _complete(
        cls, info: ModelInfo, rows: NewRows, arrays: Mapping[str, Any], total: int | None
    ) -> Self:
        table = rows.table()
        block = Block.of(table)
        if not len(block):
            raise DataError("No row of the data is complete, so there is nothing to average over.")
        if not info.formula:
            return cls._of_block(info, block, total)
        frame = to_pandas(rows.data)
        frame = frame.set_axis(frame.columns.astype(str), axis=1)
        frame = frame if table.kept.all() else frame[table.kept]
        given = {role: block.roles[role].to_numpy() for role in arrays.keys() & block.roles.keys()}
        return cls(info, frame, given, block, _origin(len(block), total))

    @classmethod
    def _of_block(cls, info: ModelInfo, block: Block, total: int | None) -> Self:
        X: Any = block.features
        require_memory(24.0 * X.shape[0] * X.shape[1], "A dense copy of the rows", "Pass fewer.")
        frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X, None, info.encoder.terms)
        given = {"offset": block.roles["offset"].to_numpy()} if "offset" in block.roles else {}
        return cls(info, frame, given, block, _origin(len(block), total))

    def thinned(self, most: int) -> "ReferenceGrid":
        """Return at most this many of the rows."""
        if len(self.frame) <= most:
            return self
        rows = some_rows(len(self.frame), most)
        arrays = {role: values[rows] for role, values in self.arrays.items()}
        origin = f"a fixed sample of {most:,} from {self.origin}"
        frame = self.frame.iloc[rows]
        return ReferenceGrid(self.info, frame, arrays, self.encoded.take(rows), origin)

    @cached_property
    def shares(self) -> Array:
        """The rows' weights, which sum to 1."""
        return self.encoded.weights / self.encoded.weights.sum()

    @cached_property
    def plain(self) -> dict[str, int]:
        """The numbers that enter the predictor only as one feature, and that one's position."""
        encoder, offset = self.info.encoder, self.info.roles("predictor").get("offset")
        if not isinstance(self.info, LinearInfo):
            return {}
        if not isinstance(encoder, FormulaEncoder):
            return {name: at for at, name in enumerate(encoder.terms)}
        columns = Frame(self.frame)
        return {
            name: at
            for name, at in encoder.plain.items()
            if columns[name].dtype.kind in "iuf" and name not in (offset or "")
        }

    def block(self, changes: Mapping[str, Any]) -> Block:
        """Return the encoded rows, with some variables set to a value or to an array."""
        frame = self.frame.copy(deep=False)
        for name, values in changes.items():
            frame[name] = values
        data = frame if self.info.formula else frame.to_numpy(float)
        block = self.info.read(data, self.arrays).whole()
        if len(block) < len(frame):
            raise DataError(f"The formula has no value at some settings of {listing(changes)}.")
        return block

    def check(self, variable: object) -> str:
        """Return the name of a variable that the model's features are made from."""
        return check_choice("variable", variable, self.info.encoder.variables)

    def levels(self, variable: str) -> list[Any] | None:
        """Return a variable's levels, in order, or None if it is used as a number."""
        column, learned = self.frame[variable], self._learned(variable)
        if column.dtype.kind in "iuf" and not learned:
            return None
        seen = column.drop_duplicates().sort_values().tolist()
        flags = isinstance(seen[0], bool)
        for levels in learned:
            if set(seen) <= set(levels) and flags == isinstance(levels[0], bool):
                return list(levels)
        if flags:
            return [False, True]
        return None if column.dtype.kind in "iuf" else seen

    def has_steps(self, variable: str) -> bool:
        """Whether a factor such as I(x > 3) is made from a variable that is used as a number."""
        factors = (part for term in self.info.encoder.groups for part in term.split(":"))
        cut = any(variable in factor and _STEPWISE.search(factor) for factor in factors)
        return (cut or bool(self._learned(variable))) and self.levels(variable) is None

    def _learned(self, variable: str) -> list[Any]:
        encoder = self.info.encoder
        factors = encoder.memory.levels if isinstance(encoder, FormulaReader) else {}
        return [
            levels
            for name, levels in factors.items()
            if name == variable
            or (name not in encoder.variables and variable in parse_expression(name).variables)
        ]


def _origin(count: int, total: int | None) -> str:
    if total is None:
        return f"the {count:,} rows given"
    training = f"the {total:,} training rows"
    return training if count == total else f"a fixed sample of {count:,} of {training}"
