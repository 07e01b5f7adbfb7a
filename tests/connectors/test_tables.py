"""What holds for every kind of table."""

import pickle
import subprocess
import sys
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from rowgate import connectors
from rowgate.errors import DestinationError
from rowgate.spec.places import SourceSpec


class Table:
    def __init__(self, location, read, create, **options):
        self.location, self.options, self.create, self._read = str(location), options, create, read

    def rows(self, columns="*"):
        return self._read(self.location, **self.options).select(columns).order("all").fetchall()


@pytest.fixture(params=["postgres", "duckdb", "delta", "delta in s3"])
def table(request, tmp_path, read):
    if request.param == "postgres":
        database = request.getfixturevalue("postgres")
        return Table(database.url, read, lambda columns: database.sql(f"create table t ({columns})"), table="t")
    if request.param == "duckdb":
        path = tmp_path / "a b" / "shop.duckdb"

        def create(columns):
            path.parent.mkdir()
            duckdb.connect(path).execute(f"create table t ({columns})").close()

        return Table(path, read, create, table="t")
    location = (
        str(tmp_path / "lake" / "t") if request.param == "delta" else request.getfixturevalue("bucket").url + "/t"
    )

    def create(columns):
        from rowgate.connectors.delta import _storage

        schema = (
            duckdb.connect().sql(f"set TimeZone = 'UTC'; create table t ({columns}); from t").to_arrow_table().schema
        )
        DeltaTable.create(location, pa.schema(schema), storage_options=_storage(location))

    return Table(location, read, create, format="delta")


def test_replace_and_append(table, publish, target):
    assert not connectors.destination_for(target(table.location, **table.options)).holds_data()
    publish("select 1 as id, 'old' as note", table.location, **table.options)
    publish("select 2 as id, 'it''s' as note", table.location, **table.options)
    last = publish("select null::text as NOTE, 3 as id, true as added", table.location, mode="append", **table.options)
    assert table.rows() == [(2, "it's", None), (3, None, True)]
    assert last.holds_data()
    publish("select 1 as id where false", table.location, **table.options)
    assert table.rows() == []


def test_discarding_leaves_the_table_as_it_was(table, publish, stage):
    publish("select 1 as id", table.location, **table.options)
    destination = stage("select 2 as id, 3 as added", table.location, **table.options)
    destination.prepare()
    destination.discard()
    destination.discard()
    assert table.rows() == [(1,)]


def test_a_repeated_commit_adds_and_undoes_nothing(table, publish):
    replaced = publish("select 0 as id", table.location, **table.options)
    appended = publish("select 1 as id", table.location, mode="append", **table.options)
    for earlier in (appended, replaced):
        connectors.destination_for(earlier.target).commit()
    assert table.rows() == [(0,), (1,)]


CRASH = """
import os, pickle, sys
from rowgate import connectors
destination = connectors.destination_for(pickle.load(sys.stdin.buffer))
for step in sys.argv[1:]:
    getattr(destination, step)()
os._exit(0)
"""


@pytest.mark.parametrize("done", [["prepare"], ["prepare", "commit"]], ids=" and ".join)
def test_another_process_finishes_after_a_crash(table, publish, stage, done):
    publish("select 0 as id", table.location, **table.options)
    destination = stage("select 1 as id", table.location, mode="append", **table.options)
    subprocess.run([sys.executable, "-c", CRASH, *done], input=pickle.dumps(destination.target), check=True)
    assert len(table.rows()) == len(done)
    destination.commit()
    assert table.rows() == [(0,), (1,)]


MISFITS = [
    ("a", "bigint", "1.5"),
    ("b", "bigint", "0.5::double"),
    ("c", "bigint", "'007'"),
    ("d", "bigint", "'confidential'"),
    ("e", "smallint", "40000"),
    ("f", "decimal(8,2)", "1.505"),
    ("g", "decimal(8,2)", "0.1::double + 0.2::double"),
    ("h", "decimal(4,2)", "100"),
    ("i", "double precision", "9007199254740993"),
    ("j", "real", "1.23456789012::double"),
    ("k", "date", "timestamp '2026-01-05 08:00:00'"),
    ("l", "timestamp", "'2026-01-05 08:00:00.123456789'::timestamp_ns"),
    ("m", "boolean", "2"),
    ("n", "bigint", "[1]"),
]


def test_a_value_that_its_column_would_change_is_refused(table, publish):
    table.create(", ".join(f"{name} {type}" for name, type, _ in MISFITS))
    publish("select 7 as a", table.location, **table.options)
    for name, _, value in MISFITS:
        with pytest.raises(DestinationError, match=f"`{name}`") as raised:
            publish(f"select {value} as {name}", table.location, **table.options)
        assert "confidential" not in str(raised.value)
    assert table.rows("a") == [(7,)]


def test_a_table_of_our_own_making_widens_with_the_numbers(table, publish):
    publish("select 1::bigint as a, 5.1::decimal(18,1) as b, 'x' as gone", table.location, **table.options)
    publish("select 1.5 as a, 5.25 as b", table.location, **table.options)
    publish("select 2.125 as a, 7::bigint as b", table.location, **table.options)
    assert table.rows() == [(Decimal("2.125"), 7, None)]
    with pytest.raises(DestinationError, match="`a`"):
        publish("select 'tbd' as a", table.location, **table.options)


def test_a_table_of_our_own_making_takes_new_nested_fields(table, publish):
    publish("select [{'price': 5.1}] as items", table.location, **table.options)
    publish("select [{'price': 5.25, 'qty': 2}] as items", table.location, **table.options)
    publish("select [{'sku': 'a', 'price': 1.5}] as items", table.location, mode="append", **table.options)
    rows = table.rows("(items::json ->> '$[0].price')::double, items::json ->> ['$[0].qty', '$[0].sku']")
    assert rows == [(1.5, [None, "a"]), (5.25, ["2", None])]


def test_values_that_fit_are_converted(table, publish):
    table.create("a bigint, b decimal(38,18), c double precision, d text, e smallint, f double precision, g bigint")
    values = "17850.0 as a, 0.1::double as b, 19.99 as c, 12 as d, 3::bigint as e, 1.1::float as f, null::text as g"
    publish(f"select {values}", table.location, **table.options)
    assert table.rows() == [(17850, Decimal("0.1"), 19.99, "12", 3, 1.1, None)]


def test_times_without_an_offset_are_in_the_pipelines_zone(table, publish):
    table.create("a timestamptz, b timestamptz")
    options = table.options | {"timezone": "Europe/Berlin"}
    publish(
        "select timestamp '2026-07-01 12:00' a, timestamptz '2026-07-01 12:00+00' b, b as c", table.location, **options
    )
    assert table.rows("columns(*)::text") == [("2026-07-01 10:00:00+00", *["2026-07-01 12:00:00+00"] * 2)]
    with pytest.raises(DestinationError, match="`a`"):
        publish("select timestamp '2026-03-29 02:30' as a", table.location, **options)  # The clocks skipped it.


def test_iso_text_goes_into_time_columns_unless_it_would_change(table, publish):
    table.create("a timestamptz, b timestamp")
    publish("select '2026-07-01T12:00:00.5+05:30' a, '2026-07-01T12:00:00' b", table.location, **table.options)
    assert table.rows("columns(*)::text") == [("2026-07-01 06:30:00.5+00", "2026-07-01 12:00:00")]
    for misfit in ("'2026-07-01T12:00:00+05:30' b", "'2026-07-01T12:00:00.1234567Z' a", "'2026-02-30T12:00:00Z' a"):
        with pytest.raises(DestinationError, match=f"`{misfit[-1]}`"):
            publish(f"select {misfit}", table.location, **table.options)


def test_every_plain_type_comes_back_unchanged(table, publish):
    query = r"""
        select 12345678901234567890.123456789012345678 as wide, -0.01 as cent, (-9223372036854775807)::bigint as low,
            0.1::double + 0.2::double as noisy, 'tab	"é"\n🙂' as "Odd ""name", '' as blank, false as no,
            date '1900-02-28' as day, timestamp '2026-01-05 08:00:00.123456' as local, '\x00\xFF'::blob as bytes,
            ['A', null, 'b,"c"'] as flags, []::text[] as none, [1, 2] as counts, null::int[] as absent
    """
    publish(query, table.location, **table.options)
    assert table.rows() == duckdb.sql(query).fetchall()


def test_a_table_cannot_be_both_input_and_destination(table, publish, target, tmp_path):
    publish("select 1 as id", table.location, **table.options)
    inputs = [(SourceSpec(), "data.csv"), (SourceSpec(**table.options), table.location)]
    with pytest.raises(DestinationError, match="both an input and a destination"):
        connectors.refuse_overlap(inputs, [target(table.location, **table.options)], tmp_path)
    other = (
        target(table.location, table="u") if "table" in table.options else target(table.location + "2", format="delta")
    )
    connectors.refuse_overlap(inputs, [other, target(tmp_path / "out.csv")], tmp_path)
