"""The second half of reading a table: from records whose cells are text to typed columns and their marks."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from rowgate.engine.connection import Engine, QueryError, Type
from rowgate.engine.sql import any_true, literal, quote
from rowgate.errors import SourceError
from rowgate.sources import conversion
from rowgate.sources.contract import FILE, MALFORMED, ORDER, RAW, RECORD, ROW, Need, Needs, Reading, SourceColumn
from rowgate.sources.conversion import Conversion
from rowgate.sources.settle import UNNAMED, Ambiguous, Context, is_converted, is_text, settle
from rowgate.sources.survey import Tally, survey
from rowgate.spec.places import SourceSpec

SAMPLE_ROWS = 4096
_SAMPLE_CELLS = 100_000
NO_RECORDS = (
    f"SELECT '' AS {FILE}, 0::BIGINT AS {ROW}, 0::BIGINT AS {ORDER}, false AS {MALFORMED}, '' AS {RECORD} WHERE false"
)


class Column(Struct, frozen=True):
    """A column on its way out. Both expressions are over the records; `lost` may also use `value_of` it."""

    name: str
    type: str | Type
    value: str
    lost: str | None = None
    by_majority: bool = False


class Cells(Struct, frozen=True):
    """A column of the records that holds text."""

    name: str
    sql: str
    need: Need


def need_of(needs: Needs, *path: str) -> Need:
    return needs.get(tuple(name.lower() for name in path), UNNAMED)


def value_of(position: int) -> str:
    return f"__rg_value_{position}"


def check_date_formats(engine: Engine, needs: Needs, options: SourceSpec) -> None:
    for format in {options.date_format, *(need.date_format for need in needs.values())} - {None}:
        try:
            engine.run(f"SELECT try_strptime('', {literal(format)})")
            is_format = "%" in str(format)
        except QueryError:
            is_format = False
        if not is_format:
            raise SourceError(f"`{format}` is not a `date_format`.", 'Write it like "%d/%m/%Y %H:%M".', options.at)


def sample_rows(columns: int) -> int:
    return max(200, min(SAMPLE_ROWS, _SAMPLE_CELLS // max(columns, 1)))


def settle_cells(
    engine: Engine, sample: str, whole: str, cells: Sequence[Cells], context: Context
) -> tuple[list[Conversion], Context]:
    """Surveys the `sample` of records, and the `whole` too if the context asks for it or the sample is ambiguous."""
    open = [key for key, column in enumerate(cells) if not is_text(column.need)]
    tallies = _survey(engine, sample, cells, open, context)

    def settled() -> list[Conversion]:
        return [settle(each.name, tallies.get(key, []), each.need, context) for key, each in enumerate(cells)]

    if context.guessing:
        try:
            return settled(), context
        except Ambiguous:
            context = Context(context.options, False, context.point_is_usual)
    if sample != whole:
        open = [
            key
            for key in open
            if is_converted(cells[key].need)
            or settle("", tallies.get(key, []), UNNAMED, context) is not conversion.TEXT
        ]
        tallies |= _survey(engine, whole, cells, open, context)
    return settled(), context


def _survey(
    engine: Engine, records: str, cells: Sequence[Cells], keys: list[int], context: Context
) -> dict[int, Tally]:
    if not keys:
        return {}
    texts = ", ".join(cells[key].sql for key in keys)
    pairs = f"SELECT unnest({keys}) AS key, unnest([{texts}]) AS cell, 1 AS weight FROM ({records})"
    closely = {key for key in keys if is_converted(cells[key].need)}
    return survey(engine, pairs, closely, context.options.decimal or ".")


def converted(cells: Cells, how: Conversion, position: int, context: Context) -> Column:
    value = how.value(cells.sql, guessing=context.guessing)
    lost = how.lost(cells.sql, value_of(position)) if how.careful else None
    return Column(cells.name, how.type, value, lost, how.by_majority and context.guessing)


def reading(
    engine: Engine,
    records: str,
    columns: Sequence[Column],
    *,
    from_text: bool,
    cheap_origin: bool = False,
    notes: Sequence[str] = (),
) -> Reading:
    """`records` has every hidden column but RAW."""
    marks = {n: f"__rg_unreadable_{n}" for n, column in enumerate(columns) if column.lost}
    values = "".join(f", {column.value} AS {value_of(n)}" for n, column in enumerate(columns))
    losses = "".join(f", {columns[n].lost} AS {mark}" for n, mark in marks.items())
    shown = [f"{value_of(n)} AS {quote(column.name)}" for n, column in enumerate(columns)]
    raw = f"CASE WHEN {any_true([MALFORMED, *marks.values()])} THEN {RECORD} END AS {RAW}"
    selected = ", ".join([*shown, *marks.values(), FILE, ROW, ORDER, MALFORMED, RECORD, raw])
    names = list({column.type: None for column in columns if isinstance(column.type, str)})
    nulls = ", ".join(f"NULL::{name} AS t{n}" for n, name in enumerate(names))
    types = dict(zip(names, engine.columns_of(f"SELECT {nulls}").values(), strict=True)) if names else {}
    return Reading(
        sql=f"SELECT {selected} FROM (SELECT *{losses} FROM (SELECT *{values} FROM ({records})))",
        columns=tuple(
            SourceColumn(each.name, types[each.type] if isinstance(each.type, str) else each.type, marks.get(n))
            for n, each in enumerate(columns)
        ),
        from_text=from_text,
        can_be_malformed=from_text,
        cheap_origin=cheap_origin,
        guessed=frozenset(column.name for column in columns if column.by_majority),
        notes=tuple(notes),
    )
