"""Times a run from PostgreSQL against the bare ADBC read of the same table.

python benchmarks/postgres.py [ROWS ...] starts its own server on loopback.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from connectors.servers import Postgres

ROUNDS = 3
TABLE = """
    drop table if exists orders;
    create table orders as select
        n::bigint as order_id, (random() * 1e6)::bigint as customer_id,
        timestamp '2026-01-01' + random() * interval '365 days' as ordered_at,
        (array['new', 'paid', 'shipped', 'returned'])[1 + n % 4] as status,
        (array['DE', 'FR', 'GB', 'US', 'JP'])[1 + n % 5] as country,
        'SKU-' || (random() * 5000)::int as sku, 'user' || (random() * 1e6)::int || '@example.com' as email,
        (random() * 20)::int as qty, round((random() * 500)::numeric, 2)::numeric(12, 2) as amount,
        case when n % 3 = 0 then random() end as discount
    from generate_series(1, {rows}) n;
    vacuum analyze orders;
"""
GATE = """
name: orders
source: {from: "${URL}", table: orders}
steps:
  - check:
      unique_ids: duplicates(order_id) = 0
      customer_known: null_percent(customer_id) = 0
      status_known: status in ('new', 'paid', 'shipped', 'returned')
      sane_quantity: qty between 0 and 100
      has_revenue: sum(amount) > 0
"""
FLAG = """
name: orders
source: {from: "${URL}", table: orders}
steps:
  - flag:
      NO_CUSTOMER: customer_id is null
      ODD_STATUS: status not in ('new', 'paid', 'shipped', 'returned')
      NO_QUANTITY: qty = 0
      LARGE: amount > 499
  - publish: orders.parquet
"""
BARE = """
import os, adbc_driver_postgresql.dbapi as postgres
with postgres.connect(os.environ["URL"]) as connection, connection.cursor() as cursor:
    cursor.execute("select * from orders")
    for batch in cursor.fetch_record_batch():
        pass
"""


def measure(command: list[str], url: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of one process."""
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | {"URL": url}, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        commands = {"bare read": [sys.executable, "-c", BARE]}
        for name, text in (("gate", GATE), ("flag", FLAG)):
            pipeline = Path(folder, f"{name}.yaml")
            pipeline.write_text(text)
            commands[name] = [str(Path(sys.executable).with_name("rowgate")), "run", str(pipeline)]
        for rows in map(int, sys.argv[1:] or [2_000_000]):
            server.sql(TABLE.format(rows=rows))
            rounds = [[measure(command, server.url()) for command in commands.values()] for _ in range(ROUNDS)]
            medians = [list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]
            for name, (wall, cpu, memory) in zip(commands, medians, strict=True):
                ratio = wall / medians[0][0]
                print(f"{rows:>11,} {name:10} {wall:6.2f} s {ratio:5.2f}x {cpu:6.2f} CPU s {memory:5.0f} MB")


if __name__ == "__main__":
    main()
