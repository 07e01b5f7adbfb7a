"""Planning a pipeline costs twenty times as much as judging a few rows, so cases of one shape share their plan."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from rowgate.engine.connection import Engine, Type
from rowgate.engine.kinds import NESTED
from rowgate.engine.sql import literal, quote
from rowgate.sources.contract import Reading

_SMALL_TABLE = 300
_ROWS = "$__rg_rows::VARCHAR"
_LINES = re.compile(r"(?<=unnest\(string_split\()'[^']*(?:''[^']*)*'(?=, chr\(10\)\)\) AS line)")


class ReusingEngine(Engine):
    """Prepares each statement over made-up rows once, and takes the rows as its parameter."""

    def __init__(self, **options: Any) -> None:
        self._rows = ""
        self._prepared: dict[str, str] = {}
        self._columns: dict[str, dict[str, Type]] = {}
        self.looks_at_rows = 0
        """How many statements have read the rows."""
        super().__init__(**options)

    def lift(self, reading: Reading) -> Reading | None:
        """The reading without its rows, so equal for all rows of one shape. None if they are not in its SQL."""
        if not (found := _LINES.search(reading.sql)):
            return None
        self._rows = found[0]
        return replace(reading, sql=reading.sql[: found.start()] + _ROWS + reading.sql[found.end() :])

    def forget(self) -> None:
        """For when a table has changed."""
        for name in self._prepared.values():
            super().run(f"DEALLOCATE {name}")
        self._prepared.clear()
        self._columns.clear()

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
        if _ROWS not in sql:
            return super().run(sql)
        self.looks_at_rows += 1
        if sql not in self._prepared:
            name = f"__rg_case{len(self._prepared)}"
            super().run(f"PREPARE {name} AS {sql}")
            self._prepared[sql] = name
        return super().run(f"EXECUTE {self._prepared[sql]}(__rg_rows := {self._rows})")

    def columns_of(self, sql: str) -> dict[str, Type]:
        sql = sql.replace(_ROWS, self._rows)
        if sql not in self._columns:
            self._columns[sql] = super().columns_of(sql)
        return dict(self._columns[sql])
