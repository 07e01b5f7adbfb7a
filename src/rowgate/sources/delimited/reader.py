"""Reads delimited files: each line is split into text cells, and those are typed."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Sequence, Set
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from rowgate.engine.connection import Engine
from rowgate.engine.sql import any_true, literal
from rowgate.sources import limits
from rowgate.sources.columns import (
    NO_RECORDS,
    Cells,
    is_worth_hoping,
    need_of,
    reading,
    sample_rows,
    typed_columns,
    unused,
)
from rowgate.sources.contract import MALFORMED, RECORD, Needs, Reading
from rowgate.sources.delimited import asides
from rowgate.sources.delimited.dialect import Dialect, Row, fold, unfolded
from rowgate.sources.delimited.folding import one_record_a_line
from rowgate.sources.delimited.layout import Head, Layout, read_head
from rowgate.sources.files import LocalFile, head_of
from rowgate.sources.fragments import WRONG, pick, tidied
from rowgate.sources.lines import lines_of, scan_of
from rowgate.sources.settle import Context
from rowgate.spec.places import SourceSpec

_HEAD_BYTES = 2**16
_SMALL_BYTES = 2**18
"""An input this small is surveyed whole at once."""


class Table(Struct, frozen=True):
    """A file whose first line is its header."""

    file: LocalFile
    layout: Layout
    is_folded: bool
    """Whether every record is known to be one line."""
    has_folds: bool
    asides: list[str]
    """Lines that are to be flagged, though they have the right number of cells."""
    notes: list[str]


def read_delimited(
    engine: Engine, files: Sequence[LocalFile], options: SourceSpec, needs: Needs, *, thorough: bool
) -> Reading:
    size = sum(file.path.stat().st_size for file in files)
    thorough |= size <= _SMALL_BYTES
    wanted = {path[0] for path in needs}
    seen: dict[str, Head] = {}
    found = (_table(engine, file, options, wanted, seen, thorough=thorough) for file in files)
    tables = [table for table in found if table]
    if not tables:
        return reading(engine, NO_RECORDS, [], from_text=True)
    names = _all_names(tables)
    cells = [Cells(name, f"__rg_cell_{n}", need_of(needs, name)) for n, name in enumerate(names.values())]
    lines = _lines(tables)
    whole = _split(lines, tables, list(names), options)
    sample = _split(f"{_lines(tables[:100])} LIMIT {sample_rows(len(names), size)}", tables[:100], list(names), options)
    between_commas = all(table.layout.dialect.delimiter == "," and not table.file.has_dotted_text for table in tables)
    context = Context(options, not thorough, between_commas, thorough or is_worth_hoping(size, needs))
    typed = typed_columns(
        engine, whole if size <= _SMALL_BYTES else sample, whole, dict(enumerate(cells)), needs, context
    )
    columns = [typed[n] for n in range(len(cells))]

    # A column with neither a name nor a value is only a separator too many.
    named = {name.lower() for table in tables for name in table.layout.names}
    void = [n for n, column in enumerate(columns) if column.is_empty and column.name.lower() not in named]
    scan = scan_of([table.file for table in tables], _is_record(tables), skip=1)
    records = _split(scan.sql, tables, list(names), options)
    if void and context.guessing:
        records = f"FROM ({records}) WHERE if({any_true(f'{cells[n].sql} NOTNULL' for n in void)}, {WRONG}, true)"
    notes = _few([note for table in tables for note in table.notes])
    return replace(reading(engine, records, columns, from_text=True, notes=notes, leave_out=void), scan=scan)


def _few(notes: list[str]) -> list[str]:
    return notes if len(notes) <= 6 else [*notes[:5], f"There are {len(notes) - 5:,} more notes like these."]


def _table(
    engine: Engine, file: LocalFile, options: SourceSpec, wanted: Set[str], seen: dict[str, Head], *, thorough: bool
) -> Table | None:
    """`seen` holds the heads of earlier files by their first line, so that a folder of like files is quick."""
    data, is_whole = _head_bytes(file, options)
    text = data.decode("utf-8-sig")
    first_line = re.split(r"[\r\n]", text, maxsplit=1)[0]
    usual = "\t" if file.format == "tsv" else ";" if options.decimal == "," else ","
    known = seen.get(first_line)
    head = known or read_head(file.name, text, options, wanted, usual, is_sheet=file.format == "xlsx")
    if head is None:
        return None
    layout, header = head.layout, head.header
    if header.text == first_line and header.start == 0 and head.records:
        seen[first_line] = head
    notes = []
    if head.titles:
        notes.append(f"Skipped {head.titles} line{'s' * (head.titles > 1)} above the header of {file.name}.")
    odd = {"units": head.records[0]} if not known and asides.is_units(head.records) else {}
    if totals := _totals(file, text, head, is_whole):
        odd["totals"] = totals
    notes += [f"{file.name} has a row of {kind}, which is flagged as malformed." for kind in odd]
    lines = [fold(row.text) for row in odd.values()] + [header.text] * (len(layout.names) > 1)

    # Damage in the head makes an open quote further down likely, and looking for one costs less than starting again.
    is_rough = any(
        row.text != fold(row.text) or not layout.least_width <= len(row.cells or []) <= len(layout.names)
        for row in [header, *([] if known else layout.dialect.rows(text) if '"' in text else head.records)]
    )
    path, is_folded = file.path, file.format == "xlsx" or (is_whole and '"' not in text)
    if header.start or (not is_folded and (thorough or is_rough)):
        mark = len(codecs.BOM_UTF8) * (data.startswith(codecs.BOM_UTF8) and (header.start > 0 or text[0] == '"'))
        path, is_folded = one_record_a_line(engine, file, layout, mark + len(text[: header.start].encode())), True
    return Table(file.at(path), layout, is_folded, path != file.path or file.format == "xlsx", lines, notes)


def _head_bytes(file: LocalFile, options: SourceSpec) -> tuple[bytes, bool]:
    """Whole lines, enough of them to judge by, and whether they are all of the file."""
    size = _HEAD_BYTES
    while len(data := head_of(file.path, size)) == size:
        ends = max(data.count(b"\n"), data.count(b"\r"))
        if ends > 50 + (options.header_row or 0) or (ends > 1 and size >= 2**22) or size > limits.RECORD_BYTES:
            if not ends:
                raise limits.record_too_long(file.name)
            return data[: max(data.rfind(b"\n"), data.rfind(b"\r"))], False
        size *= 8
    return data, True


def _totals(file: LocalFile, text: str, head: Head, is_whole: bool) -> Row | None:
    tail = text[-4096:]
    if not is_whole:
        with file.path.open("rb") as source:
            source.seek(-4096, os.SEEK_END)
            tail = source.read().decode(errors="ignore")
    dialect = head.layout.dialect
    lines = [line for line in re.split(r"[\r\n]", tail) if line.strip(dialect.delimiter + ' "')]
    footnotes = len(list(takewhile(lambda line: asides.is_footnote(next(dialect.rows(line))), lines[:-4:-1])))
    if len(lines) == footnotes or not asides.may_be_totals(line := lines[-1 - footnotes]):
        return None
    others = [row for row in dialect.rows(text) if row.start > head.header.start and row.filled]
    del others[len(others) - footnotes * is_whole :]
    last = others.pop() if is_whole and others else next(dialect.rows(line))
    return last if asides.is_totals(last, others, all_seen=is_whole) else None


def _keys(layout: Layout) -> list[str]:
    taken = {name.lower() for name in layout.names}
    return [name.lower() or unused(f"column_{n + 1}", taken) for n, name in enumerate(layout.names)]


def _all_names(tables: Sequence[Table]) -> dict[str, str]:
    """Every file's columns in the order first seen, by their names in lower case."""
    names: dict[str, str] = {}
    for layout in dict.fromkeys(table.layout for table in tables):
        for key, name in zip(_keys(layout), layout.names, strict=True):
            names.setdefault(key, name or key)
    limits.check_width(tables[0].file.name, len(names))
    return names


def _by_dialect(tables: Sequence[Table], sql: Callable[[Dialect], str]) -> str:
    dialects = list(dict.fromkeys(table.layout.dialect for table in tables))
    if len(dialects) == 1:
        return sql(dialects[0])
    which = pick([dialects.index(table.layout.dialect) for table in tables], "file_index")
    return f"CASE {which} {' '.join(f'WHEN {n} THEN {sql(dialect)}' for n, dialect in enumerate(dialects))} END"


def _is_record(tables: Sequence[Table]) -> str:
    return _by_dialect(tables, lambda dialect: dialect.is_record("line"))


def _lines(tables: Sequence[Table]) -> str:
    return lines_of([table.file for table in tables], _is_record(tables), skip=1)


def _split(lines: str, tables: Sequence[Table], keys: Sequence[str], options: SourceSpec) -> str:
    """The lines with a text cell for each of `keys`, MALFORMED and RECORD."""
    folded = all(table.is_folded for table in tables)
    restored = unfolded if any(table.has_folds for table in tables) else str
    layouts = {layout: n for n, layout in enumerate(dict.fromkeys(table.layout for table in tables))}
    split = _by_dialect(tables, lambda dialect: dialect.split("line", folded=folded))
    which = pick([layouts[table.layout] for table in tables], "file_index")
    least, most = (
        pick(widths, "layout") for widths in zip(*((x.least_width, len(x.names)) for x in layouts), strict=True)
    )
    odd_lines = ", ".join(map(literal, sorted({line for table in tables for line in table.asides})))
    malformed = f"coalesce(len(cells) NOT BETWEEN {least} AND {most}, true)" + f" OR line IN ({odd_lines})" * bool(
        odd_lines
    )
    positions = [{key: n + 1 for n, key in enumerate(_keys(layout))} for layout in layouts]
    found = (f"sound[{pick([each.get(key) for each in positions], 'layout')}::BIGINT]" for key in keys)
    cells = ", ".join(f"nullif({tidied(restored(cell), options)}, '') AS __rg_cell_{n}" for n, cell in enumerate(found))
    rows = f"SELECT *, {split} AS cells, {which} AS layout FROM ({lines})"
    rows = f"SELECT *, {malformed} AS {MALFORMED}, {restored('line')} AS {RECORD} FROM ({rows})"
    # Not null: for each null list, the engine copies another row's cell, however long.
    blank = f"string_split(repeat(',', {len(keys)}), ',')"
    return f"SELECT *, {cells} FROM (SELECT *, if({MALFORMED}, {blank}, cells) AS sound FROM ({rows}))"
