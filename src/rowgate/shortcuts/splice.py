"""Adds columns to a Parquet file without decoding it: its bytes, then ours, then a footer that lists both."""

from __future__ import annotations

import base64
import shutil
from pathlib import Path

import pyarrow as pa

from rowgate.shortcuts.footer import MAGIC, Fields, footer_bytes, items, read_footer

# Field numbers from parquet.thrift.
_SCHEMA, _ROW_GROUPS, _KEY_VALUES, _COLUMN_ORDERS = 2, 4, 5, 7
_CHILDREN = 5
_CHUNKS, _BYTES, _ROWS = 1, 2, 3
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3
_PAGE_OFFSETS = (9, 10, 11)

_ARROW_SCHEMA = b"ARROW:schema"
_OTHER_SCHEMAS = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema")
"""A reader that found one of these would believe it, and not see the new columns."""


class Splice:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._footer, self._end = read_footer(source)
        self.group_sizes: list[int] = [group[_ROWS][1] for group in items(self._footer, _ROW_GROUPS)]

    def copy_to(self, target: Path) -> None:
        shutil.copyfile(self._source, target)

    def finish(self, target: Path, added: Path, schema: pa.Schema) -> None:
        """`target` is the copy. `added` holds the new columns, in row groups of `group_sizes`."""
        theirs, (ours, end) = self._footer, read_footer(added)
        (root, *_), (our_root, *our_fields) = items(theirs, _SCHEMA), items(ours, _SCHEMA)
        root[_CHILDREN] = root[_CHILDREN][0], root[_CHILDREN][1] + our_root[_CHILDREN][1]
        items(theirs, _SCHEMA).extend(our_fields)
        items(theirs, _COLUMN_ORDERS).extend(items(ours, _COLUMN_ORDERS))
        for group, our_group in zip(items(theirs, _ROW_GROUPS), items(ours, _ROW_GROUPS), strict=True):
            items(group, _CHUNKS).extend(moved(chunk, self._end - len(MAGIC)) for chunk in items(our_group, _CHUNKS))
            group[_BYTES] = group[_BYTES][0], group[_BYTES][1] + our_group[_BYTES][1]
        pairs = items(theirs, _KEY_VALUES)
        pairs[:] = [_extended(pair, schema) for pair in pairs if pair[1][1] not in _OTHER_SCHEMAS]

        with target.open("r+b") as file, added.open("rb") as pages:
            file.seek(self._end)
            pages.seek(len(MAGIC))
            shutil.copyfileobj(pages, file)
            file.seek(self._end + end - len(MAGIC))
            file.write(footer_bytes(theirs))
            file.truncate()


def moved(chunk: Fields, distance: int) -> Fields:
    for fields, numbers in ((chunk, (_CHUNK_OFFSET,)), (chunk[_CHUNK_METADATA][1], _PAGE_OFFSETS)):
        fields |= {n: (fields[n][0], fields[n][1] + distance) for n in numbers if n in fields and fields[n][1]}
    return chunk


def _extended(pair: Fields, added: pa.Schema) -> Fields:
    if pair[1][1] != _ARROW_SCHEMA:
        return pair
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(pair[2][1])))
    extended = pa.schema([*schema, *added], schema.metadata)
    return pair | {2: (pair[2][0], base64.b64encode(extended.serialize()))}
