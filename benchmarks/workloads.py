"""The five jobs that every tool is timed on, and their made-up data."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

STATUSES = ["open", "paid", "packed", "sent", "returned", "void"]
COUNTRIES = ["AT", "BE", "BR", "CH", "DK", "FI", "IN", "MX", "NO", "NZ", "PL", "PT"]
CURRENCIES = ["BRL", "CHF", "DKK", "EUR", "INR", "MXN"]
EMAIL, SKU = r"[^@ ]+@[^@ ]+\.[a-z]{2,}", r"[A-Z]{2}-[0-9]{5}"

ORDER_RULES = {
    "has_customer": "customer_id is not null",
    "has_amount": "amount is not null",
    "qty": "qty between 1 and 50",
    "price": "price between 0.01 and 2000",
    "amount": "amount between 0 and 50000",
    "status": f"status in {tuple(STATUSES)}",
    "country": f"country in {tuple(COUNTRIES)}",
    "currency": f"currency in {tuple(CURRENCIES)}",
    "email": f"regexp_full_match(email, '{EMAIL}')",
    "sku": f"regexp_full_match(sku, '{SKU}')",
    "adds_up": "abs(amount - qty * price) <= 0.005",
    "rebate": "rebate <= amount",
}
GATE_RULES = ORDER_RULES | {
    "has_id": "id is not null",
    "has_time": "placed_at is not null",
    "in_year": "placed_at between timestamp '2026-01-01' and timestamp '2027-01-01'",
    "known_customer": "customer_id in (select customer_id from customers)",
}
TILL_RULES = {
    "empty": "len(items) = 0",
    "costly": "abs(total) > 500 and not any_of(items, i -> i.category = 'electronics')",
    "negative_sale": "kind = 'sale' and total < 0",
    "positive_return": "kind = 'return' and total > 0",
    "bulk": "any_of(items, i -> i.qty > 10)",
    "nobody": "clerk is null or clerk = ''",
}


class Workload(NamedTuple):
    title: str
    file: str
    steps: list[dict[str, Any]]

    def pipeline(self, data: Path) -> dict[str, Any]:
        tables = {"customers": str(data / "customers.parquet")} if "check" in self.steps[0] else {}
        return {"name": "benchmark", "source": str(data / self.file), "tables": tables, "steps": self.steps}


_FLAG = {"if_null": "pass", "flag": {name: {"unless": rule} for name, rule in ORDER_RULES.items()}}
_GATE = {"if_null": "pass", "on_fail": "continue", "check": GATE_RULES | {"unique_id": "duplicates(id) = 0"}}
WORKLOADS = {
    "edge": Workload(
        "1M nested records, NDJSON, flagged", "till.ndjson", [{"flag": TILL_RULES}, {"publish": "out.parquet"}]
    ),
    "gate": Workload("10M orders, Parquet, 17 checks", "orders.parquet", [_GATE]),
    "flag": Workload("10M orders, Parquet, flagged", "orders.parquet", [_FLAG, {"publish": "out.parquet"}]),
    "quarantine": Workload(
        "3M orders, CSV, split", "orders.csv", [_FLAG, {"quarantine": "bad.parquet"}, {"publish": "out.parquet"}]
    ),
    "small": Workload("10,000 orders, CSV, 17 checks", "few.csv", [_GATE]),
}

_ORDERS = f"""
    SELECT 5000000 + n - if(n % 50000 = 777, 99, 0) AS id,
        if(odd(n, 'c'), NULL, buyer + if(odd(n, 'k'), 900000, 0)) AS customer_id,
        if(odd(n, 't'), NULL, TIMESTAMP '2026-01-01' + to_seconds(n % 31000000)) AS placed_at,
        if(odd(n, 's'), 'lost', one_of({STATUSES}, n, 's')) AS status,
        if(odd(n, 'n'), 'n/a', one_of({COUNTRIES}, buyer, 'n')) AS country,
        one_of(['web', 'app', 'shop', 'phone'], n, 'w') AS channel,
        if(odd(n, 'u'), 'none', printf('AB-%05d', product)) AS sku,
        printf('%s.%d%sexample.org', one_of(['ada', 'bruno', 'chloe', 'dmitri'], buyer, 'f'), buyer,
            if(odd(n, 'e'), ' at ', '@post.')) AS email,
        qty, cents / 100 AS price,
        if(odd(n, 'a'), NULL, (qty * cents + if(odd(n, 'm'), 500, 0)) * 0.01)::DECIMAL(12, 2) AS amount,
        CASE WHEN odd(n, 'r') THEN 99999.0::DOUBLE WHEN roll(n, 'r', 3) = 0 THEN qty * cents // 10 / 100 END AS rebate,
        if(odd(n, 'y'), 'eur', one_of({CURRENCIES}, buyer, 'y')) AS currency,
        one_of([NULL, NULL, NULL, NULL, NULL, NULL, 'ring twice, then wait', 'a "gift"'], n, 'x') AS note
    FROM (SELECT *, if(odd(n, 'q'), 0, 1 + roll(n, 'Q', 4)) AS qty, 99 + roll(product, 'P', 9000) AS cents
        FROM (SELECT range AS n, 1 + roll(n, 'b', 400000) AS buyer, roll(n, 'p', 30000) AS product FROM range($rows)))
"""
_TILL = """
    SELECT md5(n::VARCHAR) AS id, 1 + roll(n, 's', 40) AS store, 1 + roll(n, 't', 6) AS terminal,
        strftime(TIMESTAMP '2026-03-01' + to_seconds(2 * n), '%Y-%m-%dT%H:%M:%SZ') AS sold_at, kind,
        if(odd(n, 'e'), '', printf('C%04d', roll(n, 'E', 900))) AS clerk,
        round(coalesce(list_sum([i.qty * i.price FOR i IN items]), 0) * if((kind = 'return') <> odd(n, 'g'), -1, 1), 2)
            AS total, items
    FROM (SELECT range AS n, if(roll(n, 'k', 20) = 0, 'return', 'sale') AS kind, [{
        sku: printf('AB-%05d', roll(8 * n + i, 'p', 9000)),
        name: printf('Article number %d', roll(8 * n + i, 'p', 9000)),
        category: one_of(['grocery', 'grocery', 'drinks', 'garden', 'toys', 'electronics'], 8 * n + i, 'c'),
        qty: if(odd(8 * n + i, 'q'), 24, 1 + roll(8 * n + i, 'Q', 3)),
        price: (49 + roll(roll(8 * n + i, 'p', 9000), 'P', 4000)) / 100
    } FOR i IN range(if(odd(n, 'z'), 0, 1 + roll(n, 'l', 6)))] AS items FROM range($rows))
"""


def dice(seed: int) -> duckdb.DuckDBPyConnection:
    """A connection with seeded chance: `roll` a number, take `one_of` a list, be `odd` one time in 700."""
    connection = duckdb.connect()
    connection.execute(f"""
        SET enable_progress_bar = false;
        CREATE MACRO roll(n, salt, sides) AS (hash(hash(n, salt), {seed}) % sides::UBIGINT)::BIGINT;
        CREATE MACRO odd(n, salt) AS roll(n, 'odd' || salt, 700) = 0;
        CREATE MACRO one_of(choices, n, salt) AS choices[1 + roll(n, salt, len(choices))];
    """)
    return connection


def generate(sql: str, seed: int = 1) -> None:
    """In a process of its own, since a timed child would inherit this one's peak memory."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        pool.submit(_execute, sql, seed).result()


def _execute(sql: str, seed: int) -> None:
    dice(seed).execute(sql)


def make_data(cache: Path, seed: int = 1, scale: float = 1) -> Path:
    data = cache / f"seed-{seed}-scale-{scale:g}"
    if not data.exists():
        (partial := data.with_name("partial")).mkdir(parents=True, exist_ok=True)
        for query, rows, file in (
            (_ORDERS, 10e6 * scale, "orders.parquet"),
            (_ORDERS, 3e6 * scale, "orders.csv"),
            (_ORDERS, 10_000, "few.csv"),
            (_TILL, 1e6 * scale, "till.ndjson"),
            ("SELECT range + 1 AS customer_id FROM range($rows)", 400_000, "customers.parquet"),
        ):
            generate(f"COPY ({query.replace('$rows', str(int(rows)))}) TO '{partial / file}'", seed)
        partial.rename(data)
    return data
