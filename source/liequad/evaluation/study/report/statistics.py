"""Figures from learning curves and from a few seeds."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.stats


def steps_to_90(steps: Sequence[float], returns: Sequence[float]) -> float:
    """The env steps at which a curve, joined by straight lines, first reaches 90% of its peak.

    A curve that starts below zero has to come 90% of the way from its start, since 90% of a negative peak is above it.
    """
    floor = min(0.0, returns[0])
    level = floor + 0.9 * (max(returns) - floor)
    reached = next(index for index, value in enumerate(returns) if value >= level)
    segment = slice(max(0, reached - 1), reached + 1)
    return float(np.interp(level, returns[segment], steps[segment]))


def spread(values: Sequence[float]) -> float | None:
    """The sample standard deviation, which one value does not have."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


class Estimate(NamedTuple):
    """A value and its 95% interval, which takes two seeds on each side."""

    value: float | None
    low: float | None = None
    high: float | None = None

    @property
    def is_significant(self) -> bool:
        """Whether the interval excludes zero."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def difference(values: Sequence[float], baseline: Sequence[float]) -> tuple[Estimate, Estimate]:
    """How far the mean lies above the baseline's, and the same as a percentage of the baseline's size.

    The interval is Welch's. That of the percentage is the same one over the baseline's mean.
    """
    base = float(np.mean(baseline))
    gap = Estimate(float(np.mean(values)) - base)
    if min(len(values), len(baseline)) > 1:
        # SciPy warns about a side whose values are all equal, and handles it.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            test: Any = scipy.stats.ttest_ind(values, baseline, equal_var=False)
            is_exact = not spread(values) and not spread(baseline)
            gap = Estimate(gap.value, *([gap.value] * 2 if is_exact else map(float, test.confidence_interval())))
    if min(baseline) <= 0 <= max(baseline):
        return gap, Estimate(None)
    return gap, Estimate(*(None if value is None else 100 * value / abs(base) for value in gap))
