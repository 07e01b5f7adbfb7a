"""Files read by whole runs."""

import json
from datetime import date
from decimal import Decimal

import pyarrow.parquet
import pytest

import rowgate
from rowgate.errors import SourceError
from tests.manual import blocks


@pytest.fixture
def run(reader):
    def published(content, name="in.csv", steps=(), **pipeline):
        reader.write(name, content)
        pipeline = {"name": "p", "source": name, **pipeline, "steps": [*steps, {"publish": "out.parquet"}]}
        rowgate.load(reader.write("p.yaml", json.dumps(pipeline))).run()
        return pyarrow.parquet.read_table(reader.folder / "out.parquet").to_pydict()

    return published


def test_the_example_in_the_manual(reader):
    reader.write(
        "exports/march.csv", "booked;payee;amount\n01.03.2026;Müller;1.234\n02.03.2026;n/a;-\n".encode("cp1252")
    )
    rowgate.load(reader.write("bank.yaml", blocks("reading.md", "yaml")[0])).run()
    out = pyarrow.parquet.read_table(reader.folder / "out/bank.parquet").to_pydict()
    assert out["booked"] == [date(2026, 3, 1), date(2026, 3, 2)]
    assert (out["payee"], out["amount"]) == (["Müller", None], [Decimal(1234), None])


@pytest.mark.parametrize("sound", [1, 10_000], ids=["in the sample", "beyond it"])
def test_a_line_cut_inside_a_character_is_flagged_and_kept(run, sound):
    whole = ('{"a": "%s"}\n' % ("é" * 40)).encode()
    out = run(whole * sound + b'{"a": "caf\xc3\n' + whole + b'{"a": "\xe2\x82', "in.ndjson")
    assert out["a"][sound - 1 :] == ["é" * 40, None, "é" * 40, None]
    assert out["anomaly_flags"][sound:] == [["MALFORMED_RECORD"], [], ["MALFORMED_RECORD"]]
    assert out["raw_record"][sound:] == [r'{"a": "caf\xc3', None, r'{"a": "\xe2\x82']


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("in.ndjson", '{"a": "caf\n{"a": "café"}\n', "Line 2 of in.ndjson"),
        ("in.json", '[{"a": "café"}]', "in.json"),
        ("in.csv", "a\ncafé\n", "Line 2 of in.csv"),
    ],
)
def test_another_encoding_is_not_taken_for_a_cut(run, name, text, said):
    with pytest.raises(SourceError, match=f"{said} is not in the UTF-8 encoding"):
        run(text.encode("cp1252"), name)


def test_an_array_on_one_long_line_can_be_surveyed_whole(run):
    out = run(json.dumps([{"a": 1, "text": "x" * 2**14}] * 1100 + [{"a": "z"}]), "in.json")
    assert out["a"][-2:] == ["1", "z"]


@pytest.mark.parametrize("listed", ["caf\u00e9", "cafe\u0301"])
def test_accents_match_composed_or_not(reader, run, listed):
    reader.write("places.csv", f"place,seats\n{listed},9\n")
    given = ["cafe\u0301", "caf\u00e9", "cafe"]
    out = run(
        "\n".join(["place", *given]),
        tables={"places": "places.csv"},
        columns={"place": {"values": [listed], "references": "places.place"}},
        steps=[{"lookup": {"table": "places", "match": "place", "take": "seats"}}],
    )
    assert (out["place"], out["seats"]) == (given, [9, 9, None])
    assert out["anomaly_flags"] == [[], [], ["PLACE_VALUES", "PLACE_REFERENCE"]]


@pytest.mark.parametrize(
    ("type", "held", "lost"),
    [
        (
            "MAP(VARCHAR, INTEGER)",
            {'{"a": 1, "b": null}': [("a", 1), ("b", None)], '{"c": "3"}': [("c", 3)], "{}": [], "null": None},
            {'{"c": 1.5}': [("c", None)], "3": None, "[1]": None, '{"a": 1, "a": 2}': None},
        ),
        ("MAP(INTEGER, VARCHAR)", {'{"1": 1.10}': [(1, "1.10")]}, {'{"01": "y"}': None, '{"z": "y"}': None}),
        ("INTEGER[2]", {"[1, 2]": [1, 2]}, {"[1.5, 2]": [None, 2], "[1]": None, "3": None}),
    ],
)
def test_declared_maps_and_lists_of_one_length(run, type, held, lost):
    out = run("".join(f'{{"m": {text}}}\n' for text in held | lost), "in.ndjson", columns={"m": {"type": type}})
    assert out["m"] == [*held.values(), *lost.values()]
    assert out["anomaly_flags"] == [[]] * len(held) + [["M_TYPE"]] * len(lost)


@pytest.mark.parametrize(
    "text", ["k,a,b\nx,1,2\nx,3,0\n", "Title\nk,a,b\nx,1,2\nx,3,0\n", "k,2025\nx,1\ny,3\n", "k,a\n\nx,p\ny,q\n"]
)
def test_a_mistyped_column_does_not_make_a_record_the_header(run, text):
    with pytest.raises(rowgate.RowgateError, match="no column `x`"):
        run(text, steps=[{"derive": {"z": "upper(x)"}}])


@pytest.mark.parametrize("above", ["", "ann,\n"])
def test_a_record_with_no_number_after_a_blank_line_is_not_the_header(run, above):
    assert run(f"name,qty\n{above}\nbob,tbd\ncy,3\ndi,4\n")["qty"] == [None] * bool(above) + ["tbd", "3", "4"]


@pytest.mark.parametrize("declared", ["name", "qty"])
@pytest.mark.parametrize("table", ["name,qty\nann,1\ncy,2\n", "name,qty,town\nann,1,Rome\ncy,2,Oslo\n"])
@pytest.mark.parametrize(
    "title", ["Sales, March 2026\n", "Account:,12345\nPeriod:,March\n", "Exported by,Ann\nDate,2026-01-02\n\n"]
)
def test_details_above_a_narrow_table(run, title, table, declared):
    out = run(title + table, columns={declared: {"required": True}})
    assert (out["name"], out["qty"]) == (["ann", "cy"], [1, 2])


@pytest.mark.parametrize(
    ("foot", "names"),
    [
        ("Total sales,3\n", [None]),
        ("Total (2 rows),3\n", [None]),
        ("Total,3\n\nMade by the till\n", [None, None]),
        ("Total Energies,7\n", ["Total Energies"]),
    ],
)
def test_totals_with_more_words_or_a_footnote(run, foot, names):
    assert run("name,qty\na,1\nb,2\n" + foot)["name"] == ["a", "b", *names]


def test_a_nameless_column_hides_no_other(run):
    out = run("a,,column_2\n1,2,3\n")
    assert (out["column_2_"], out["column_2"]) == ([2], [3])
