"""The rows that rules fail on: a few for the summary, and all of them on request."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from rowgate.engine.plan import Measured
from rowgate.engine.rows import Rows
from rowgate.engine.sql import any_true, literal, quote
from rowgate.results import Example, Result
from rowgate.sources.contract import FILE, ORDER, ROW
from rowgate.steps.flow import Failure, Flow

_LOOKED_AT = 200
_KEPT = 3
_COLUMNS_SHOWN = 5
_WIDTH = 200


class Offence(Struct, frozen=True):
    name: str
    condition: str
    shown: dict[str, str]
    """SQL for the values that explain it, by their label."""


def shown_columns(rows: Rows, names: Sequence[str]) -> dict[str, str]:
    """The first column too, since it usually says which row this is."""
    return {name: quote(name) for name in [*rows.names[:1], *names[:_COLUMNS_SHOWN]]}


def watch(flow: Flow, rows: Rows, offences: Sequence[Offence]) -> None:
    if not offences:
        return
    offending = f"FROM {rows.stage} AS data WHERE {any_true(offence.condition for offence in offences)}"
    if flow.wants_failures:
        names = ", ".join(f"CASE WHEN {offence.condition} THEN {literal(offence.name)} END" for offence in offences)
        flow.failures.append(
            Failure(flow.step, f"SELECT {failure_columns(rows, f'concat_ws({COMMA}, {names})')} {offending}")
        )
    values = list(dict.fromkeys(sql for offence in offences for sql in offence.shown.values()))
    texts = ", ".join(f"left(CAST({sql} AS VARCHAR), {_WIDTH})" for sql in values)
    origin = f"{FILE}, {ROW}" if flow.cheap_origin and rows.are_records else "NULL::VARCHAR, NULL::BIGINT"
    conditions = ", ".join(offence.condition for offence in offences)
    first = flow.plan.stage(f"SELECT * {offending} LIMIT {_LOOKED_AT}")
    sample = flow.plan.measure(first, f"list(row({origin}, [{conditions}], [{texts}]::VARCHAR[]))")

    def conclude(measured: Measured, result: Result) -> None:
        for file, row, verdicts, cells in sorted(
            measured.get(sample) or [], key=lambda found: (found[0] or "", found[1] or 0)
        ):
            for offence in (offence for offence, offends in zip(offences, verdicts, strict=True) if offends):
                examples = result.examples.setdefault(offence.name, [])
                if len(examples) < _KEPT:
                    examples.append(Example({k: cells[values.index(v)] for k, v in offence.shown.items()}, file, row))

    flow.report(conclude)


COMMA = literal(", ")


def failure_columns(rows: Rows, failed: str) -> str:
    origin = [f"{FILE} AS failed_file", f"{ROW} AS failed_row", ORDER] if rows.are_records else []
    return ", ".join([f"{failed} AS failed_rule", *origin, *map(quote, rows.names)])
