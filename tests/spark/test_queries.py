"""Each way of looking across rows is exact, or is refused before Spark is given any work."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest

from rowgate import spark as engine

ROWS = """
    SELECT n AS id, n % 7 AS k, 's' || n % 3 AS shop, (n * 1.25 - 20)::DECIMAL(9, 2) AS amount, n / 4 AS weight,
        CASE WHEN n % 5 > 0 THEN DATE '2026-01-01' + n::INTEGER END AS day, [{qty: n % 4}] AS items
    FROM range(60) AS numbers(n)
"""

AGGREGATES = [
    "sum(weight)",
    "avg(amount) filter (where k = 3)",
    "round(stddev(amount), 9)",
    "max(day)",
    "first(day)",
    "first(id) filter (where id > 50)",
    "count_if(id > 99)",
    "count(distinct k) filter (where id < 4)",
    "sum(distinct k)",
    "quantile_cont(amount, 0.9)",
    "arg_max(shop, amount)",
    "string_agg(shop, '')",
    "string_agg(shop, '' order by id desc)",
    "null_percent(day)",
    "count(*) filter (where repeated(k, shop, day is null))",
    "(select count(distinct shop) from source where k > 1) + count(*)",
    "(select max(n) from (select count(*) as n from data group by k))",
    "(select sum(amount) from data join shops using (shop) where region = 'north')",
    "(with big as (select * from data where amount > 0) select count(*) from big)",
    "count(*) filter (where exists (select 1 from shops where shops.shop = data.shop))",
]


@pytest.fixture(autouse=True)
def _inputs(job):
    job.parquet("in.parquet", ROWS)
    job.file("shops.csv", "shop,region\ns0,north\ns1,north\n")


def pipeline(job, *steps):
    job.file("p.yaml", "name: case\nsource: in.parquet\ntables: {shops: shops.csv}\nsteps:\n")
    with (job.folder / "p.yaml").open("a") as file:
        file.writelines(f"  - {json.dumps(step)}\n" for step in steps)


def test_every_kind_of_aggregate_is_merged_exactly(job, agree):
    checks = {f"c{n}": f"cast({sql} as varchar) <> ''" for n, sql in enumerate(AGGREGATES)}
    pipeline(job, {"check": checks, "on_fail": "continue"})
    assert [check.observed for check in agree().checks][:2] == ["442.500000000000000000", "18.75"]


@pytest.mark.parametrize(
    "queries",
    [
        [
            "select * from data qualify row_number() over (partition by k order by amount desc) < 6",
            "select *, amount * 2 as twice from data where id <> 55",
            "select region, data.k, sum(amount) as amount from data left join shops using (shop) "
            "group by 1, k having count(*) > 1 order by amount desc, k limit 9",
        ],
        [
            "select * from data qualify count(*) over (partition by shop) > 1",
            "select k, string_agg(shop, '') as shops from data group by k order by k",
        ],
        ["select distinct shop, k // 2 as half from data order by all"],
        ["select k % 2 as odd, median(amount) as middle, count(*) as n from data group by all order by odd"],
    ],
)
def test_sql_steps_with_keys_are_distributed(job, agree, queries):
    pipeline(job, *({"sql": query} for query in queries), {"publish": "out/rows.parquet"})
    assert agree().outputs[0].rows > 1


def test_types_that_spark_lacks_cross_a_shuffle_unchanged(job, agree):
    values = {
        "uid": "md5(id::varchar)::uuid",
        "span": "to_months(k::integer) + to_microseconds(id)",
        "fine": "timestamp_ns '2026-01-01 00:00:00.123456789'",
        "doc": "to_json(items)",
        "kind": "shop::enum('s2', 's1', 's0')",
        "before": "lag(id) over (partition by kind order by id)",
    }
    formats = ("csv", "tsv", "json", "ndjson")
    pipeline(job, {"derive": values}, *({"publish": f"out/rows.{suffix}"} for suffix in formats))
    assert [output.rows for output in agree().outputs] == [60] * 4


def test_a_pivot_finds_its_columns_in_every_partition(job, agree):
    group = {"by": ["shop"], "pivot": "k", "values": {"total": "sum(amount)"}}
    pipeline(job, {"group": group}, {"publish": "out/wide.parquet"})
    agree()
    assert list(job.rows("out/wide.parquet")[0])[:8] == ["shop", *"0123456"]


def test_compressed_and_empty_outputs_are_whole_files(job, spark):
    places = {"a.csv.gz": "id > 49", "b.ndjson.zst": "id < 2", "c.parquet": "false", "d.json": "false"}
    pipeline(job, *({"publish": {"to": name, "where": where}} for name, where in places.items()))
    job.run(engine="spark")
    lines = gzip.decompress(Path("a.csv.gz").read_bytes()).decode().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["id", *map(str, range(50, 60))]
    assert [json.loads(line)["id"] for line in pa.input_stream("b.ndjson.zst").read().splitlines()] == [0, 1]
    assert job.rows("c.parquet") == json.loads(Path("d.json").read_text()) == []


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"derive": {"gap": "id - lag(id) over (order by id)"}}, "has a window over all the rows"),
        ({"flag": {"X": {"when": "rank() over (order by id) > 3", "where": "k > 1"}}}, "has a window over all"),
        ({"flag": {"X": "exists (select 1 from source s where s.id = data.k)"}}, "compares each row with all"),
        ({"sql": "select * from data order by amount limit 5"}, "sorts or limits all the rows"),
        ({"sql": "select a.id from data a join data b on a.k = b.id"}, "compares each row with all"),
        ({"sql": "select data.id from data full join shops using (shop)"}, "compares each row with all"),
        ({"sql": "select k, count(*) as n from data group by rollup (k)"}, "groups in a way that cannot be split"),
    ],
)
def test_what_cannot_be_distributed_is_refused_by_name(job, monkeypatch, step, words):
    monkeypatch.setattr(engine.Cluster, "session", property(lambda _: pytest.fail("Spark was started")))
    pipeline(job, {"filter": "id >= 0"}, {"name": "culprit", **step}, {"publish": "out.parquet"})
    message = job.error(engine="spark")
    assert message.startswith("p.yaml:6: In step `culprit`, `") and words in message and "\n" not in message
    assert not Path("out.parquet").exists()
