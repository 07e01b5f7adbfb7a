"""Times shapes that the comparison does not cover: python benchmarks/wide.py [WORD in a shape's title]"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from compare import CACHE
from timing import ROWGATE, timed
from workloads import WORKLOADS, generate, make_data

import rowgate

FLAG, PUBLISH = WORKLOADS["flag"].steps


def made(name: str, query: str, options: str = "") -> str:
    if not (CACHE / name).exists():
        generate(f"COPY ({query}) TO '{CACHE / name}' {options}")
    return str(CACHE / name)


def shapes(data: Path) -> Iterator[tuple[str, Any]]:
    """Each title with a function that gives its pipeline, so that only the data in use is made."""
    orders, million = data / "orders.parquet", f"(FROM '{data}/orders.parquet' LIMIT 1000000)"

    def job(source: str | Path, *steps: dict[str, Any], **more: Any) -> dict[str, Any]:
        return {"source": str(source), "steps": steps, **more}

    columns = "SELECT " + ", ".join(f"roll(range, '{n}', 1000) AS c{n}" for n in range(500)) + " FROM range(100000)"
    some = {"flag": {f"R{n}": f"c{n} > 998" for n in range(0, 500, 25)}}
    yield "500 columns, 100,000 rows of CSV", lambda: job(made("columns.csv", columns), some, PUBLISH)
    many = {"if_null": "pass", "flag": {f"R{n}": f"qty = 4 and customer_id = {n + 1}" for n in range(300)}}
    yield "300 rules, 10M rows of Parquet", lambda: job(orders, many, PUBLISH)
    parts = f"SELECT *, id % 5000 AS part FROM {million}", "(FORMAT csv, PARTITION_BY part)"
    yield "5,000 CSV files, 1M rows in all", lambda: job(made("parts", *parts) + "/*/*.csv", FLAG, PUBLISH)
    half = {"flag": {"LARGE": "qty > 2"}}
    yield "Half of 10M rows flagged", lambda: job(orders, half, PUBLISH)
    yield "Half of 3M rows quarantined", lambda: job(data / "orders.csv", half, {"quarantine": "bad.parquet"}, PUBLISH)
    keys = {
        "if_null": "pass",
        "on_fail": "continue",
        "check": {"a": "duplicates(email, sku) = 0", "b": "email in (from known)"},
    }
    known = f"SELECT DISTINCT email FROM {million}"
    yield "Text keys, 10M rows", lambda: job(orders, keys, tables={"known": made("known.parquet", known)})
    yield "A unique column flagged, 10M rows", lambda: job(orders, PUBLISH, columns={"id": {"unique": True}})
    deep = "SELECT range AS id, " + "{n: " * 20 + "[range % 1000]" + "}" * 20 + " AS top FROM range(1000000)"
    inner = {"flag": {"DEEP": "any_of(top" + ".n" * 20 + ", n -> n > 998)"}}
    yield "Nested 21 deep, 1M records", lambda: job(made("deep.ndjson", deep), inner, PUBLISH)
    for kind in ("csv", "ndjson", "csv.gz"):
        yield (
            f"1M rows written as {kind}",
            lambda kind=kind: job(made("million.parquet", million), FLAG, {"publish": f"out.{kind}"}),
        )
    sheet = f"FROM {million} LIMIT 100000"
    yield "100,000 rows written as xlsx", lambda: job(made("sheet.parquet", sheet), FLAG, {"publish": "out.xlsx"})


def time_validate(data: Path) -> None:
    pipeline, table = rowgate.load({"steps": [FLAG]}), pq.read_table(data / "orders.parquet")
    kinds = {
        "Arrow": lambda t: t,
        "Polars": pl.DataFrame,
        "pandas": lambda t: t.to_pandas(),
        "dicts": lambda t: t.to_pylist(),
    }
    print("\n| `validate` | 10 rows | 100 rows | 10M rows |\n|---|---|---|---|")
    for kind, convert in kinds.items():
        cells = []
        for rows in (10, 100, 200_000 if kind == "dicts" else len(table)):
            frame, times = convert(table.slice(0, rows)), []
            for _ in range(2 if rows > 100 else 30):
                started = time.perf_counter()
                pipeline.validate(frame)
                times.append(time.perf_counter() - started)
            large = f"{times[-1]:.1f} s" + (f" for {rows:,}" if rows != len(table) else "")
            cells.append(large if rows > 100 else f"{1000 * statistics.median(times):.0f} ms")
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


def main(word: str = "") -> None:
    data = make_data(CACHE)
    print("| Shape | Time | Memory |\n|---|---|---|")
    for title, pipeline in (shape for shape in shapes(data) if word in shape[0]):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            Path(folder, "p.yaml").write_text(json.dumps(pipeline()))
            timing = timed([ROWGATE, "run", "p.yaml", "--json"], Path(folder))
        print(f"| {title} | {timing.seconds:.1f} s | {timing.megabytes:,.0f} MB |", flush=True)
    if word in "validate":
        time_validate(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
