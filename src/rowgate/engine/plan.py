"""Steps say what they need measured and written; the plan gets all of it from one statement, so from one scan."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from rowgate.engine.connection import Engine
from rowgate.engine.sql import literal

ALL_ROWS = ("true",)
"""For `together`: a key that is the same for every row."""

_STAGE = re.compile(r"\b__rg_stage\d+\b")
_COPY_OPTIONS = {
    "parquet": "FORMAT parquet",
    "csv": "FORMAT csv",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "ndjson": "FORMAT json",
    "json": "FORMAT json, ARRAY true",
}


class Stage(Struct, frozen=True):
    """A named query over earlier stages."""

    name: str
    sql: str
    extends: str | None = None
    """The stage whose rows and columns it keeps in full, so that what is measured there can be measured here."""
    together: tuple[str, ...] = ()
    """Keys whose rows must be seen at once. With none, any part of the rows can be worked on alone."""
    rereadable: bool = False
    """Reading it again costs less than holding it."""

    @property
    def inputs(self) -> list[str]:
        return _STAGE.findall(self.sql)


class Measure(Struct, frozen=True):
    """One value: an expression over aggregates of a stage."""

    stage: str
    sql: str


class Write(Struct, frozen=True):
    sql: str
    path: Path
    format: str
    compression: str | None = None

    @property
    def statement(self) -> str:
        compression = f", COMPRESSION {self.compression}" if self.compression else ""
        options = f"{_COPY_OPTIONS[self.format]}{compression}, USE_TMP_FILE false"
        return f"COPY ({self.sql}) TO {literal(self.path)} ({options})"


class Measured(Protocol):
    def __getitem__(self, measure: Measure, /) -> Any: ...

    def get(self, measure: Measure, /) -> Any:
        """None if it could not be measured."""


class Plan:
    def __init__(self) -> None:
        self.stages: dict[str, Stage] = {}
        self.measures: dict[Measure, None] = {}
        self.writes: list[Write] = []

    def stage(
        self, sql: str, *, extends: str | None = None, together: tuple[str, ...] = (), rereadable: bool = False
    ) -> str:
        name = f"__rg_stage{len(self.stages)}"
        self.stages[name] = Stage(name, sql, extends, together, rereadable)
        return name

    def measure(self, stage: str, sql: str) -> Measure:
        measure = Measure(stage, sql)
        self.measures[measure] = None
        return measure

    def count(self, stage: str, condition: str | None = None) -> Measure:
        return self.measure(stage, f"coalesce(count_if({condition}), 0)" if condition else "count(*)")

    def execute(self, engine: Engine, measures: Iterable[Measure], writes: Sequence[Write] = ()) -> dict[Measure, Any]:
        measures = list(measures)
        homes = self._homes(measures, writes)
        by_stage: dict[str, dict[str, list[Measure]]] = {}
        for measure in measures:
            by_stage.setdefault(homes[measure.stage], {}).setdefault(measure.sql, []).append(measure)
        parts = [f"(SELECT {', '.join(sqls)} FROM {stage} AS data)" for stage, sqls in by_stage.items()]
        copies = {f"__rg_write{n}": write.statement for n, write in enumerate(writes)}
        [values] = engine.run(self.query(f"SELECT * FROM {', '.join(parts)}" if parts else "SELECT 1", copies))
        sharing = [same for sqls in by_stage.values() for same in sqls.values()]
        return {measure: value for same, value in zip(sharing, values, strict=False) for measure in same}

    def query(self, sql: str, side_effects: Mapping[str, str] = {}) -> str:
        """`sql` with the stages that it reads defined before it."""
        readers = self._readers([sql, *side_effects.values()])
        definitions = [
            f"{name} AS {'' if readers[name] > 1 and not stage.rereadable else 'NOT '}MATERIALIZED ({stage.sql})"
            for name, stage in self.stages.items()
            if readers[name]
        ]
        definitions += [f"{name} AS ({statement})" for name, statement in side_effects.items()]
        return "WITH " + ",\n".join(definitions) + f"\n{sql}" if definitions else sql

    def _readers(self, queries: Iterable[str]) -> Counter[str]:
        readers = Counter(name for sql in queries for name in _STAGE.findall(sql))
        for stage in reversed(self.stages.values()):
            if readers[stage.name]:
                readers.update(stage.inputs)
        return readers

    def _homes(self, measures: Sequence[Measure], writes: Sequence[Write]) -> dict[str, str]:
        """For each stage, the latest needed one with the same rows. Measuring there saves a fork in the flow."""
        needed = self._readers([*(measure.stage for measure in measures), *(write.sql for write in writes)])
        homes: dict[str, str] = {}
        for stage in reversed(self.stages.values()):
            if needed[stage.name]:
                home = homes.setdefault(stage.name, stage.name)
                if stage.extends:
                    homes.setdefault(stage.extends, home)
        return homes
