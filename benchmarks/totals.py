"""What totals cost on 10M ledger lines, beside the same SQL by hand: python benchmarks/totals.py"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from compare import CACHE
from timing import ROWGATE, timed
from wide import made

LINES = """
    SELECT range // 2 AS journal, one_of(['uk', 'UK', 'de', 'us', 'Us'], journal, 'e') AS code,
        one_of(['GBP', 'EUR', 'USD'], journal, 'c') AS currency, 1000 + roll(range, 'a', 400) AS account,
        (if(range % 2 = 0, roll(journal, 'm', 900000), 0) * 0.01)::DECIMAL(12, 2) AS debit,
        (if(range % 2 = 1, roll(journal, 'm', 900000), 0) * 0.01)::DECIMAL(12, 2) AS credit,
        roll(journal, 'i', 16) = 0 AS internal
    FROM range(10000000)
"""
ENTITIES = "FROM (VALUES ('UK', 'Acme UK'), ('DE', 'Acme GmbH'), ('US', 'Acme Inc')) AS t(code, entity)"
RATES = "FROM (VALUES ('GBP', 1.27145), ('EUR', 1.08430), ('USD', 1.00000)) AS t(currency, rate)"
TOTALS = {"lines": "count(*)", "debits": "sum(debit)", "credits": "sum(credit)"}
STEPS = [
    {"derive": {"code": "upper(code)"}},
    {"lookup": {"table": "entities", "match": "code", "take": "entity"}},
    {"lookup": {"table": "rates", "match": "currency", "take": "rate"}},
    {"derive": {"usd": "round((debit - credit) * rate, 2)"}},
    {"filter": "not internal"},
]
BY_HAND = """
import duckdb, sys
lines, entities, rates = sys.argv[1:]
tidy = f"(SELECT * REPLACE (upper(code) AS code) FROM '{lines}')"
named = f"({tidy} LEFT JOIN '{entities}' USING (code))"
rated = f"({named} LEFT JOIN '{rates}' USING (currency))"
converted = f"(SELECT *, round((debit - credit) * rate, 2) AS usd FROM {rated})"
external = f"(FROM {converted} WHERE NOT internal)"
duckdb.execute("SET enable_progress_bar = false")
for stage in (f"'{lines}'", tidy, named, rated, converted, external):
    print(duckdb.sql(f"SELECT count(*), sum(debit), sum(credit) FROM {stage}").fetchall())
duckdb.execute(f"COPY {external} TO 'out.parquet'")
"""


def measure(title: str, command: list[str | Path], pipeline: object = None, runs: int = 3) -> None:
    timings = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            Path(folder, "p.yaml").write_text(json.dumps(pipeline))
            timings.append(timed(command, Path(folder)))
    seconds, megabytes = statistics.median(one.seconds for one in timings), max(one.megabytes for one in timings)
    print(f"| {title} | {seconds:.1f} s | {megabytes:,.0f} MB |", flush=True)


def main() -> None:
    CACHE.mkdir(exist_ok=True)
    source, publish = made("lines.parquet", LINES), {"publish": "out.parquet"}
    tables = {"entities": made("entities.parquet", ENTITIES), "rates": made("rates.parquet", RATES)}
    plain = {"source": source, "tables": tables, "steps": [*STEPS, publish]}
    eliminate = STEPS[-1] | {"changes_totals": dict.fromkeys(TOTALS, "Internal lines go")}
    run: list[str | Path] = [ROWGATE, "run", "p.yaml", "--json"]
    print("| 10M ledger lines | Time | Memory |\n|---|---|---|")
    measure("Five steps, no totals", run, plain)
    measure(
        "With three totals at every stage", run, plain | {"totals": TOTALS, "steps": [*STEPS[:-1], eliminate, publish]}
    )
    measure("The same in SQL by hand, rows in any order", [sys.executable, "-c", BY_HAND, source, *tables.values()])
    journals = made("journals.parquet", "SELECT range AS journal, md5(range::VARCHAR) AS memo FROM range(5000000)")
    heavy = {
        "5M groups": {"group": {"by": "journal", "values": {"debits": "sum(debit)"}}},
        "A running total": {"derive": {"balance": "sum(debit) over (partition by account order by journal)"}},
        "A lookup in 5M rows": {"lookup": {"table": "journals", "match": "journal", "take": "memo"}},
    }
    for title, step in heavy.items():
        pipeline = {"source": source, "tables": {"journals": journals}, "steps": [step, publish]}
        measure(f"{title}, with `--memory 1GB`", [*run, "--memory", "1GB"], pipeline, runs=1)


if __name__ == "__main__":
    main()
