"""Times the review queue with many rows in it: python benchmarks/review.py [ROWS]. Half of the rows are quarantined."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb

import rowgate

PIPELINE = """
name: orders
source: orders.csv
steps:
  - flag: {NEGATIVE: qty < 0, NO_COUNTRY: country is null, RARE: id % 100001 = 1}
  - quarantine: bad.parquet
  - publish: out.parquet
"""
ORDERS = """
    SELECT i AS id, if(i % 2 = 1, -1, 1) * (1 + i % 9) AS qty, if(i % 10 = 1, NULL, 'GB') AS country,
        (i % 9999 / 100)::DECIMAL(9, 2) AS price, DATE '2026-01-01' + (i % 365)::INT AS day,
        'SKU-' || hash(i) % 50000 AS sku, 'customer' || hash(i) % 900000 || '@example.com' AS email
    FROM range({rows}) AS numbers(i)
"""


def timed(label, call, times=5):
    walls, cpus = [], []
    for _ in range(times):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"{label:<34}{statistics.median(walls) * 1000:>8.0f} ms{statistics.median(cpus) * 1000:>8.0f} ms CPU")


def looks(review, rows):
    row = review.list(limit=1, offset=rows // 2)[0].row_id
    timed("counts", review.counts)
    timed("first page of 50", lambda: review.list(limit=50))
    timed("last page", lambda: review.list(limit=50, offset=rows - 50))
    timed("page of a common flag", lambda: review.list("NEGATIVE", limit=50))
    timed("page of a rare flag", lambda: review.list("RARE", limit=50))
    timed("preview", lambda: review.preview(row, {"qty": "1"}))
    timed("fix one row", lambda: review.fix(row, {"qty": "1"}, "benchmark"))


def main(rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        duckdb.sql("SET enable_progress_bar = false")
        duckdb.sql(ORDERS.format(rows=2 * rows)).write_csv(str(folder / "orders.csv"))
        (folder / "p.yaml").write_text(PIPELINE)
        pipeline = rowgate.load(folder / "p.yaml")
        review = pipeline.review
        timed("run", pipeline.run, 1)
        looks(review, rows)
        timed("merge", review.merge, 1)
        timed("dismiss a fifth by flag", lambda: review.dismiss(None, "benchmark", flag="NO_COUNTRY"), 1)
        looks(review, review.counts().states["open"])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
