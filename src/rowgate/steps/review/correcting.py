"""Finds the records that decisions are about, and puts the corrections in place of their cells."""

from __future__ import annotations

from msgspec.structs import replace

from rowgate.engine.rows import Rows
from rowgate.engine.sql import any_true, literal, quote
from rowgate.expressions.functions import flag_name
from rowgate.expressions.grading import MALFORMED_RECORD
from rowgate.sources.contract import FILE, MALFORMED, ORDER, RAW, RECORD, ROW, Reading
from rowgate.steps.flow import Flow
from rowgate.steps.review.contract import DECIDED, Resumption, Room, digest_of, key_of
from rowgate.steps.review.retyping import retype

LOCATED = "__rg_located"
"""A table of the records that have a decision, and of those identical to them."""
DECISION = "{key: key, digest: digest, released: released, dismissed: dismissed, kept: kept}"
_EDITS, _CAME = "__rg_edits", "__rg_came"


def numbered(reading: Reading, scope: str, digests: str) -> str:
    """A query of the records that have one of these digests, with their keys. It splits no record into cells."""
    records = f"SELECT {ORDER}, {FILE}, {ROW}, {digest_of(scope, RECORD)} AS digest FROM ({reading.sql})"
    return f"SELECT *, {key_of('digest', ORDER)} AS key FROM ({records}) WHERE digest IN ({digests})"


def with_decisions(rows: Rows, flow: Flow) -> Rows:
    """The rows with DECIDED and their edits, if LOCATED has any."""
    joined = f"SELECT {ORDER} AS __rg_at, {DECISION} AS {DECIDED}, edits AS {_EDITS}, came AS {_CAME} FROM {LOCATED}"
    sql = f"SELECT * EXCLUDE (__rg_at) FROM {rows.stage} LEFT JOIN ({joined}) ON {ORDER} = __rg_at"
    return rows.but(stage=flow.plan.stage(sql), in_order=False)


def as_quarantined(rows: Rows, resumes: Resumption, flow: Flow) -> Rows:
    """Rows back from the queue get again what a file of their cells cannot hold: their origin, and what was lost."""
    columns, marks = {}, {}
    for key, column in rows.columns.items():
        mark = flow.scope.hidden("unreadable")
        was_lost = f"list_contains({_CAME}.flags, {literal(flag_name(column.name, 'TYPE'))})"
        marks[mark] = any_true([f"({quote(column.name)} ISNULL AND {was_lost})", *column.unreadable])
        columns[key] = replace(column, unreadable=(mark,), as_given=False)
    origin = f"""{_CAME}.file AS {FILE}, {_CAME}.number AS {ROW}, coalesce({_CAME}.raw, {RAW}) AS {RAW},
        list_contains({_CAME}.flags, {literal(MALFORMED_RECORD)}) AS {MALFORMED}"""
    added = "".join(f", {sql} AS {name}" for name, sql in marks.items())
    stage = flow.plan.stage(f"SELECT * REPLACE ({origin}){added} FROM {rows.stage}")
    return rows.but(stage=stage, columns=columns, malformed=MALFORMED, has_raw=resumes.from_text)


def corrected(rows: Rows, room: dict[str, Room], flow: Flow) -> Rows | None:
    """None if no edit is to a column that the source has. A malformed record is sound once it is given cells."""
    entries = f"SELECT unnest(map_keys(edits)) AS name, unnest(map_values(edits)) AS text FROM {LOCATED}"
    typed = flow.engine.run(f"SELECT name, list(DISTINCT text) FROM ({entries}) GROUP BY name ORDER BY name")
    columns, cells, marks, joins = dict(rows.columns), [], {}, []
    declared = {name.lower(): spec.date_format for name, spec in flow.spec.columns.items()}
    for key, texts in ((key, texts) for key, texts in typed if key in columns):
        column, table, mark = columns[key], flow.scope.hidden("typed"), flow.scope.hidden("unreadable")
        kind = retype(flow.engine, table, texts, column.type, room[key], flow.spec.source, declared.get(key))
        joins.append(f"LEFT JOIN {table} ON data.{_EDITS}[{literal(key)}] = {table}.text")
        as_read = f"CAST(data.{quote(column.name)} AS {kind})"
        cells.append(f"CASE WHEN {table}.text ISNULL THEN {as_read} ELSE {table}.value END AS {quote(column.name)}")
        marks[mark] = f"coalesce({table}.lost, {any_true(column.unreadable)})"
        columns[key] = replace(column, type=kind, unreadable=(mark,), as_given=False)
    if not cells:
        return None
    added = "".join(f", {sql} AS {name}" for name, sql in marks.items())
    stage = flow.plan.stage(
        f"SELECT data.* REPLACE ({', '.join(cells)}){added} FROM {rows.stage} AS data {' '.join(joins)}"
    )
    lost = any_true(mark for column in columns.values() for mark in column.unreadable)
    is_edited = f"coalesce(cardinality({_EDITS}) > 0, false)"
    raw = f"CASE WHEN NOT {is_edited} THEN {RAW} WHEN {lost} THEN coalesce({RAW}, to_json({_EDITS})::VARCHAR) END"
    sound = f"{MALFORMED} AND NOT {is_edited} AS {MALFORMED}, {raw} AS {RAW}"
    return rows.but(stage=flow.plan.stage(f"SELECT * REPLACE ({sound}) FROM {stage}"), columns=columns)
