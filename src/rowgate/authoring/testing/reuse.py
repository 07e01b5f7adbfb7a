"""Planning a pipeline costs twenty times as much as judging a few rows, so cases of one shape share their plan."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from rowgate.engine.connection import Engine, Type
from rowgate.sources.contract import Reading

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
