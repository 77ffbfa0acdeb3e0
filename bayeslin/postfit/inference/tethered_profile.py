"""The profile of a group term's sd or correlation, as a curve to draw."""

from dataclasses import dataclass

import numpy as np
import scipy  # It loads its slow `interpolate` on first use.

from bayeslin._utils.arrays import Array
from bayeslin._utils.hessian import positive_definite
from bayeslin.solvers.marginal.descent import descend
from bayeslin.solvers.marginal.objective import Evaluation
from bayeslin.solvers.marginal.tether import Quantity, Tether

# The shares of the way to each end at which the profile is found. They crowd about its peak.
_SHARES = np.linspace(0, 1, 21) ** 2
_SLACK = 0.3  # The tether's sd, as a share of the step between two points.
_TOLERANCE = 1e-4  # Of each minimum, as a squared distance in standard errors.
_NUDGE = 0.1  # In standard errors. At an sd of 0 every gradient vanishes.
_HOPELESS = 12.0  # A side ends where the log likelihood has fallen this far.


@dataclass(frozen=True, eq=False)
class TetheredProfile:
    """The marginal loss with one reported entry held. `at` is its minimum."""

    at: Evaluation
    entry: int

    def minima(self, targets: Array) -> Array:
        """Return the least loss at each target, which is held level beyond the points reached."""
        at, problem = self.at, self.at.objective.problem
        quantity = Quantity(problem, self.entry)
        power = 2 if quantity.ends[0] == 0 else 1  # An sd is tethered by its variance.
        root = positive_definite(at.curvature.hessian).root
        nudge = _NUDGE * np.random.default_rng(0).standard_normal(len(root)) @ root
        nudge[: len(problem)] = 0
        estimate = quantity.reported(quantity.read(at).value)
        found = {estimate: at.value} if np.isfinite(estimate) else {}
        origin = np.nan_to_num(estimate)
        for end in (targets.min(), targets.max()):
            centres, last = (origin + _SHARES * (end - origin)) ** power, at
            for centre, step in zip(centres[1:], np.abs(np.diff(centres)), strict=True):
                if np.isclose(end, origin) or last.loss > at.loss + _HOPELESS:
                    break
                tether = Tether(quantity, centre, _SLACK * step, 0.0)
                start = last if last is not at else at.moved_to(at.point + nudge) or at
                last = tether.on(descend(tether.on(start), _TOLERANCE).at)
                found[quantity.reported(last.reading.value)] = last.height
        reached, losses = np.array(sorted(found.items())).T
        return scipy.interpolate.PchipInterpolator(reached, losses)(targets.clip(*reached[[0, -1]]))
