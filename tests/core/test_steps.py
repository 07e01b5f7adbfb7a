from decimal import Decimal

import pytest

ROWS = "k,a,b|y,1,2|x,-3,0|y,,4|x,5,1"
FLAG = {"flag": {"NEG": "a < 0"}}
TABLES = {"t": "k,v|x,7|x,7"}
LOOKUP = {"lookup": {"table": "t", "match": "k", "take": "v"}}
EACH = ["", "NEG", "UNDECIDED", ""]


@pytest.mark.parametrize(
    ("step", "b", "flags"),
    [
        ({"derive": {"a": "0", "b": "sum(b) over (partition by k) + a"}}, [6, 1, 6, 1], EACH),
        ({"filter": "b < 4"}, [2, 0, 1], ["", "NEG", ""]),
        ({"filter": "a > 0"}, [2, 4, 1], ["", "UNDECIDED", ""]),
        ({"filter": "a > 0", "if_null": "fail"}, [2, 1], ["", ""]),
        (LOOKUP, [2, 0, 4, 1], EACH),
        ({"group": {"by": "k", "values": {"b": "sum(b)"}}}, [1, 6], ["NEG", "UNDECIDED"]),
        ({"group": {"by": "b", "pivot": "k", "values": {"a": "sum(a)"}}}, [0, 1, 2, 4], ["NEG", "", "", "UNDECIDED"]),
        (
            {"sql": "select b, anomaly_flags from data left join (select distinct * from t) using (k)"},
            [2, 0, 4, 1],
            EACH,
        ),
        ({"sql": "with d as (from data) select * from d order by k limit 3"}, [0, 1, 2], ["NEG", "", ""]),
        ({"sql": "select * from data qualify repeated(k) and b > 1"}, [2, 4], ["", "UNDECIDED"]),
        ({"sql": "select flagged() b, flatten(list(anomaly_flags)) anomaly_flags from data"}, [2], ["NEG UNDECIDED"]),
    ],
)
def test_flags_and_order_follow_the_rows(desk, step, b, flags):
    assert (desk.flags(ROWS, FLAG, step, tables=TABLES), desk.column("b")) == (flags, b)


def test_sql_sees_the_rows_in_order_after_a_window(desk):
    desk.run(ROWS, {"derive": {"r": "rank() over (order by b)"}}, {"sql": "select b from data limit 2"})
    assert desk.column("b") == [2, 0]


def test_sql_that_drops_flags_pauses(desk):
    assert [check.name for check in desk.run(ROWS, FLAG, {"sql": "select k from data"}).checks] == ["keeps_flags"]
    assert desk.run(ROWS, {"sql": "select k from data"}).status == "published"


def test_pivot_gives_every_value_a_column_of_its_own(desk, job):
    desk.run("k,p,a|1,uk,1|1,UK,2|1,k,3|1,,4", {"group": {"by": "k", "pivot": "p", "values": {"a": "sum(a)"}}})
    assert list(job.rows()[0].items())[:5] == [("k", 1), ("UK", 2), ("k_2", 3), ("uk_2", 1), ("(none)", 4)]


@pytest.mark.parametrize(
    ("keys", "table", "found"),
    [("7|8", "007,a|8,b", [None, "b"]), ("7.0|8.5", "7,a|8.50,b|n/a,c", ["a", "b"]), ("|8", ",a|8,b", [None, "b"])],
)
def test_lookup_keys_of_different_types(desk, keys, table, found):
    desk.run("k,n|" + keys.replace("|", ",1|") + ",1", LOOKUP, tables={"t": f"k,v|{table}"})
    assert desk.column("v") == found


def test_a_view_picks_rows_and_the_flow_keeps_all(desk, job):
    steps = (
        {"publish": {"to": "view.parquet", "where": "is_anomaly"}},
        {"quarantine": {"to": "q.parquet", "where": "b < 1"}},
    )
    desk.run(ROWS, FLAG, *steps)
    assert [job.column("b", f"{name}.parquet") for name in ("view", "q", "out")] == [[0, 4], [0], [2, 4, 1]]


CARDS = "card,q|c-4000,tbd|c-4001,1|c-4002,1,1"


@pytest.mark.parametrize(
    "step",
    [
        {"derive": {"CARD": "right(card, 2)"}},
        {"group": {"by": "q", "values": {"n": "count(*)"}}},
        {"sql": "select * exclude (card) from data"},
        {"sql": "select * replace ('x' as card) from data"},
        {"sql": "select q, 'x' as card, anomaly_flags from data"},
        {"sql": "select t.*, q, anomaly_flags from data, t"},
        {"sql": "select t.card, q, anomaly_flags from data, t"},
        {"sql": "with masked as (select q, anomaly_flags from data) select * from masked"},
    ],
)
def test_a_masked_column_does_not_leak_through_raw_record(desk, job, step):
    steps = step, {"publish": "all.ndjson"}, {"quarantine": "q.ndjson"}
    desk.run(CARDS, *steps, columns={"q": "integer"}, tables={"t": "card,v|x,7"})
    assert "c-400" not in (job.folder / "all.ndjson").read_text() + str(job.rows())
    assert "c-4000,tbd" in (job.folder / "q.ndjson").read_text()


def test_raw_record_stays_while_every_source_column_does(desk):
    sql = "select * exclude (n) from (select *, row_number() over () as n from data) where n < 9"
    desk.run(CARDS, {"sql": sql}, columns={"q": "integer"})
    assert desk.column("raw_record") == ["c-4000,tbd", None, "c-4002,1,1"]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"sql": "select *, right(k, 1) as k from data"}, "two columns called `k`"),
        ({"sql": "pivot data on k using sum(a)"}, "`group` step"),
        ({"sql": "select k::int from data"}, "Step `it` failed"),
        ({"derive": {"z": "a * 9223372036854775807"}}, "Step `it` failed"),
        ({"group": {"by": "k", "values": {"z": "a"}}}, "no single value"),
        (LOOKUP, "share a key and disagree. (k x)"),
        ({"lookup": {"table": "u", "match": "k", "take": "v"}}, "`u` is not one of the `tables`"),
        ({"lookup": {"table": "t", "match": "k", "take": "w"}}, "In step `it`: The table `t` has no column `w`"),
    ],
)
def test_a_step_that_cannot_be_done_says_where_and_publishes_nothing(desk, step, words):
    message = desk.error(ROWS, {"name": "it", **step}, tables={"t": "k,v|x,7|x,8"})
    assert words in message and message.startswith("pipeline.steps[0]")


@pytest.mark.parametrize(
    ("step", "status", "after"),
    [
        ({"derive": {"z": "1"}}, "published", 3),
        ({"group": {"by": "k", "values": {"a": "sum(a)"}}}, "published", 3),
        ({"group": {"by": "k", "values": {"z": "sum(a)"}}}, "paused", None),
        ({"quarantine": "q.csv"}, "paused", 6),
        ({"filter": "b > 1"}, "paused", 1),
        ({"filter": "b > 1", "changes_totals": {"a": "Small ones go"}}, "published", 1),
    ],
)
def test_totals_are_measured_after_each_step_that_could_change_them(desk, step, status, after):
    result = desk.run(ROWS, FLAG, step, totals={"a": "sum(a)"})
    assert (result.status, [stage.values["a"] for stage in result.totals]) == (status, [3, after])


@pytest.mark.parametrize(
    ("report", "differing"),
    [
        ("x,1|y,6", 0),
        ("x,1|y,2|y,4", 0),
        ("x,1|x,1|y,6", 1),
        ("x,6|y,1", 2),
        ("x,1", 1),
        ("x,1|y,6|z,0", 1),
        ("x,1|y,", 1),
    ],
)
def test_a_control_per_key(desk, report, differing):
    total = {"of": "sum(b)", "by": "k", "control": "select k, v from t"}
    result = desk.run(ROWS, totals={"b": total}, tables={"t": f"k,v|{report}"})
    assert (result.status == "paused", result.totals[0].differing_keys.get("b", 0)) == (differing > 0, differing)


def test_a_control_from_a_report_of_names_and_values(desk):
    total = {"of": "sum(a)", "control": "select value from t where name = 'debits'"}
    result = desk.run("a|1000.49", totals={"a": total}, tables={"t": 'name,value|day,2026-01-31|debits,"1,000.50"'})
    assert (result.status, result.totals[0].differences) == ("paused", {"a": Decimal("-0.01")})
