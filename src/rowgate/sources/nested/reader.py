"""Reads JSON records, one to a line."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rowgate.engine.connection import Engine
from rowgate.engine.sql import any_true, literal, quote
from rowgate.errors import SourceError
from rowgate.sources import limits
from rowgate.sources.columns import Column, reading
from rowgate.sources.contract import MALFORMED, RECORD, Needs, Reading
from rowgate.sources.files import BLOCK, LocalFile, check_text
from rowgate.sources.fragments import WRONG, matches
from rowgate.sources.lines import lines_of, with_origin
from rowgate.sources.nested.arrays import as_lines
from rowgate.sources.nested.fields import Field, Members, has_other_keys, split_object, tagged
from rowgate.sources.nested.plan import Planner, converted_shapes, members_of
from rowgate.sources.nested.shape import Numeral, Shape, tally_texts
from rowgate.sources.settle import Ambiguous, Context
from rowgate.spec.places import SourceSpec

_LONGEST_PATTERN = 40_000
"""Beyond about this, the engine's matcher runs out of room and becomes slower than the careful way."""
_DECODER = json.JSONDecoder(parse_float=Numeral, parse_constant=Numeral)


def read_json(
    engine: Engine, files: Sequence[LocalFile], options: SourceSpec, needs: Needs, *, thorough: bool
) -> Reading:
    files = [as_lines(engine, file) for file in files]
    size = sum(file.path.stat().st_size for file in files)
    root = Shape(files[0].name)
    batches = _batches(files, BLOCK // 2)
    guessing = not thorough and size > BLOCK // 2

    def add(lines: list[str]) -> None:
        root.add(_objects(lines, root.name))
        tally_texts(engine, root, set(converted_shapes(root, needs)), options)

    for batch in batches:
        add(batch)
        if guessing and root.count >= 100:
            break
    lines = lines_of(files, r"CASE WHEN prefix(line, '{') THEN true ELSE regexp_matches(line, '[^ \t]') END")
    rows = with_origin(lines, [file.name for file in files])
    try:
        return read_lines(engine, rows, root, needs, Context(options, guessing))
    except Ambiguous:
        if not guessing:
            raise
        return read_json(engine, files, options, needs, thorough=True)


def _batches(files: Sequence[LocalFile], size: int) -> Iterator[list[str]]:
    batch: list[str] = []
    room = size
    for file in files:
        with file.path.open(encoding="utf-8-sig") as text:
            try:
                while line := text.readline(limits.RECORD_BYTES + 2):
                    if len(line) > limits.RECORD_BYTES + 1:
                        raise limits.record_too_long(file.name)
                    batch.append(line)
                    if (room := room - len(line)) <= 0:
                        yield batch
                        batch, room = [], size
            except UnicodeDecodeError:
                check_text(file)
                raise
    yield batch


def _objects(lines: Iterable[str], name: str) -> list[dict[str, Any]]:
    objects = []
    for line in lines:
        try:
            value = _DECODER.decode(line)
            if "\\ud" in line or "\\uD" in line:
                json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
        except RecursionError:
            raise limits.too_deep(name) from None
        except ValueError:
            continue
        if type(value) is dict:
            objects.append(value)
    return objects


class Record:
    """The top-level fields. Keys that differ only in case or padding are spellings of one."""

    def __init__(self, root: Shape, needs: Needs, context: Context) -> None:
        spellings: dict[str, list[str]] = {}
        for key in root.members:
            spellings.setdefault(key.strip().lower(), []).append(key)
        alike = [keys for keys in spellings.values() if len(keys) > 1]
        if root.has_alike_keys:
            raise SourceError(
                f"The field name `{alike[0][0]}` is repeated as `{alike[0][1]}` in a record of {root.name}.",
                "Rename the duplicate: names match in any letter case.",
            )
        self.keeps_spelling = any(
            each.kinds["number"] and len(set(each.kinds) - {"integer"}) > 1 for each in root.walk()
        )
        self.keeps_spelling |= not context.guessing
        planner = Planner(needs, context, keeps_spelling=self.keeps_spelling)
        self.keys = list(root.members)
        self.spellings = {keys[0]: keys for keys in spellings.values()}
        self.fields: dict[str, Field] = {
            key: planner.field(Shape.merged([root.members[each] for each in keys]), (key.strip(),))
            for key, keys in self.spellings.items()
        }
        for path, need in needs.items():
            if len(path) == 1 and need.declared and path[0] not in spellings:
                self.fields[need.declared] = planner.field(root.child(), path)
        self.plain: Members = members_of(root, {k: f for k, f in self.fields.items() if k}, is_wanted=False)
        self.is_direct = self.plain.is_direct and not alike and "" not in self.fields

    def name(self, key: str) -> str:
        return key.strip() or f"column_{list(self.fields).index(key) + 1}"


def read_lines(
    engine: Engine, rows: str, root: Shape, needs: Needs, context: Context, *, trusted: bool = False
) -> Reading:
    """`rows` has a `line` and its origin. They are `trusted` if we wrote them, and `root` has seen them all."""
    record = Record(root, needs, context)
    structure = literal(json.dumps(record.plain.structure))
    if trusted and record.is_direct and record.fields:
        records = (
            f"SELECT *, from_json(line, {structure}) AS plain, false AS {MALFORMED}, line AS {RECORD} FROM ({rows})"
        )
        direct = [Column(record.name(key), field.type, f"plain.{quote(key)}") for key, field in record.fields.items()]
        return reading(engine, records, direct, from_text=True)

    has_pattern = not trusted and record.plain.pattern != "null" and len(record.plain.pattern) <= _LONGEST_PATTERN
    is_plain = _is_plain(record.plain.pattern, context.options) if has_pattern else "false"
    is_object = r"json_valid(line) AND regexp_matches(line, '^[ \t]*\{')"
    main = [key for key in record.spellings if key]
    rows = f"SELECT *, {is_plain} AS is_plain FROM ({rows})"
    odd = f"CASE WHEN NOT is_plain AND {is_object} THEN {tagged('line', keep_spelling=record.keeps_spelling)} END"
    plain = f"from_json(CASE WHEN is_plain THEN line END, {structure})" if has_pattern else "NULL"
    rows = f"SELECT *, {odd} AS odd, {plain} AS plain FROM ({rows})"
    rows = f"SELECT *, {split_object('odd', main) if main else 'NULL'} AS members FROM ({rows})"
    cells = {key: f"__rg_cell_{n}" for n, key in enumerate(record.fields)}
    found = "".join(f", {_member(record.spellings.get(key, []))} AS {cell}" for key, cell in cells.items())
    rows = f"SELECT *{found} FROM ({rows})"

    surprises = [field.unforeseen(cells[key]) for key, field in record.fields.items()]
    unforeseen = any_true([has_other_keys("odd", record.keys), *filter(None, surprises)])
    repeats_a_key = "list_unique(list_transform(json_keys(odd), lambda key: lower(trim(key)))) < len(json_keys(odd))"
    malformed = f"""CASE WHEN odd ISNULL THEN NOT is_plain WHEN {repeats_a_key} THEN true
        WHEN {unforeseen} THEN {WRONG if context.guessing else "true"} ELSE false END"""
    rows = f"SELECT *, {malformed} AS {MALFORMED}, line AS {RECORD} FROM ({rows})"
    rows = f"SELECT *, odd NOTNULL AND NOT {MALFORMED} AS is_careful FROM ({rows})"
    columns = []
    for key, field in record.fields.items():
        otherwise = f"plain.{quote(key)}" if has_pattern and key else "NULL"
        value = f"CASE WHEN is_careful THEN ({field.value(cells[key])})::{field.type} ELSE {otherwise} END"
        lost = field.lost(cells[key])
        lost = lost and f"CASE WHEN is_careful THEN coalesce({lost}, false) ELSE false END"
        columns.append(Column(record.name(key), field.type, value, lost, field.by_majority and context.guessing))
    return reading(engine, rows, columns, from_text=True)


def _is_plain(pattern: str, options: SourceSpec) -> str:
    conditions = [matches("line", rf"[ \t]*{pattern}[ \t]*")]
    if options.trim or options.nulls:
        padded_or_escaped = r'"[\s\pZ]|[\s\pZ]"\s*[,}\]]|\\'
        conditions.append(f"NOT regexp_matches(line, {literal(padded_or_escaped)})")
    conditions += [f"NOT contains(line, {literal(null.strip() or chr(34) * 2)})" for null in options.nulls]
    return " AND ".join(conditions)


def _member(spellings: list[str]) -> str:
    """The JSON under whichever spelling of a key the record has."""
    found = [f"members.{quote(key)}" for key in spellings[:1] if key]
    for key in spellings[len(found) :]:
        pointer = literal("/" + key.replace("~", "~0").replace("/", "~1"))
        found.append(f"nullif(json_extract(odd, {pointer})::VARCHAR, 'null')::JSON")
    return f"coalesce({', '.join(found)})" if found else "NULL::JSON"
