"""Planning a pipeline costs twenty times as much as judging a few rows, so small inputs of one shape share a plan."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowgate.destinations.base import Destination
from rowgate.engine.connection import Engine, Type
from rowgate.engine.kinds import NESTED
from rowgate.engine.sql import literal, quote
from rowgate.evaluation import Arguments, Evaluator
from rowgate.results import to_json
from rowgate.sources.contract import Reading
from rowgate.spec.document import Document
from rowgate.steps.flow import Flow

if TYPE_CHECKING:
    import pyarrow

FRAME = "__rg_frame"
"""The view of the frame in hand."""

_SMALL_TABLE = 300
_MOST_KEPT = 200
_ROWS = "$__rg_rows::VARCHAR"
_LINES = re.compile(r"(?<=unnest\(string_split\()'[^']*(?:''[^']*)*'(?=, chr\(10\)\)\) AS line)")


class ReusingEngine(Engine):
    """Prepares each statement over rows in memory once. A list of records is its parameter."""

    def __init__(self, **options: Any) -> None:
        self._rows = ""
        self._prepared: dict[str, str] = {}
        self._columns: dict[str, dict[str, Type]] = {}
        self.plans: dict[Hashable, Flow] = {}
        self.looks_at_rows = 0
        """How many statements have read the rows."""
        super().__init__(**options)

    def lift(self, reading: Reading) -> Reading | None:
        """The reading without its rows, so equal for all rows of one shape. None if it is of a file."""
        if len(self._prepared) + len(self.plans) > _MOST_KEPT:
            self.forget()
        if not (found := _LINES.search(reading.sql)):
            return reading if FRAME in reading.sql else None
        self._rows = found[0]
        return replace(reading, sql=reading.sql[: found.start()] + _ROWS + reading.sql[found.end() :])

    def forget(self) -> None:
        """For when a table has changed."""
        for name in self._prepared.values():
            super().run(f"DEALLOCATE {name}")
        for kept in (self._prepared, self._columns, self.plans):
            kept.clear()

    def freeze(self, table: str) -> None:
        """Makes a small table a constant. DuckDB plans a prepared statement again each time if it scans a table."""
        name, types = quote(table), super().columns_of(f"FROM {quote(table)}")
        texts = self.run(f"SELECT COLUMNS(*)::VARCHAR FROM {name} LIMIT {_SMALL_TABLE + 1}")
        if 0 < len(texts) <= _SMALL_TABLE and not any(kind.id in NESTED for kind in types.values()):
            self.drop(table)
            rows = ", ".join(f"({', '.join(map(literal, row))})" for row in texts)
            columns = ", ".join(f"col{n}::{kind} AS {quote(column)}" for n, (column, kind) in enumerate(types.items()))
            self.run(f"CREATE TEMP VIEW {name} AS SELECT {columns} FROM (VALUES {rows})")

    def drop(self, table: str) -> None:
        views = {view.lower() for (view,) in self.run("SELECT view_name FROM duckdb_views() WHERE NOT internal")}
        self.run(f"DROP {'VIEW' if table.lower() in views else 'TABLE'} {quote(table)}")

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        return super().run(self._execution(sql))

    def arrow(self, sql: str) -> pyarrow.Table:
        return super().arrow(self._execution(sql))

    def columns_of(self, sql: str) -> dict[str, Type]:
        if _ROWS in sql or FRAME in sql:
            return super().columns_of(sql.replace(_ROWS, self._rows))
        if sql not in self._columns:
            self._columns[sql] = super().columns_of(sql)
        return dict(self._columns[sql])

    def _execution(self, sql: str) -> str:
        if _ROWS not in sql and FRAME not in sql:
            return sql
        self.looks_at_rows += 1
        if sql not in self._prepared:
            name = f"__rg_case{len(self._prepared)}"
            super().run(f"PREPARE {name} AS {sql}")
            self._prepared[sql] = name
        return f"EXECUTE {self._prepared[sql]}" + (f"(__rg_rows := {self._rows})" if _ROWS in sql else "")


class ReusingEvaluator(Evaluator):
    """Takes up an earlier plan where one fits."""

    wants_examples = False
    purpose: Hashable = None
    """Plans that `_plan_afresh` adds different things to must not be mixed up."""

    def __init__(
        self, document: Document, arguments: Arguments, engine: ReusingEngine, destinations: Sequence[Destination] = ()
    ) -> None:
        super().__init__(document, arguments, engine, destinations)
        self._reusing = engine
        self.takes_shortcuts = bool(arguments.source.files)  # They are for large files, and rest on their values.

    def plan(self, reading: Reading) -> Flow:
        engine, arguments = self._reusing, self._arguments
        if self._destinations or not (shape := engine.lift(reading)):
            return self._plan_afresh(reading)
        timeless = (shape.sql, repr(shape.columns), to_json([arguments.vars, arguments.history]), self.purpose)
        timed = (*timeless, arguments.now)
        if earlier := engine.plans.get(timeless) or engine.plans.get(timed):
            self.flow = earlier
            return earlier
        looks = engine.looks_at_rows
        flow = self._plan_afresh(shape)
        if looks == engine.looks_at_rows:  # A pivot's columns, for one, depend on the values.
            sqls = [*(stage.sql for stage in flow.plan.stages.values()), *map(repr, flow.plan.measures)]
            tells_time = arguments.history.runs or any(arguments.now.isoformat() in sql for sql in sqls)
            engine.plans[timed if tells_time else timeless] = flow
        return flow

    def _plan_afresh(self, reading: Reading) -> Flow:
        return super().plan(reading)
