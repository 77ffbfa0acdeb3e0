"""The rows that an effect is averaged over, with their variables as the user knows them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayeslin._utils.arguments import check_choice
from bayeslin._utils.arrays import Array
from bayeslin.data.dask.alignment import is_dask
from bayeslin.data.design.matrix import Design
from bayeslin.data.design.rows import Rows
from bayeslin.data.formula.encoder import FormulaEncoder, FormulaReader
from bayeslin.data.formula.expressions import parse_expression
from bayeslin.data.formula.reading import role_expression
from bayeslin.data.frames.conversion import Frame, to_pandas
from bayeslin.errors import DataError, SpecError, listing
from bayeslin.objective.problem import Problem
from bayeslin.postfit.effects.derivatives import Derivatives, differentiate
from bayeslin.postfit.effects.outcome import carried_columns
from bayeslin.postfit.effects.shifts import (
    Shifts,
    linear_columns,
    side_by_side,
    smooths_of,
    typical_rows,
)
from bayeslin.postfit.predict.linear_info import LinearInfo
from bayeslin.postfit.predict.model_info import ModelInfo, Need
from bayeslin.postfit.predict.new_rows import Block, NewRows
from bayeslin.postfit.predict.retained_rows import is_indicator

_STEPWISE = re.compile(r"[<>%]|[=!]=|//|\b(floor|ceil|round|sign)\(")  # In a formula's syntax.
_MOST_SUBGROUPS = 200  # A column with more values is a measurement, not a grouping.
_DASK_SAMPLE = 100_000  # The rows of a Dask frame that are brought into memory.


@dataclass(frozen=True, eq=False)
class Settings:
    """Versions of a grid's rows that share one encoding.

    Attributes
    ----------
    rows
        Encodes the rows at some positions. It is called when they are needed, to save memory.
    shifts
        How the versions differ from those rows.
    emphasis
        What each row's weight is multiplied by, from 0 to 1.
    """

    rows: Callable[[Any], Block]
    shifts: Shifts
    emphasis: Any = 1.0


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """Complete rows, in which any variable can be set to other values.

    Attributes
    ----------
    frame, arrays
        The columns by name, and the roles that no column holds. A linear model made from arrays
        has no frame, since its variables are its features.
    encoded
        The rows as they are, with their weights.
    origin
        Which rows these are, in words.
    fraction
        Their share of the rows that they stand for, which is below 1 for a sample from Dask.
    is_training
        Whether they are the training rows of a frame, whose other columns are then at hand.
    need
        What is read of a row, if that is more than its mean needs.
    """

    info: ModelInfo
    frame: pd.DataFrame | None
    arrays: Mapping[str, Any]
    encoded: Block
    origin: str
    fraction: float = 1.0
    is_training: bool = False
    need: Need | None = None

    @classmethod
    def of(
        cls, info: ModelInfo, problem: Problem | None, data: Any, arrays: Mapping[str, Any]
    ) -> Self:
        """Return the rows of `data`, or else the training rows."""
        training = f"the {info.rows:,} training rows"
        if data is not None and is_dask(data):
            return cls._of_dask(info, data, arrays)
        if data is not None:
            rows = info.read(data, arrays, info.mean_needs)
            weights = arrays.get("weights", info.roles("everything").get("weights"))
            named = info.formula and isinstance(weights, str)
            if "weights" in arrays or (named and weights in to_pandas(data)):
                rows = NewRows(rows.encoder, data, {**rows.roles, "weights": weights})
            return cls._complete(info, rows, arrays)
        if arrays:
            raise SpecError(f"'{next(iter(arrays))}' describes rows, so pass their data too.")
        if info.retained:
            info.retained.require_unchanged()
            frame, arrays = info.retained.frame, info.retained.arrays
            if info.dropped and info.encoder.groupings:  # A row may lack nothing but its group.
                kept = info.for_groups("known").read(frame, arrays, "everything").table().kept
                frame, arrays = frame[kept], {role: at[kept] for role, at in arrays.items()}
            grid = cls._complete(info, info.read(frame, arrays, "everything"), arrays)
            return replace(grid, origin=training, is_training=True)
        if info.formula or problem is None:
            raise SpecError(
                "This fit keeps no rows as they were given. Pass the data to average over."
            )
        grid = cls(info, None, {}, info.training(problem, info.rows), training)
        return grid if isinstance(problem.rows, Rows) else grid._sampled_from(info.rows)

    @classmethod
    def _complete(cls, info: ModelInfo, rows: NewRows, arrays: Mapping[str, Any]) -> Self:
        table = rows.table()
        block = Block.of(table)
        if not len(block):
            raise DataError("No row of the data is complete, so there is nothing to average over.")
        frame = None
        if info.formula:
            frame = to_pandas(rows.data)
            frame = frame.set_axis(frame.columns.astype(str), axis=1)
            frame = frame if table.kept.all() else frame[table.kept]
        elif not isinstance(info, LinearInfo):
            X: Any = block.features
            frame = pd.DataFrame(X.toarray() if sparse.issparse(X) else X, None, info.encoder.terms)
        given = {role: block.roles[role].to_numpy() for role in arrays.keys() & block.roles.keys()}
        return cls(info, frame, given, block, f"the {len(block):,} rows given")

    @classmethod
    def _of_dask(cls, info: ModelInfo, data: Any, arrays: Mapping[str, Any]) -> Self:
        if not hasattr(data, "columns") or any(map(np.ndim, arrays.values())):
            raise SpecError(
                "To average over Dask data, pass a frame, and name its columns for any offset or "
                "weights. Otherwise compute the rows first."
            )
        total = len(data)
        sample = data.sample(frac=min(_DASK_SAMPLE / max(total, 1), 1), random_state=0).compute()
        grid = cls.of(info, None, sample, arrays)
        complete = round(total * len(grid) / len(sample))
        return replace(grid, origin=f"the {complete:,} rows given")._sampled_from(complete)

    def _sampled_from(self, total: int) -> Self:
        if len(self) >= total:
            return self
        origin = f"a fixed sample of {len(self):,} of {self.origin}"
        return replace(self, origin=origin, fraction=len(self) / total)

    def __len__(self) -> int:
        return len(self.encoded)

    @property
    def is_sample(self) -> bool:
        """Whether the rows stand for more, so that an average over them has a sampling error."""
        return self.fraction < 1

    @cached_property
    def shares(self) -> Array:
        """The rows' weights, which sum to 1."""
        return self.encoded.weights / self.encoded.weights.sum()

    def take(self, rows: Array) -> Self:
        """Return the rows at these positions."""
        frame = None if self.frame is None else self.frame.iloc[rows]
        arrays = {role: values[rows] for role, values in self.arrays.items()}
        return replace(self, frame=frame, arrays=arrays, encoded=self.encoded.take(rows))

    def subgroups(self, by: object) -> dict[Any, Array]:
        """Return the positions of the rows at each value of any column."""
        if not isinstance(by, str):
            raise SpecError(f"'by' is the name of one column, not {by!r}.")
        if by in self.info.encoder.variables or self.frame is None:
            labels = self.column(self.check(by))
        else:
            known = self.info.for_groups("known")
            labels = known.training_column(by) if self.is_training else Frame(self.frame)[by]
        codes, values = pd.factorize(pd.Series(labels), sort=True, use_na_sentinel=False)
        if len(values) > _MOST_SUBGROUPS:
            raise SpecError(
                f"'{by}' has {len(values):,} values, and 'by' takes at most {_MOST_SUBGROUPS}. "
                "Group them in a new column."
            )
        rows = {value: np.flatnonzero(codes == code) for code, value in enumerate(values.tolist())}
        return {value: own for value, own in rows.items() if self.shares[own].any()}

    def check(self, variable: object) -> str:
        """Return the name of a variable that the model's features are made from."""
        return check_choice("variable", variable, self.info.encoder.variables)

    def column(self, variable: str) -> pd.Series:
        """Return a variable's values."""
        if self.frame is not None:
            return self.frame[variable]
        values: Any = self.encoded.features[:, [self.plain[variable]]]
        values = (values.toarray() if sparse.issparse(values) else values)[:, 0]
        # Undoing the centring of training rows can leave round-off in a 0 or a 1.
        return pd.Series(values.round() if is_indicator(values) else values)

    @cached_property
    def plain(self) -> dict[str, int]:
        """The numbers that enter the predictor only as one feature, and that one's position."""
        encoder = self.info.encoder
        if not isinstance(self.info, LinearInfo):
            return {}
        if self.frame is None or not isinstance(encoder, FormulaEncoder):
            return {name: at for at, name in enumerate(encoder.terms)}
        return {
            name: at
            for name, at in encoder.plain.items()
            if self.frame[name].dtype.kind in "iuf" and name not in self._role_variables
        }

    def is_indicator(self, variable: str) -> bool:
        """Whether a number takes only the values 0 and 1, so that it has a step and no slope."""
        if self.info.indicators is not None:
            return variable in self.info.indicators
        column = self.column(variable)
        return column.dtype.kind in "iuf" and is_indicator(column) and column.nunique() == 2

    def levels(self, variable: str) -> list[Any] | None:
        """Return a factor's levels in order, 0 and 1 for an indicator, or else None."""
        if factor := self._factor(variable):
            return list(self._learned(variable)[factor])
        if variable in self.plain or self.column(variable).dtype.kind in "iuf":
            return [0, 1] if self.is_indicator(variable) else None
        seen = self._seen(variable)
        return [False, True] if isinstance(seen[0], bool) else seen

    def reference(self, variable: str) -> int:
        """Return the position of the level that the formula codes as all zeros, or else 0."""
        factor = self._factor(variable)
        contrast = parse_expression(factor).contrast if factor and factor != variable else None
        if factor is None or contrast is None:
            return 0
        _, matrix = contrast.code(factor, self._learned(variable)[factor], reduced=True)
        return int(np.argmax(abs(matrix).sum(axis=1) == 0))

    def is_factor(self, variable: str) -> bool:
        """Whether the formula reads a variable as labels or as true and false, not as a number."""
        if variable in self.plain:
            return False
        return self.column(variable).dtype.kind not in "iuf" or self._factor(variable) is not None

    def has_steps(self, variable: str) -> bool:
        """Whether a factor such as I(x > 3) is made from a variable that is used as a number."""
        factors = (part for term in self.info.encoder.groups for part in term.split(":"))
        cut = any(variable in factor and _STEPWISE.search(factor) for factor in factors)
        return cut or bool(self._learned(variable))

    def reaches_empty_cell(self, variable: str) -> bool:
        """Whether some level would put a row where an interaction has no estimate."""
        if not getattr(self.info.encoder, "aliased", ()):
            return False
        try:
            for level in self.levels(variable) or ():
                self._block({variable: level}, slice(None))
        except DataError:
            return True
        return False

    def settings(self, values: Mapping[str, Any]) -> list[Settings]:
        """Return a version of the rows for each place in some equally long lists of values."""
        count, variables = len(next(iter(values.values()))), set(values)
        cleared, alone = self._made_from(variables)
        # Typical rows number about the columns of one level, and pay if the levels are more.
        few = cleared is not None and len(cleared) < count**2
        if cleared is None or not (alone or (few and self._enters_by_products(variables))):
            each = ({name: at[place] for name, at in values.items()} for place in range(count))
            same = Shifts.of_offset([0])
            return [Settings(partial(self._block, changes), same) for changes in each]
        typical, mixes = (
            (np.zeros(1, int), np.empty(0)) if alone else self._typical(variables, cleared)
        )
        if variables <= self.plain.keys():
            own = np.column_stack([_numbers(name, values[name]) for name in sorted(values)])
        else:
            repeated = {name: [at for at in each for _ in typical] for name, each in values.items()}
            own = self._columns(repeated, np.tile(typical, count))[:, cleared]
        own = sparse.csr_array(own)
        placed = own.data, np.array(cleared)[own.indices], own.indptr
        features = sparse.csr_array(placed, (own.shape[0], max(cleared, default=0) + 1))
        shifts = Shifts(features, np.zeros(count), cleared, len(mixes))
        return [Settings(shifts.carried_by(self.encoded, mixes).take, shifts)]

    def with_values(self, values: Mapping[str, Any]) -> Block:
        """Return all the rows, with some variables each set to one value."""
        if self.frame is not None:
            return self._block(values, slice(None))
        features = Design(self.encoded.features).dense().copy()
        features[:, [self.plain[name] for name in values]] = list(values.values())
        return replace(self.encoded, features=features)

    def derivatives(self, variable: str) -> Derivatives:
        """Return each row's derivative in a number: of features, offset and carried columns."""

        def features(rows: Array, values: Array) -> sparse.csr_array:
            block = self._block({variable: values}, rows)
            moving = sparse.csr_array(block.features[:, columns]) @ places
            others = [block.offset, *(block.roles[key] for key in carried_columns(self.info))]
            return sparse.hstack([moving, sparse.csr_array(np.column_stack(others))], "csr")

        columns = [at for at, names in enumerate(self._inputs) if variable in names]
        places = sparse.eye_array(len(self._inputs), format="csr")[columns]
        x = self.column(variable).to_numpy(float)
        return differentiate(features, x, (x.min(), x.max()) if np.ptp(x) else (-np.inf, np.inf))

    def _block(self, changes: Mapping[str, Any], rows: Any) -> Block:
        """Encode the rows at some positions, with variables set to a value or to one for each."""
        assert self.frame is not None
        frame = self.frame.iloc[rows].copy(deep=False)
        for name, values in changes.items():
            frame[name] = values
        arrays = {role: values[rows] for role, values in self.arrays.items()}
        data = frame if self.info.formula else frame.to_numpy(float)
        block = self.info.read(data, arrays, self.need or self.info.mean_needs).whole()
        if len(block) < len(frame):
            raise DataError(f"The formula has no value at some settings of {listing(changes)}.")
        return block

    @cached_property
    def _inputs(self) -> tuple[frozenset[str], ...]:
        """The variables that each feature may depend on."""
        encoder = self.info.encoder
        if isinstance(encoder, FormulaEncoder):
            return encoder.inputs
        return (frozenset(encoder.variables),) * self.encoded.features.shape[1]

    def _columns(self, changes: Mapping[str, Any], rows: Any) -> Any:
        assert isinstance(self.info, LinearInfo)
        return linear_columns(self.info, self._block(changes, rows))

    def _made_from(self, variables: set[str]) -> tuple[list[int] | None, bool]:
        """Return the `linear_columns` that some variables make, and whether they do so alone.

        There are none if the variables enter the model in any other way too.
        """
        encoder = self.info.encoder
        if variables <= self.plain.keys():
            return [self.plain[name] for name in sorted(variables)], True
        if not (isinstance(self.info, LinearInfo) and isinstance(encoder, FormulaEncoder)):
            return None, False
        grouped = (term for each in encoder.expansion.formula.group_terms for term in each.columns)
        readers = [*chain(*grouped), *getattr(encoder, "submodels", {}).values()]
        if variables & self._role_variables.union(*(each.variables for each in readers)):
            return None, False
        inputs = list(self._inputs)
        for smooth in smooths_of(self.info):
            read = encoder.curves[smooth.name].coding.term.factor.variables
            inputs += [frozenset(read)] * len(smooth.levels)
        columns = [at for at, names in enumerate(inputs) if names & variables]
        return columns, all(inputs[at] <= variables for at in columns)

    def _enters_by_products(self, variables: set[str]) -> bool:
        """Whether they are one factor, whose coding only multiplies what other variables make."""
        encoder, name = self.info.encoder, min(variables)
        assert isinstance(encoder, FormulaEncoder)
        smooths = [smooth.factor for smooth in encoder.expansion.smooths]
        factors = [*chain(*encoder.expansion.terms), *smooths]
        readers = {each.name: each for each in factors if name in each.variables}
        own = self._factor(name)
        alone = own in readers and len(readers) == len(variables) == len(readers[own].variables)
        return alone and not encoder.aliased

    def _typical(self, variables: set[str], columns: list[int]) -> tuple[Array, Array]:
        """Return `typical_rows` of a factor's columns. Of two levels, one is coded as not zero."""
        (name,) = variables
        probes = (self._columns({name: at}, slice(None)) for at in (self.levels(name) or [])[:2])
        return typical_rows(side_by_side(*(probe[:, columns] for probe in probes)))

    @cached_property
    def _role_variables(self) -> set[str]:
        """The variables that the offset, or another role of the outcome, is made from."""
        frame, roles = Frame(self.frame), self.info.roles(self.info.mean_needs)
        sources = {role: at for role, at in roles.items() if at and role not in self.arrays}
        return {
            name
            for role, at in sources.items()
            for name in role_expression(role, at, frame).variables
        }

    def _seen(self, variable: str) -> list[Any]:
        return self.column(variable).drop_duplicates().sort_values().tolist()

    def _factor(self, variable: str) -> str | None:
        """Return the formula's factor whose levels are a variable's own values, if there is one."""
        learned = self._learned(variable)
        seen = self._seen(variable) if learned else []
        for name, levels in learned.items():
            if set(seen) <= set(levels) and isinstance(seen[0], bool) == isinstance(
                levels[0], bool
            ):
                return name
        return None

    def _learned(self, variable: str) -> dict[str, Any]:
        """Return the levels of each of the formula's factors that reads a variable."""
        encoder = self.info.encoder
        readers = [encoder, *getattr(encoder, "submodels", {}).values()]
        factors = {
            factor.name: reader.memory.levels[factor.name]
            for reader in readers
            if isinstance(reader, FormulaReader)
            for factor in reader.expansion.factors
            if factor.name in reader.memory.levels
        }
        return {
            name: levels
            for name, levels in factors.items()
            if name == variable
            or (name not in encoder.variables and variable in parse_expression(name).variables)
        }


def _numbers(variable: str, values: Any) -> Array:
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)
    if not np.isfinite(numbers).all():
        raise DataError(f"'{variable}' can be set only to finite numbers, not {listing(values)}.")
    return numbers
