"""What a fit knows of its model without the data: enough to label, describe and predict."""

from dataclasses import dataclass

from bayeslin.data.table import Encoder
from bayeslin.layout import Layout
from bayeslin.likelihoods.base import Likelihood
from bayeslin.spec import Spec


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Any model that has the verbs.

    Attributes
    ----------
    title
        Its statistical name, such as "Lasso".
    formula
        Its formula, or None if it was made from arrays.
    layout
        The labels of its reported vector.
    encoder
        Turns new rows into its features.
    response
        The response's name, or None for a ranking from pairs.
    rows, count, dropped
        The rows used, their summed weights, and the rows left out for a missing value.
    remarks
        What a reader must know to interpret the coefficients.
    """

    title: str
    formula: str | None
    layout: Layout
    encoder: Encoder
    response: str | None
    rows: int
    count: float
    dropped: int
    remarks: tuple[str, ...]

    @property
    def heading(self) -> str:
        """The name and the formula."""
        return f"{self.title}: {self.formula}" if self.formula else self.title

    @property
    def rows_text(self) -> str:
        """The rows used and dropped, in words."""
        text = f"{self.rows:,} {'pairs' if self.response is None else 'rows'}"
        if self.count != self.rows:
            text += f" of total weight {self.count:,.6g}"
        return text + (
            f", after dropping {self.dropped:,} with missing values" if self.dropped else ""
        )


@dataclass(frozen=True, eq=False)
class LinearBlueprint(Blueprint):
    """A linear model: its spec, and its likelihood with the classes that it learned."""

    spec: Spec
    likelihood: Likelihood
