"""Learns the range in which a measured value usually lies.

The centre is a median of recent values, of the same weekday once there are enough. The width comes from how far that
same forecast missed each earlier value, so it grows by itself with noise and trend.
"""

from __future__ import annotations

import math
from datetime import date
from itertools import groupby

from msgspec import Struct

RUNS_NEEDED = 7
WEEKS_NEEDED = 3
RUNS_SCORED = 56
RECENT_RUNS = 9
RECENT_WEEKS = 5
LEAST_MARGIN = 0.01
"""As a share of the centre, so that a value that has never moved may still move a little."""


class Sample(Struct, frozen=True):
    day: date
    value: float
    exception: bool


def usual_range(samples: list[Sample], today: date) -> tuple[float, float] | None:
    """`samples` come newest first. None while there are too few."""
    samples = _trusted(samples)
    if len(samples) < RUNS_NEEDED:
        return None
    # Volumes vary in proportion to their size. With a zero or a change of sign there is no proportion.
    proportional = all(sample.value > 0 for sample in samples)
    values = [math.log(sample.value) if proportional else sample.value for sample in samples]
    weekdays: dict[int, list[float]] = {}
    for sample, value in zip(samples, values, strict=True):
        weekdays.setdefault(sample.day.weekday(), []).append(value)

    if len({sample.day for sample in samples if sample.day.weekday() == today.weekday()}) >= WEEKS_NEEDED:
        pools = [pool for pool in weekdays.values() if len(pool) >= WEEKS_NEEDED]
        margin = _margin([miss for pool in pools for miss in _misses(pool, RECENT_WEEKS, RUNS_SCORED // len(pools))])
        lowest = highest = _median(weekdays[today.weekday()][:RECENT_WEEKS])
    else:
        margin = _margin(_misses(values, RECENT_RUNS, RUNS_SCORED))
        lowest = highest = _median(values[:RECENT_RUNS])
        # One weekend is enough to tell that weekends differ, if both of its days say so.
        weekend = weekdays.get(5, []) + weekdays.get(6, [])
        differs = len(weekend) >= 2 and (max(weekend) < lowest - margin or min(weekend) > highest + margin)
        if differs and today.weekday() >= 5:
            lowest, highest = min(weekend), max(weekend)

    if proportional:
        margin = max(margin, LEAST_MARGIN)
        return math.exp(lowest - margin), math.exp(min(highest + margin, 700))
    margin = max(margin, LEAST_MARGIN * abs(highest))
    return lowest - margin, highest + margin


def _trusted(samples: list[Sample]) -> list[Sample]:
    """Leaves out approved exceptions until they become the rule: seven running, or three on one weekday."""
    rule: set[int] = set()
    for streak in _streaks(list(enumerate(samples))):
        if len(streak) >= RUNS_NEEDED:
            samples, rule = samples[: streak[-1] + 1], set(streak)
            break
    for weekday in range(7):
        for streak in _streaks([(n, sample) for n, sample in enumerate(samples) if sample.day.weekday() == weekday]):
            if len({samples[n].day for n in streak}) >= WEEKS_NEEDED:
                rule.update(streak)
    return [sample for n, sample in enumerate(samples) if n in rule or not sample.exception]


def _streaks(numbered: list[tuple[int, Sample]]) -> list[list[int]]:
    runs = groupby(numbered, lambda pair: pair[1].exception)
    return [[n for n, _ in streak] for exception, streak in runs if exception]


def _misses(values: list[float], window: int, count: int) -> list[float]:
    """How far each of the newest values lies from the median of those before it, or near it for the oldest."""
    misses = []
    for n, value in enumerate(values[:count]):
        start = max(0, min(n, len(values) - window - 1))
        misses.append(abs(value - _median(values[start:n] + values[n + 1 : start + window + 1])))
    return misses


def _margin(misses: list[float]) -> float:
    """Three and a half standard deviations, outliers aside, and more while there are few misses to go by."""
    typical = _median(misses) or sorted(misses)[len(misses) * 4 // 5]
    ordinary = [miss for miss in misses if miss <= 7 * typical]
    return (3.5 + 8 / len(ordinary)) * math.hypot(*ordinary) / math.sqrt(len(ordinary))


def _median(values: list[float]) -> float:
    ordered = sorted(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
