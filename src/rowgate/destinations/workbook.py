"""Writes rows as an xlsx workbook in which text stays text and no value is rounded."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow.parquet
import xlsxwriter

from rowgate.errors import DestinationError

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT_DIGITS = 15
_FIRST_SOUND_DAY = date(1900, 3, 1)
_ANOTHER_FORMAT = "Write to Parquet or CSV instead."


def write_workbook(parquet: Path, xlsx: Path) -> None:
    """A number, date or time that a cell cannot hold exactly is written as text. Nested values are written as JSON."""
    with pyarrow.parquet.ParquetFile(parquet) as rows:
        names, count = rows.schema_arrow.names, rows.metadata.num_rows
        if count > _MOST_ROWS or len(names) > _MOST_COLUMNS:
            raise DestinationError(
                f"A sheet holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} columns, not {count:,} of {len(names):,}.",
                _ANOTHER_FORMAT,
            )
        options = {"constant_memory": True, "tmpdir": str(parquet.parent), "use_zip64": True}
        with xlsx.open("wb") as file, xlsxwriter.Workbook(file, options) as workbook:
            sheet = _Sheet(workbook, names)
            for batch in rows.iter_batches(4096):
                sheet.add([_values(column) for column in batch.columns])


def write_text(sheet: Any, row: int, column: int, text: str, format: object = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # The library would put this into the sheet as markup. As two runs of text, it is escaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *filter(None, [format]))
    else:
        sheet.write_string(row, column, text, format)


def _values(column: pyarrow.Array) -> list[Any]:
    if getattr(column.type, "unit", None) == "ns" or column.type == pyarrow.float32():
        texts = column.cast("string")
        column = texts.cast("float64") if column.type == pyarrow.float32() else texts
    values: list[Any] = column.to_pylist()
    return values


class _Sheet:
    def __init__(self, workbook: xlsxwriter.Workbook, names: list[str]) -> None:
        self.sheet, self.names, self.row = workbook.add_worksheet("data"), names, 0
        self.day, self.moment, self.fine_moment = (
            workbook.add_format({"num_format": f"yyyy-mm-dd{clock}"}) for clock in ("", " hh:mm:ss", " hh:mm:ss.000")
        )
        self.writers: dict[type, Callable[[int, Any], None]] = {
            str: self._text,
            bool: lambda column, value: self.sheet.write_boolean(self.row, column, value),
            int: self._exact,
            Decimal: self._exact,
            float: self._float,
            date: self._day,
            datetime: self._moment,
            list: self._nested,
            dict: self._nested,
            bytes: lambda column, value: self._text(column, value.hex()),
        }
        bold = workbook.add_format({"bold": True})
        for column, name in enumerate(names):
            self.sheet.set_column(column, column, min(max(len(name) + 3, 20), 40))
            self._text(column, name, bold)
        self.sheet.freeze_panes(1, 0)

    def add(self, columns: list[list[Any]]) -> None:
        for values in zip(*columns, strict=True):
            self.row += 1
            for column, value in enumerate(values):
                if value is not None:
                    self.writers.get(type(value), self._text)(column, value)

    def _text(self, column: int, value: object, format: object = None) -> None:
        text = str(value)
        if len(text) > _MOST_CHARACTERS:
            raise DestinationError(
                f"`{self.names[column]}` of row {self.row:,} is over the {_MOST_CHARACTERS:,} characters of a cell.",
                _ANOTHER_FORMAT,
            )
        write_text(self.sheet, self.row, column, text, format)

    def _exact(self, column: int, value: int | Decimal) -> None:
        digits = format(Decimal(value), "f")
        significant = (digits.rstrip("0") if "." in digits else digits).replace(".", "").lstrip("-0")
        if len(significant) <= _EXACT_DIGITS:
            self.sheet.write_number(self.row, column, float(value))
        else:
            self._text(column, digits)

    def _float(self, column: int, value: float) -> None:
        # The library prints 16 digits.
        if math.isfinite(value) and float(f"{value:.16G}") == value:
            self.sheet.write_number(self.row, column, value)
        else:
            self._text(column, value)

    def _day(self, column: int, value: date) -> None:
        if value >= _FIRST_SOUND_DAY:
            self.sheet.write_datetime(self.row, column, value, self.day)
        else:
            self._text(column, value)

    def _moment(self, column: int, value: datetime) -> None:
        if value.tzinfo or value.microsecond % 1000 or value.date() < _FIRST_SOUND_DAY:
            self._text(column, value)
        else:
            self.sheet.write_datetime(self.row, column, value, self.fine_moment if value.microsecond else self.moment)

    def _nested(self, column: int, value: object) -> None:
        self._text(column, _json(value))


def _json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_json, value)) + "]"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=str)
