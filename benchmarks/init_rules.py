"""Does `init` overfit? Draws rules from the first half of each file, and tries them on the second.

    python benchmarks/init_rules.py FILE[::ENCODING]...

Every row that the second half is flagged on counts as a false flag. Then faults are planted in it, one to a row.
"""

import csv
import json
import sys
import tempfile
from collections import Counter
from datetime import date
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

import rowgate


def read(path, encoding):
    """The records, and a function that writes some of them in the same format."""
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        return table.to_pylist(), lambda rows, to: pq.write_table(pa.Table.from_pylist(rows, table.schema), to)
    if path.suffix == ".json":
        return json.loads(path.read_text()), lambda rows, to: to.write_text(json.dumps(rows))
    if path.suffix in (".jsonl", ".ndjson"):
        records = list(map(json.loads, path.read_text().splitlines()))
        return records, lambda rows, to: to.write_text("\n".join(map(json.dumps, rows)))
    if path.suffix == ".xlsx":
        header, *lines = (line for line in openpyxl.load_workbook(path).active.values if any(line))
        return [dict(zip(header, line, strict=True)) for line in lines], write_workbook
    lines = path.read_text(encoding or "utf-8-sig").splitlines()
    delimiter = max(",;", key=lines[0].count)

    def write(rows, to):
        with to.open("w", encoding=encoding or "utf-8", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([list(rows[0]), *(row.values() for row in rows)])

    return list(csv.DictReader(lines, delimiter=delimiter)), write


def write_workbook(rows, to):
    book = openpyxl.Workbook()
    for line in [rows[0], *(row.values() for row in rows)]:
        book.active.append(list(line))
    book.save(to)


def faults(column, sampled, row, has_types):
    """Chosen from the profile of the first half, whatever rules were drawn from it."""
    name = next(key for key in row if key.strip() == column.name)
    if column.filled == sampled:
        yield "a gap in a full column", {name: None}
    if column.type in ("integer", "decimal", "date", "timestamp") and not has_types:
        yield "a word for a number or date", {name: "tbd"}
    if column.type in ("integer", "decimal", "float") and column.max:
        yield "1,000 times the largest number", {name: int(1000 * max(abs(column.max), abs(column.min)))}
        if column.min >= 0:
            yield "a negative among positives", {name: -5}
    if column.type in ("date", "timestamp"):
        yield "a date in 1900", {name: row[name].replace(year=1900) if isinstance(row[name], date) else "1900-01-01"}
    if len(column.values) > 1:
        yield "a new value among 20 or fewer", {name: "zzz"}


def flagged(pipeline, rows, write, path):
    write(rows, path)
    return pipeline.run(source=path, dry_run=True)


def main(arguments):
    planted, caught = Counter(), Counter()
    for argument in arguments:
        name, _, encoding = argument.partition("::")
        records, write = read(Path(name), encoding)
        first, second = records[: len(records) // 2], records[len(records) // 2 :]
        with tempfile.TemporaryDirectory() as folder:
            data, file = Path(folder, "data" + Path(name).suffix), Path(folder, "p.yaml")
            write(first, data)
            profile = rowgate.init(data, file, encoding=encoding or None).profile
            pipeline = rowgate.load(file)
            result = flagged(pipeline, second, write, data)
            raised = {flag: count for flag, count in result.flags.items() if count}
            print(f"{result.rows.flagged / len(second):6.2%} of {len(second):6,}  {Path(name).name}  {raised or ''}")
            some = second[:50]
            before = flagged(pipeline, some, write, data).rows.flagged
            for column in profile.columns:
                for kind, change in faults(column, profile.sampled, some[0], data.suffix == ".parquet"):
                    planted[kind] += 1
                    caught[kind] += flagged(pipeline, [some[0] | change, *some[1:]], write, data).rows.flagged > before
    for kind, count in planted.items():
        print(f"{caught[kind]:3} of {count:3} caught: {kind}")


if __name__ == "__main__":
    main(sys.argv[1:])
