"""Corrections to every kind of record, and rows that steps have changed."""

from datetime import date
from decimal import Decimal

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from rowgate import RowgateError
from rowgate.steps.review import correcting


def pipeline(*steps, source="in.csv", top=""):
    return f"source: {source}\n{top}\nsteps:\n" + "".join(f"  - {step}\n" for step in steps)


NEGATIVE, QUARANTINE, PUBLISH = "flag: {NEGATIVE: qty < 0}", "quarantine: bad.parquet", "publish: out.parquet"


def test_an_unreadable_cell_shows_its_text_and_can_be_corrected(desk):
    desk.start("id,qty\n1,5\n2,tbd\n3,6\n")
    [row] = desk.review.list()
    assert (row.values["qty"], row.cells["qty"], row.raw_record) == (None, "tbd", "2,tbd")
    assert desk.fix(2, id="2").still_flagged == {row.row_id: ["QTY_TYPE"]}
    assert desk.fix(2, qty="7").still_flagged == {}
    desk.merge()
    assert desk.out("qty", "raw_record", "quality_score")[1] == (7, None, "clean")
    assert desk.log()[-1][3]["changes"][0]["old"] == "tbd"


@pytest.mark.parametrize(
    "changes", [{"id": 2, "note": "a, b", "qty": 7}, {"raw_record": '2,"a, b",7'}, {"raw_record": "2;a, b;7"}]
)
def test_a_malformed_line(desk, changes):
    desk.start("id,note,qty\n1,x,5\n2,a, b,7\n3,y,6\n")
    [row] = desk.review.list()
    assert (row.anomaly_flags, row.raw_record) == (["MALFORMED_RECORD"], "2,a, b,7")
    with pytest.raises(RowgateError, match="3 cells"):
        desk.review.fix(row.row_id, {"raw_record": row.raw_record}, "why")
    assert desk.review.fix(row.row_id, changes, "a comma in the note").still_flagged == {}
    desk.merge()
    assert desk.out("id", "note", "qty", "raw_record")[1] == (2, "a, b", 7, None)


def test_broken_json_and_nested_cells(desk):
    lines = [
        '{"id": 1, "items": [{"sku": "007", "qty": 1, "price": 1.5}]}',
        '{"id": 2, "items": [{"sku": "it\'s", "qty": 1, "price": 2.5}, {"sku": "008", "qty": 99, "price": 1.5}]}',
        '{"id": 3, "items": [{"sku": "009", "qty": 1',
    ]
    bulk = "flag: {BULK: 'any_of(items, i -> i.qty > 10)'}"
    desk.start("\n".join(lines) + "\n", pipeline(bulk, QUARANTINE, PUBLISH, source="in.ndjson"), "in.ndjson")
    second, third = desk.review.list()
    assert second.values["items"][1] == {"sku": "008", "qty": 99, "price": Decimal("1.5")}
    for wrong in ("[{", '[{"qty": 1, "colour": "red"}]', '[{"qty": "many"}]', '{"qty": 1}'):
        assert desk.review.preview(second.row_id, {"items": wrong}).anomaly_flags == ["ITEMS_TYPE"]
    assert desk.review.preview(second.row_id, {"id": 20}).cells["items"] == second.cells["items"]
    with pytest.raises(RowgateError, match="nothing at"):
        desk.review.preview(second.row_id, {"items[3].qty": "9"})
    desk.review.fix(second.row_id, {"items[2].qty": "9", "items[2].price": "1.255", "items[2].sku": "010"}, "why")
    desk.review.fix(third.row_id, {"raw_record": lines[2] + "}]}"}, "cut short")
    desk.merge()
    items = desk.job.column("items")
    assert items[1] == [{"sku": "it's", "qty": 1, "price": 2.5}, {"sku": "010", "qty": 9, "price": Decimal("1.255")}]
    assert items[2] == [{"sku": "009", "qty": 1, "price": None}]


@pytest.mark.parametrize(
    ("declared", "first", "typed", "published"),
    [
        ("", "12", "1.25", Decimal("1.25")),
        ("", "12345", "01234", "01234"),
        ("", "2024-01-31", "soon", "soon"),
        ("", "abc", " a ", " a "),
        ("", "abc", "", None),
        ("", "abc", "NULL", "NULL"),
        ("", "abc", '{it\'s \\ "x"=1, [y]}', '{it\'s \\ "x"=1, [y]}'),
        ("", "true", "false", False),
        ("decimal", "1.5", "£1,234.567", Decimal("1234.567")),
        ("float", "1.5", "0.1", 0.1),
        ("date", "31/01/2024", "2024-03-04", date(2024, 3, 4)),
        ("{type: date, date_format: '%d/%m/%Y'}", "31/01/2024", "03/04/2024", date(2024, 4, 3)),
        ("date", "31/01/2024", "03/04/2024", "X_TYPE"),
        ("decimal", "1.5", "1,234", "X_TYPE"),
        ("integer", "1", "1.5", "X_TYPE"),
        ("'decimal(6,2)'", "1", "1.505", "X_TYPE"),
    ],
)
def test_a_typed_value_is_held_exactly_or_flagged(desk, declared, first, typed, published):
    top = f"columns: {{x: {declared}}}" if declared else ""
    desk.start(f"id,qty,x\n1,1,{first}\n2,-1,{first}\n", pipeline(NEGATIVE, QUARANTINE, PUBLISH, top=top))
    foreseen = list(desk.fix(2, qty="1", x=typed).still_flagged.values())
    desk.merge()
    flags = [row.anomaly_flags for row in desk.review.list()]
    assert flags == foreseen
    assert flags == [["X_TYPE"]] if published == "X_TYPE" else desk.job.column("x")[1] == published


def test_parquet_keeps_its_types(desk, job):
    values = (
        "(1, 5, 1.5, TIMESTAMPTZ '2024-01-01 10:00:00+02', [1]), (2, -1, 2.5, now(), []), (3, -1, NULL, NULL, NULL)"
    )
    job.parquet("in.parquet", f"FROM (VALUES {values}) t(id, qty, price, moment, tags)")
    job.pipeline(pipeline(NEGATIVE, QUARANTINE, PUBLISH, source="in.parquet"))
    job.run()
    before = job.rows("bad.parquet")[0]
    desk.fix(2, qty="1")
    assert list(desk.fix(3, qty="1.5").still_flagged.values()) == [["QTY_TYPE"]]
    desk.merge()
    assert desk.out("id", "qty", "price", "moment", "tags")[1:] == [(2, 1, 2.5, before["moment"], [])]


def test_a_workbook_as_the_source(desk, job):
    with xlsxwriter.Workbook(job.folder / "in.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["id", "qty", "code"], [1, 5, "007"], [2, -1, "008"]]):
            sheet.write_row(number, 0, row)
    job.pipeline(pipeline(NEGATIVE, QUARANTINE, PUBLISH, source="in.xlsx"))
    job.run()
    desk.fix(2, qty="1")
    desk.merge()
    assert desk.out("qty", "code") == [(5, "007"), (1, "008")]


@pytest.mark.parametrize("most_listed", [0, 100])
def test_identical_records_are_decided_one_by_one(desk, monkeypatch, most_listed):
    monkeypatch.setattr(correcting, "MOST_LISTED", most_listed)
    desk.start("id,qty\n2,-1\n1,5\n2,-1\n2,-1\n")
    first, second, third = (row.row_id for row in desk.review.list())
    desk.review.fix(second, {"qty": 1}, "why")
    desk.merge()
    assert desk.out("id", "qty") == [(1, 5), (2, 1)]
    assert [row.row_id for row in desk.review.list()] == [first, third]


def test_a_rule_that_tells_identical_records_apart(desk):
    again = "flag: {AGAIN: row_number() over (partition by id) > 1}"
    desk.start("id,qty\n1,5\n2,6\n1,5\n", pipeline(again, QUARANTINE, PUBLISH))
    desk.fix(1, id="3")
    desk.merge()
    assert desk.job.column("id") == [1, 2, 3]


def test_a_dismissed_twin_stays_out_when_its_flag_goes(desk):
    desk.start("id,qty\n1,5\n1,6\n2,7\n", pipeline(QUARANTINE, PUBLISH, top="columns: {id: {unique: true}}"))
    first, second = (row.row_id for row in desk.review.list())
    assert desk.review.preview(second, {"qty": 1}).anomaly_flags == ["ID_UNIQUE"]
    desk.review.dismiss(first, "why")
    assert "other rows" in desk.review.fix(second, {"id": 9}, "why").notes[0]
    desk.merge()
    assert desk.job.column("id") == [9, 2]


def test_a_release_covers_only_the_flags_it_was_given_for(desk):
    steps = NEGATIVE, QUARANTINE, "flag: {HUGE: abs(qty) > 100}", "quarantine: huge.parquet", PUBLISH
    desk.start("id,qty\n1,5\n2,-1\n3,-500\n4,500\n", pipeline(*steps))
    desk.review.release(None, "returns", flag="NEGATIVE")
    desk.merge()
    assert desk.out("id") == [(1,), (2,)] and desk.job.column("id", "huge.parquet") == [3, 4]
    assert next((row.step, row.anomaly_flags) for row in desk.review.list()) == ("quarantine 2", ["NEGATIVE", "HUGE"])
    desk.fix(3, qty="-50")
    desk.merge()
    assert desk.out("id", "anomaly_flags")[2] == (3, ["NEGATIVE"])


def test_a_fix_goes_in_before_derive_and_a_masked_cell_stays_masked(desk, job):
    derive = "derive: {total: qty * 2, card: \"'*' || right(card, 2)\"}"
    desk.start("id,qty,card\n1,5,4111\n2,-1,4222\n", pipeline(derive, "flag: {LOW: total < 0}", QUARANTINE, PUBLISH))
    [row] = desk.review.list()
    assert (row.editable, row.recomputed) == (["id", "qty", "card"], ["card"])
    assert row.offending == {"qty": ["LOW"], "total": ["LOW"]}
    assert "4222" not in job.cli("review", "list", "p.yaml", "--json").stdout
    with pytest.raises(RowgateError, match="made by a step"):
        desk.fix(2, total="2")
    assert desk.review.preview(row.row_id, {"qty": 4}).cells == {"id": "2", "qty": "4", "card": "*22", "total": "8"}
    assert "`*33`" in desk.fix(2, qty="4", card="4333").notes[0]
    desk.merge()
    assert desk.out("total", "card")[1] == (8, "*33")


def test_records_are_followed_through_sql_and_lookup(desk, job):
    job.file("units.csv", "unit,factor\nbox,10\n")
    lookup = "lookup: {table: units, match: unit, take: [factor]}"
    query = "sql: select id, qty * factor as pieces, anomaly_flags from data order by id desc"
    steps = lookup, query, "flag: {LOW: pieces < 0}", QUARANTINE, PUBLISH
    desk.start("id,qty,unit\n1,5,box\n2,1,bxo\n3,-1,box\n", pipeline(*steps, top="tables: {units: units.csv}"))
    assert desk.fix(2, unit="box").still_flagged == {}
    desk.release(3)
    desk.merge()
    assert desk.out("id", "pieces") == [(3, -10), (2, 10), (1, 50)]


def test_groups_are_released_or_dismissed_but_not_corrected(desk):
    steps = pipeline("group: {by: [id], values: {qty: sum(qty)}}", NEGATIVE, QUARANTINE, PUBLISH)
    desk.start("id,qty\n1,5\n2,-1\n2,-1\n3,-1\n4,-1\n", steps)
    with pytest.raises(RowgateError, match="not one record"):
        desk.fix(2, qty="1")
    desk.release(2)
    desk.dismiss(3)
    desk.merge()
    assert desk.out("id", "qty") == [(1, 5), (2, -2)] and desk.open() == [4]
    desk.start("id,qty\n1,5\n2,-1\n2,-9\n3,-1\n", steps)
    assert desk.out("id") == [(1,)] and desk.open() == [2]


def test_flags_that_came_with_the_source(desk):
    lines = '{"id": 1, "qty": 1, "anomaly_flags": []}\n{"id": 2, "qty": -1, "anomaly_flags": ["EDGE"]}\n'
    desk.start(lines, pipeline(NEGATIVE, QUARANTINE, PUBLISH, source="in.ndjson"), "in.ndjson")
    assert list(desk.fix(2, qty="1").still_flagged.values()) == [["EDGE"]]
    desk.release(2)
    desk.merge()
    assert desk.out("qty", "anomaly_flags")[1] == (1, ["EDGE"])


def test_no_row_is_lost_or_doubled_whatever_is_decided(desk, job, tmp_path_factory):
    @settings(max_examples=10)
    @given(st.lists(st.tuples(st.integers(-2, 1), st.sampled_from(["fix", "release", "dismiss", None])), max_size=5))
    def holds(records):
        job.folder = tmp_path_factory.mktemp("decided")
        desk.start("id,qty\n9,9\n" + "".join(f"1,{qty}\n" for qty, _ in records))
        ids, expected = iter([row.row_id for row in desk.review.list()]), [9]
        for qty, decision in records:
            row = next(ids) if qty < 0 else None
            if row and decision:
                getattr(desk.review, decision)(row, *[{"qty": 7}] * (decision == "fix"), "why")
            expected += [qty] if not row or decision == "release" else [7] * (decision == "fix")
        desk.merge()
        assert job.column("qty") == expected
        assert len(expected) + len(job.rows("bad.parquet")) == len(records) + 1

    holds()
