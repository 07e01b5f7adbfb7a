"""Reads files of JSON records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rowgate.engine.connection import Engine
from rowgate.sources.contract import ITEM, Needs, Reading
from rowgate.sources.files import LocalFile
from rowgate.sources.lines import lines_of, with_origin
from rowgate.sources.nested.arrays import as_lines
from rowgate.sources.nested.plan import converted_shapes
from rowgate.sources.nested.record import IS_OBJECT, Record
from rowgate.sources.nested.sampling import BATCH_BYTES, batches, parsed
from rowgate.sources.nested.shape import Shape, tally_texts
from rowgate.sources.settle import Ambiguous, Context
from rowgate.spec.places import SourceSpec

_IS_RECORD = r"CASE WHEN prefix(line, '{') THEN true ELSE regexp_matches(line, '[^ \t]') END"
_FEWEST_RECORDS = 100
_HOPEFUL_BYTES = 2**22
"""Reading this much again costs little more than planning the careful way."""


def read_json(
    engine: Engine, files: Sequence[LocalFile], options: SourceSpec, needs: Needs, *, thorough: bool
) -> Reading:
    files = [as_lines(engine, file) for file in files]
    size = sum(file.path.stat().st_size for file in files)
    guessing = not thorough and size > BATCH_BYTES
    # A wrong guess costs more on a larger input, so it gets a larger sample.
    sample_bytes = min(max(size // 250, BATCH_BYTES), 8 * BATCH_BYTES)
    root, surveyed = Shape(files[0].name), 0
    for batch in batches(files, sample_bytes if guessing else 8 * BATCH_BYTES):
        root.add([value for value in parsed(batch, root.name) if type(value) is dict])
        tally_texts(engine, root, set(converted_shapes(root, needs)), options)
        surveyed += len(batch)
        if guessing and root.count >= _FEWEST_RECORDS:
            break
    try:
        record = Record(root, needs, Context(options, guessing))
    except Ambiguous:
        if not guessing:
            raise
        return read_json(engine, files, options, needs, thorough=True)
    lines = lines_of(files, _IS_RECORD)
    rows, is_plain = with_origin(lines, [file.name for file in files]), record.is_plain
    valued = frozenset(_valued(root))
    if is_plain and size <= _HOPEFUL_BYTES:
        odd = f"SELECT 1 FROM ({lines} LIMIT {surveyed}) WHERE NOT ({is_plain}) AND {IS_OBJECT} LIMIT 1"
        if not engine.run(odd):
            return replace(record.read_plainly(engine, rows, is_plain), valued=valued)
    return replace(record.read_carefully(engine, rows, is_plain), valued=valued)


def _valued(shape: Shape, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if shape.count:
        yield path
    for key, member in [*shape.members.items(), *([(ITEM, shape.items)] if shape.items else [])]:
        yield from _valued(member, (*path, (key if path else key.strip()).lower()))
