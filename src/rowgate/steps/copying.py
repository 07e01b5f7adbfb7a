"""When a Parquet source is published with nothing changed but its flags, its bytes are copied as they are."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from rowgate.destinations.base import Destination
from rowgate.destinations.files import writing
from rowgate.engine.plan import Write
from rowgate.engine.rows import Rows
from rowgate.expressions import grading
from rowgate.sources.contract import ROW
from rowgate.steps.flow import Flow


def as_copy(flow: Flow, rows: Rows, destination: Destination, added: dict[str, str]) -> Write | None:
    source, scratch = flow.scope.tables["source"], flow.engine.scratch
    untouched = (
        flow.plan.has_same_rows(rows.stage, source.stage)
        and rows.columns == source.columns
        and all(column.as_given for column in rows.columns.values())
        and not (rows.inherited or rows.has_raw or rows.columns.keys() & set(map(str.lower, added)))
    )
    if not (flow.parquet_file and scratch and untouched and destination.takes_any_parquet):
        return None
    flags, _, grade = added.values()
    sql = f"SELECT {ROW} - 1 AS position, {flags} AS flags, {grade} AS grade FROM {rows.stage}"
    flagged = scratch / f"{flow.scope.hidden('flagged')}.parquet"
    finish = partial(_finish, flow.parquet_file, flagged, destination, list(added), flow.spec.grades.labels[0])
    order = "" if rows.in_order else " ORDER BY position"
    return Write(f"{sql} WHERE {grading.is_flagged(rows)}{order}", flagged, "parquet", then=finish)


def _finish(source: Path, flagged: Path, destination: Destination, names: list[str], clean: str) -> None:
    from rowgate.shortcuts.flagged_copy import write_flagged_copy

    with writing(destination):
        write_flagged_copy(source, flagged, destination.staged, names, clean)
