"""Times whole calls, and lays the results out as a table."""

import gc
import time
from dataclasses import dataclass

FAST_ENOUGH = 0.01  # Seconds. Nobody waits for a shorter call, so it has no target.


def timed(call, budget=1.5, most=25):
    """Return the shortest time of a warm call, and its result.

    The first call warms caches and compilers and is not counted. Calls then repeat until `budget`
    seconds are spent.
    """
    result, times = call(), []
    while not times or (sum(times) < budget and len(times) < most):
        del result
        gc.collect()
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


@dataclass(frozen=True)
class Row:
    """One piece of work: our figure and each peer's, in seconds or in effective draws a second.

    Where the figure is a rate, `seconds` is the time of our call.
    """

    work: str
    ours: float
    peers: dict[str, float]
    unit: str = "s"
    target: float | None = None
    note: str = ""
    seconds: float = float("inf")

    def markdown(self):
        """Return the row of the table, against the fastest peer."""
        cells = ["", "", ""]
        if self.peers:
            timing = self.unit == "s"
            peer = (min if timing else max)(self.peers, key=self.peers.get)
            ratio = self.peers[peer] / self.ours if timing else self.ours / self.peers[peer]
            verdict = ""
            if self.target and (self.ours if timing else self.seconds) >= FAST_ENOUGH:
                verdict = f"{self.target:g}×" + ", **missed**" * bool(ratio < self.target)
            cells = [f"{peer}, {self._show(self.peers[peer])}", f"{_round(ratio, 2)}×", verdict]
        return "| " + " | ".join([self.work, self._show(self.ours), *cells, self.note]) + " |"

    def _show(self, figure):
        if self.unit == "s" and figure < 1:
            return f"{_round(figure * 1e3, 3)} ms"
        return f"{_round(figure, 3)} {self.unit}"


HEADER = "| Work | bayeslin | Fastest peer | Ratio | Target | Note |\n|---|--:|--:|--:|---|---|"


def _round(figure, digits):
    return f"{float(f'{figure:.{digits}g}'):,.10g}"
