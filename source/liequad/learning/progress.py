"""One line about training every second or so, in the units that a user thinks in."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

_SHOWN = {
    "Metrics/reference/position_rmse_cm": "position {:5.1f} cm",
    "Metrics/reference/heading_rmse_deg": "heading {:5.1f}°",
    "Metrics/reference/final_error_deg": "final error {:5.1f}°",
    "Metrics/success": "success {:4.0%}",
    "Episode_Termination/time_out": "survive {:4.0%}",
    "Metrics/reference/gates_passed": "gates {:4.1f}",
    "Episode_Termination/finished": "finish {:4.0%}",
}


class Progress:
    """Errors are RMSEs over training episodes, with their hard starts and exploration noise."""

    def __init__(self, total_steps: int) -> None:
        self._total = total_steps
        self._start = self._printed = time.perf_counter()
        self._values: dict[str, list[Any]] = defaultdict(list)

    def update(self, steps: int, logs: Iterable[Mapping[str, Any]]) -> None:
        """Note that `steps` env steps are done, and the env's `extras["log"]` since the last call."""
        for log in logs:
            for key in _SHOWN.keys() & log.keys():
                self._values[key].append(log[key])
        now = time.perf_counter()
        elapsed = now - self._start
        if now - self._printed < max(1.0, elapsed / 20) and steps < self._total:
            return
        shown = [text.format(fmean(map(float, self._values[key]))) for key, text in _SHOWN.items() if self._values[key]]
        left = elapsed * (self._total - steps) / steps
        pace = f"{steps / self._total:4.0%}  {steps:>11,} steps  {steps / elapsed:>9,.0f}/s  {left:4.0f} s left"
        print("  ".join([pace, *shown]), flush=True)
        self._printed = now
        self._values.clear()
