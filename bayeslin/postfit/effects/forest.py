"""A table of estimates with intervals, which can be drawn as a forest plot."""

from dataclasses import dataclass, field
from typing import Any

from bayeslin._utils.report import Report
from bayeslin.plots import questions


@dataclass(frozen=True, eq=False, repr=False)
class EffectTable(Report):
    """Ratios, marginal effects, contrasts or hypotheses, one to a row.

    Attributes
    ----------
    quantity, level
        What the estimates are, in words, and their intervals' coverage.
    is_ratio
        Whether no effect is 1, and not 0.

    Examples
    --------
    >>> fit = bl.Model("stack_loss ~ air_flow", bl.datasets.load("stackloss")).mle()
    >>> fit.marginal_effects().to_frame().columns.tolist()
    ['effect', 'se', 'lower', 'upper', 'p']
    """

    quantity: str = field(kw_only=True)
    level: float = field(kw_only=True)
    is_ratio: bool = field(default=False, kw_only=True)

    def plot(self, ax: Any = None) -> Any:
        """Draw a forest plot, with any p-values beside it. Ratios are on a log scale.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on; by default new ones.

        Returns
        -------
        Axes

        Examples
        --------
        >>> fit = bl.Model("vote ~ age", bl.datasets.load("anes96"), likelihood="bernoulli").mle()
        >>> fit.ratios().plot().get_xscale()
        'log'
        """
        frame = self.frame
        place = list(frame.columns).index("effect") if "effect" in frame else 0
        table = frame.iloc[:, place:].assign(estimate=frame.iloc[:, place].to_numpy())
        table = table.rename(index=self.label)
        for name in frame.columns[:place]:  # These columns say which subgroup a row is of.
            table.index = [
                f"{row}, {name} = {at}" for row, at in zip(table.index, frame[name], strict=True)
            ]
        label = f"{self.quantity}, with {100 * self.level:g}% intervals"
        return questions.effects(
            table, label, self.heading, self.estimator, ratio=self.is_ratio, ax=ax
        )
