"""What earlier published runs measured, for `previous()` and `usual()`."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

WHOLE = ""
"""The group of a metric that has no `by`."""


class Metric(Struct, frozen=True):
    """One aggregate as one run measured it."""

    type: str
    """Its SQL type."""
    values: dict[str, str | None]
    """As text, by group."""


class Past(Struct, frozen=True):
    now: datetime
    metrics: dict[str, Metric]
    exception: bool = False
    """A person approved it past a failed gate."""


class Band(Struct, frozen=True):
    low: Decimal
    high: Decimal


class History(Struct, frozen=True):
    """Plain data, so that a paused run can keep the history it was judged by."""

    runs: tuple[Past, ...] = ()
    """Published runs, newest first."""
    lost: bool = False
    """No run was ever published, yet a destination holds data."""

    def previous(self, key: str) -> Metric | None:
        return self.runs[0].metrics.get(key) if self.runs else None

    def bands(self, key: str, now: datetime) -> dict[str, Band]:
        """The usual range of each group that has enough history. `now` is in the pipeline's time zone."""
        raise NotImplementedError
