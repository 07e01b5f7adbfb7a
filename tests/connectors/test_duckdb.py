import subprocess
import sys
from decimal import Decimal

import duckdb
import pytest

from rowgate import connectors
from rowgate.errors import DestinationError, RowgateError, SourceError
from rowgate.spec.places import SourceSpec


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop.duckdb"
    sql(path, "create table sales (id text primary key); insert into sales values ('a'); create view v as from sales")
    return path


def sql(path, text):
    with duckdb.connect(path) as connection:
        return connection.execute(text).fetchall()


def test_types_that_parquet_lacks_keep_their_values(shop, read):
    query = "select sum(n) as total, [{'n': max(n)}] as nested, interval 1 microsecond, '08:15:00+05:30'::timetz"
    rows = read(shop, query=f"{query} from (select 9007199254740993::hugeint as n);")
    exact = Decimal(9007199254740993)
    assert rows.fetchall() == [(exact, [{"n": exact}], "00:00:00.000001", "08:15:00+05:30")]


def test_a_lone_table_needs_no_name(tmp_path, publish, read):
    publish("select 1", tmp_path / "one.db", format="duckdb", table="raw.t")
    assert read("one.db", format="duckdb").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "2 tables. Add `table` or `query`.*sales, v"),
        ({"table": "sale"}, "Did you mean `sales`"),
        ({"query": "delete from sales"}, "one SELECT"),
        ({"query": "select 1; select 2"}, "one SELECT"),
        ({"query": "select id, id from sales"}, "two columns named `id`"),
    ],
)
def test_a_source_that_cannot_be_read_says_why(shop, fetch, options, message):
    with pytest.raises(SourceError, match=message):
        fetch(shop, **options)


def test_a_file_that_is_missing_or_no_database_is_left_alone(tmp_path, fetch, publish):
    with pytest.raises(SourceError, match="no such file"):
        fetch("absent.duckdb", table="t")
    (tmp_path / "a.csv").write_text("id\n1\n")
    with pytest.raises(DestinationError, match="not a valid DuckDB"):
        publish("select 1", tmp_path / "a.csv", format="duckdb", table="t")
    assert (tmp_path / "a.csv").read_text() == "id\n1\n"
    assert not (tmp_path / "absent.duckdb").exists()


def test_a_new_file_opens_in_older_clients(tmp_path, publish):
    for _ in range(2):
        publish("select 1", tmp_path / "new.duckdb", table="t")
    query = "select tags.storage_version from duckdb_databases() where database_name = 'new'"
    assert sql(tmp_path / "new.duckdb", query) == [("v1.0.0+",)]


def test_a_discarded_run_leaves_no_new_file(tmp_path, stage):
    destination = stage("select 1", tmp_path / "new.duckdb", table="t")
    destination.prepare()
    destination.discard()
    assert not list(tmp_path.glob("new*"))


def test_replacing_keeps_views_and_keys(shop, publish):
    publish("select unnest(['a', 'b']) as id", shop, table="shop.Sales")
    with pytest.raises(DestinationError, match="key") as raised:
        publish("select 'confidential' as id from range(2)", shop, table="sales")
    assert "confidential" not in str(raised.value)
    assert raised.value.rows_at_fault
    assert sql(shop, "from v") == [("a",), ("b",)]


def test_a_nested_field_is_never_dropped(shop, publish):
    sql(shop, "create table t (items struct(sku text)[])")
    with pytest.raises(DestinationError, match="`items`"):
        publish("select [{'sku': 'a', 'qty': 2}] as items", shop, table="t", mode="append")


def test_a_file_that_is_open_elsewhere_says_so(shop, publish):
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold, shop], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(DestinationError, match="open elsewhere"):
            publish("select 'b' as id", shop, table="sales")


def test_an_input_is_recognized_through_views(shop, target, tmp_path):
    inputs = [(SourceSpec(query="select x.id from v as x"), "shop.duckdb")]
    with pytest.raises(DestinationError, match="both an input"):
        connectors.refuse_overlap(inputs, [target(shop, table="main.SALES")], tmp_path)


def test_motherduck_without_a_token_is_refused_before_connecting(fetch, monkeypatch):
    monkeypatch.setattr(duckdb, "connect", lambda *_, **__: pytest.fail("It connected."))
    with pytest.raises(RowgateError, match="motherduck_token"):
        fetch("md:shop", table="sales")


def test_motherduck_takes_the_same_path_as_a_file(shop, monkeypatch, publish, read):
    """The service is not involved: a file stands in for it."""
    connect, url = duckdb.connect, "md:shop?motherduck_token=hunter2"
    monkeypatch.setattr(duckdb, "connect", lambda to=":memory:", **more: connect(shop if to == url else to, **more))
    assert "hunter2" not in publish("select 'b' as id", url, table="sales", mode="append").label
    assert read(url, table="v").fetchall() == [("a",), ("b",)]
    with pytest.raises(SourceError, match="nope") as raised:
        read(url, query="select nope, hunter2")
    assert "hunter2" not in str(raised.value)
