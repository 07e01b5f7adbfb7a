import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from rowgate.destinations.workbook import write_workbook
from rowgate.errors import DestinationError, SourceError
from rowgate.sources.contract import Use


@pytest.fixture
def workbook(reader):
    def save(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(reader.folder / "in.xlsx")
        return "in.xlsx"

    return save


def test_cells_keep_their_values(reader, workbook):
    rows = [
        ["01234", 0.1234567890123, date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, 5), True, 'a, "b"\nc'],
        ["10001", 1e-12, date(2026, 1, 3), datetime(2026, 1, 3), False, " NULL "],
    ]
    read = reader.at(workbook(data=[["Spend"], [], ["zip", "rate", "day", "at", "ok", "note"], rows[0], [], rows[1]]))
    assert read.rows == [(row[0], Decimal(str(row[1])), *row[2:]) for row in rows]
    assert "Skipped 1 line" in read.notes[0]


def test_bad_cells_and_totals_are_flagged(reader, workbook):
    rows = [["name", "fee"], ["a", 1.5], ["b", "#DIV/0!"], ["c", "tbd"], ["d", "£1,000.50"], ["Total", 1002]]
    read = reader.at(workbook(data=rows), {"fee": Use.NUMBER})
    assert read["fee"] == [1.5, None, None, 1000.5, None]
    assert read.raw == [None, "b,#DIV/0!", "c,tbd", None, "Total,1002"]


def test_a_point_in_text_may_mark_thousands(reader, workbook):
    assert reader.at(workbook(data=[["n"], [1.125]]), {"n": Use.NUMBER})["n"] == [1.125]
    with pytest.raises(SourceError, match="decimal mark"):
        reader.at(workbook(data=[["n"], ["1.125"]]), {"n": Use.NUMBER})


def test_sheets_are_not_guessed(reader, workbook):
    name = workbook(March=[["id"], [1]], April=[[], ["x", "y"], ["id", "n"], [2, 3]])
    with pytest.raises(SourceError, match=r"March, April.*`sheet`"):
        reader.at(name)
    with pytest.raises(SourceError, match="Did you mean `April`"):
        reader.at(name, sheet="Apirl")
    assert reader.at(name, sheet="april", header_row=3).columns == {"id": [2], "n": [3]}


def test_workbooks_beyond_reason_are_refused(reader, workbook):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", "x"
    book.save(reader.folder / "far.xlsx")
    with pytest.raises(SourceError, match="50,000,000 cells"):
        reader.at("far.xlsx")
    with zipfile.ZipFile(reader.folder / workbook(data=[["id"]]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 40_000_000)
    with pytest.raises(SourceError, match="unpacks to 38 MB"):
        reader.at("in.xlsx")


def written(folder, **columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "rows.parquet")
    write_workbook(folder / "rows.parquet", folder / "rows.staged")
    with (folder / "rows.staged").open("rb") as file:
        return list(openpyxl.load_workbook(file).active.iter_rows())


def test_written_text_is_never_a_formula(tmp_path):
    texts = ["=1+1", "{=1+1}", "@SUM(A1)", "https://example.com", "007", "#N/A", "<r><t>x</t></r>"]
    cells = [cell for (cell,) in written(tmp_path, **{"=name": texts})]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=name", *texts]]


def test_what_a_cell_would_round_is_written_as_text(tmp_path):
    values = {
        "a": (Decimal("1.50"), 1.5),
        "b": (2**53 + 1, "9007199254740993"),
        "c": (0.1 + 0.2, "0.30000000000000004"),
        "d": (date(2026, 1, 2), datetime(2026, 1, 2)),
        "e": (date(1850, 1, 2), "1850-01-02"),
        "f": (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02 00:00:00+00:00"),
        "g": ([{"fee": Decimal("0.10")}], '[{"fee":0.10}]'),
        "h": (True, True),
    }
    row = written(tmp_path, **{name: [value] for name, (value, _) in values.items()})[1]
    assert [cell.value for cell in row] == [shown for _, shown in values.values()]


def test_what_a_sheet_cannot_hold_is_refused(tmp_path):
    with pytest.raises(DestinationError, match="32,767 characters"):
        written(tmp_path, note=["x" * 32_768])
    with pytest.raises(DestinationError, match="1,048,575 rows"):
        written(tmp_path, n=pyarrow.nulls(1_048_576))
