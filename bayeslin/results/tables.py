"""A titled table with notes, shown as text or as HTML."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A table between a heading and some notes."""

    heading: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return the table's numbers."""
        return self.frame.copy()

    def __repr__(self) -> str:
        table = self.frame.to_string(float_format="{:.4g}".format, na_rep="")
        return "\n\n".join(filter(None, [self.heading, table, "\n".join(self.notes)]))
