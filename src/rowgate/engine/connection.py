"""A DuckDB connection that can reach only the files it was given."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb
from duckdb.sqltypes import DuckDBPyType
from msgspec.structs import replace

from rowgate.engine.interruption import interruptibly, watching_for_stall
from rowgate.engine.limits import Limits
from rowgate.engine.sql import literal
from rowgate.errors import RowgateError

if TYPE_CHECKING:
    import pyarrow

Type = DuckDBPyType
T = TypeVar("T")

_LONG_STATEMENT = 100_000
_NEVER_SWAP = "build_side_probe_side"
"""A text source counts as a few rows, so this pass would build a join's hash table on all of it."""


class QueryError(RowgateError):
    """DuckDB refused a query. Callers add which rule or step it came from."""

    def __init__(self, error: duckdb.Error) -> None:
        self.kind, self.report = type(error), str(error)
        reason = re.split(r"\n\n|\n\s*(?:LINE \d|Candidate|Did you mean)", self.report)[0]
        reason = re.sub(r"^(?:[A-Z][\w ]+ Error: )+", "", reason)
        reason = re.sub(r"\s*You might need to add explicit type casts\.", "", " ".join(reason.split()))
        super().__init__(reason if reason.endswith((".", "?")) else reason.rstrip("!") + ".")


class Engine:
    def __init__(
        self,
        *,
        timezone: str = "UTC",
        scratch: Path | None = None,
        files: Iterable[Path] = (),
        limits: Limits | None = None,
    ) -> None:
        """`scratch` is a private folder for spills and working files. `files` may be read or written."""
        self.timezone, self.scratch, self.files = timezone, scratch, list(files)
        self.limits = limits or Limits.of_machine()
        self._skipped_optimizers = {_NEVER_SWAP}
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "enable_external_file_cache": False,
                "temp_directory": str(scratch / "spill") if scratch else "",
                "threads": self.limits.threads,
                "memory_limit": f"{self.limits.memory}B",
            }
        )
        self.run(f"""
            SET GLOBAL TimeZone = {literal(timezone)};
            SET GLOBAL Calendar = 'gregorian';
            SET GLOBAL ieee_floating_point_ops = false;
            SET GLOBAL parquet_can_have_nan = true;
            SET disabled_optimizers = '{_NEVER_SWAP}';
            SET enable_progress_bar = true;
            SET enable_progress_bar_print = false;
            SET allowed_paths = [{", ".join(map(literal, self.files))}];
            SET allowed_directories = [{literal(scratch) if scratch else ""}];
            SET allowed_configs = ['arrow_lossless_conversion', 'memory_limit', 'disabled_optimizers'];
            SET enable_external_access = false;
            SET lock_configuration = true;
        """)

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        self._suit_optimizer_to(sql)
        return self._with_enough_memory(lambda: self._connection.execute(sql).fetchall())

    def run_unless_stalled(self, sql: str) -> list[tuple[Any, ...]] | None:
        with watching_for_stall(self.progress, self._connection.interrupt) as stalled:
            try:
                return self.run(sql)
            except QueryError:
                if not stalled.is_set():
                    raise
        return None

    def columns_of(self, sql: str) -> dict[str, Type]:
        """The names and types that a query would give, without running it."""
        with self._errors():
            relation = self._connection.sql(sql)
            return dict(zip(relation.columns, relation.types, strict=True))

    def type_named(self, name: str) -> Type:
        with self._errors():
            return self._connection.sqltype(name)

    def arrow(self, sql: str) -> pyarrow.Table:
        return self._with_enough_memory(lambda: self._connection.sql(sql).to_arrow_table())

    def stream(self, sql: str) -> pyarrow.RecordBatchReader:
        with self._errors():
            return self._connection.sql(sql).to_arrow_reader(20_000)

    def register(self, name: str, arrow: object) -> None:
        """Makes an Arrow table, dataset or stream a view."""
        with self._errors():
            self._connection.register(name, arrow)

    def unregister(self, name: str) -> None:
        self._connection.unregister(name)

    def close(self) -> None:
        self._connection.close()

    def progress(self) -> float | None:
        """The share of the running query that is done. Safe to call from another thread."""
        percent = self._connection.query_progress()
        return percent / 100 if percent >= 0 else None

    def skip_optimizer(self, name: str) -> None:
        if name not in self._skipped_optimizers:
            self._skipped_optimizers.add(name)
            self._connection.execute(f"SET disabled_optimizers = {literal(','.join(self._skipped_optimizers))}")

    def _suit_optimizer_to(self, sql: str) -> None:
        """The search for common subexpressions takes quadratic time, which thousands of columns or rules would feel."""
        if len(sql) > _LONG_STATEMENT:
            self.skip_optimizer("common_subexpressions")

    def _with_enough_memory(self, query: Callable[[], T]) -> T:
        """The limit starts low, which keeps memory flat. A few queries cannot spill, and get more."""
        with self._errors():
            while self.limits.memory < self.limits.ceiling:
                try:
                    return interruptibly(query, self._connection.interrupt)
                except duckdb.OutOfMemoryException:
                    self.limits = replace(self.limits, memory=min(4 * self.limits.memory, self.limits.ceiling))
                    self._connection.execute(f"SET memory_limit = '{self.limits.memory}B'")
            return interruptibly(query, self._connection.interrupt)

    def _errors(self) -> _Translated:
        return _Translated(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Translated:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        # DuckDB reports Ctrl-C as a RuntimeError, and its threads go on until they are told to stop.
        if error and isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            self.connection.interrupt()
            raise KeyboardInterrupt from None
        if isinstance(error, duckdb.Error):
            raise QueryError(error) from None
