"""`previous()` and `usual()`: what earlier runs measured goes in as constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from rowgate.engine.connection import Type
from rowgate.engine.plan import Measure, Measured, Plan
from rowgate.engine.sql import literal
from rowgate.history import WHOLE, Band, History, Metric


class Recollection(Struct):
    """What one expression found in the history."""

    missing: bool = False
    band: Band | None = None


class Memory:
    """Reads the history, and has this run measure what the next one will ask for."""

    def __init__(self, history: History, now: datetime, plan: Plan) -> None:
        self.history, self._now, self._plan = history, now, plan
        self._keys: dict[tuple[str, str], str] = {}
        self._measures: dict[str, tuple[Type, Measure]] = {}

    def remember(self, text: str, step: str, stage: str, sql: str, kind: Type, by: Sequence[str]) -> str:
        """Returns the metric's key: its text, numbered if an earlier step measures the same on its own rows."""
        if (text, step) not in self._keys:
            earlier = sum(other == text for other, _ in self._keys)
            self._keys[text, step] = key = f"{text} #{earlier + 1}" if earlier else text
            grouping = f" GROUP BY {', '.join(by)}" if by else ""
            values = f"SELECT {_group(by)} AS name, CAST({sql} AS VARCHAR) AS value FROM {stage} AS data{grouping}"
            self._measures[key] = (
                kind,
                self._plan.measure(self._plan.stage(values, together=tuple(by)), "list([name, value])"),
            )
        return self._keys[text, step]

    def previous(self, key: str, kind: Type, by: Sequence[str], found: Recollection) -> str:
        metric = self.history.previous(key)
        found.missing |= metric is None
        return f"CAST({_lookup(metric.values, by)} AS {metric.type})" if metric else f"CAST(NULL AS {kind})"

    def usual(self, key: str, sql: str, by: Sequence[str], found: Recollection) -> str:
        """A group with too little history of its own has no band to leave."""
        bands = self.history.bands(key, self._now)
        found.missing |= not bands
        found.band = bands.get(WHOLE)
        if not bands:
            return "CAST(NULL AS BOOLEAN)"
        low = _lookup({group: str(band.low) for group, band in bands.items()}, by)
        high = _lookup({group: str(band.high) for group, band in bands.items()}, by)
        return f"({low} IS NULL OR {sql} BETWEEN CAST({low} AS DOUBLE) AND CAST({high} AS DOUBLE))"

    def metrics(self, measured: Measured) -> dict[str, Metric]:
        return {
            key: Metric(str(kind), dict(measured.get(values) or [])) for key, (kind, values) in self._measures.items()
        }


def _group(by: Sequence[str]) -> str:
    return f"CAST([{', '.join(f'CAST({key} AS VARCHAR)' for key in by)}] AS VARCHAR)" if by else literal(WHOLE)


def _lookup(values: Mapping[str, str | None], by: Sequence[str]) -> str:
    if not by or not values:
        return literal(values.get(WHOLE))
    groups, texts = (", ".join(map(literal, side)) for side in (values, values.values()))
    return f"list_extract([{texts}], list_position([{groups}], {_group(by)}))"
