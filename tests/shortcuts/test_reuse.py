"""A loaded pipeline keeps its plans between calls to `validate`. Nothing of one call may show in the next."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import rowgate

kinds = pytest.mark.parametrize("kind", [list, pa.Table.from_pylist], ids=["dicts", "arrow"])


def flags(pipeline, frame, **arguments):
    rows = pipeline.validate(frame, **arguments).rows
    return [row["anomaly_flags"] for row in (rows if isinstance(rows, list) else rows.to_pylist())]


@kinds
def test_rows_types_vars_and_the_clock_may_all_change(kind):
    rules = {"LARGE": "n > $most", "LATE": "year(now()) > 2026"}
    pipeline = rowgate.load({"vars": {"most": 5}, "steps": [{"flag": rules}]})
    assert flags(pipeline, kind([{"n": 1}, {"n": 9}]), now="2026-01-01") == [[], ["LARGE"]]
    assert flags(pipeline, kind([{"n": 7}]), now="2026-01-01") == [["LARGE"]]
    assert flags(pipeline, kind([{"n": 7}]), now="2027-01-01") == [["LARGE", "LATE"]]
    assert flags(pipeline, kind([{"n": 7}]), now="2026-01-01", vars={"most": 8}) == [[]]
    assert flags(pipeline, kind([{"n": "5.5"}, {"n": "6"}, {"n": "x"}]), now="2026-01-01") == [
        ["LARGE"],
        ["LARGE"],
        ["N_TYPE"],
    ]


@kinds
def test_a_table_that_changed_is_read_again(job, kind):
    job.pipeline("tables: {shops: shops.csv}\ncolumns: {shop: {references: shops.id}}\n")
    pipeline = job.load()
    for shops, expected in (("id\n1\n", []), ("id\n22\n", ["SHOP_REFERENCE"])):
        job.file("shops.csv", shops)
        assert flags(pipeline, kind([{"shop": 1}])) == [expected]


@kinds
def test_a_pivot_has_the_columns_of_its_own_rows(kind):
    pipeline = rowgate.load({"steps": [{"group": {"pivot": "day", "values": {"n": "count(*)"}}}]})
    for day in ("mon", "tue"):
        rows = pipeline.validate(kind([{"day": day}])).rows
        assert next(iter(rows[0] if kind is list else rows.column_names)) == day


def test_threads_and_other_processes_can_share_a_pipeline():
    pipeline = rowgate.load({"steps": [{"flag": {"ODD": "n % 2 = 1"}}]})
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: flags(pipeline, [{"n": n}]), range(20)))
    assert found == [[[]], [["ODD"]]] * 10
    assert flags(pickle.loads(pickle.dumps(pipeline)), [{"n": 1}]) == [["ODD"]]
