"""Publishes a Parquet source with flags by copying it. The engine reports only the flagged rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowgate.shortcuts.splice import Splice


def write_flagged_copy(source: Path, flagged: Path, target: Path, names: Sequence[str], clean: str) -> None:
    """`flagged` holds, in order, each flagged row's position from 0, its flags and its grade."""
    splice, added = Splice(source), flagged.with_suffix(".added")
    flags, is_anomaly, grade = names
    schema = pa.schema({flags: pa.list_(pa.string()), is_anomaly: pa.bool_(), grade: pa.string()})
    # Grades are handed over as a dictionary, which saves the writer from hashing each one. The file is the same.
    encoded = schema.set(2, pa.field(grade, pa.dictionary(pa.int32(), pa.string())))
    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(splice.copy_to, target)
        # Readers allow for the faults of the writer that the footer names, and old ones got version 2 pages wrong.
        with pq.ParquetWriter(added, encoded, store_schema=False, data_page_version="1.0") as writer:
            for size, first, rows in _by_group(flagged, splice.group_sizes):
                columns = _spread(rows, first, size, clean)
                writer.write_table(pa.Table.from_arrays(columns, schema=encoded), row_group_size=max(size, 1))
        copying.result()
    splice.finish(target, added, schema)


def _number(value: int) -> pa.Scalar:
    """Given a Python value, Arrow imports pandas where it is installed, which takes as long as all the rest."""
    return pa.arange(value, value + 1)[0]


def _text(value: str) -> pa.Array:
    ends = pa.concat_arrays([pa.arange(0, 1), pa.repeat(_number(len(value.encode())), 1)]).cast(pa.int32())
    return pa.StringArray.from_buffers(1, ends.buffers()[1], pa.py_buffer(value.encode()))


def _by_group(flagged: Path, sizes: Sequence[int]) -> Iterator[tuple[int, int, pa.Table]]:
    file = pq.ParquetFile(flagged)
    batches, waiting, first = file.iter_batches(use_threads=False), pa.Table.from_batches([], file.schema_arrow), 0
    for size in sizes:
        while (not waiting or waiting[0][-1].as_py() < first + size) and (batch := next(batches, None)):
            waiting = pa.concat_tables([waiting, pa.Table.from_batches([batch])])
        inside = pc.sum(pc.less(waiting[0], _number(first + size)), min_count=0).as_py()
        yield size, first, waiting.slice(0, inside)
        waiting, first = waiting.slice(inside), first + size


def _spread(rows: pa.Table, first: int, size: int, clean: str) -> list[pa.Array]:
    """The three columns for a whole row group."""
    positions, flags, grades = (column.combine_chunks() for column in rows.columns)
    start = pa.arange(0, 1).cast(pa.int32())
    zero = start[0]
    # Each row's number among the flagged ones, from 1; 0 picks the clean values put in front of theirs.
    numbers = pa.arange(1, len(rows) + 1).cast(pa.int32())
    picks = pc.scatter(numbers, pc.subtract(positions, _number(first)), max_index=size - 1).fill_null(zero)
    lengths = pa.concat_arrays([start, pc.list_value_length(flags)]).take(picks)
    offsets = pa.concat_arrays([start, pc.cumulative_sum(lengths)])
    labels = pa.concat_arrays([_text(clean), grades]).dictionary_encode()
    return [pa.ListArray.from_arrays(offsets, flags.flatten()), pc.not_equal(picks, zero), labels.take(picks)]
