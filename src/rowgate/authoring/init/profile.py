"""What each column of a source holds."""

from __future__ import annotations

import typing
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowgate import sources
from rowgate.authoring.init import kinds, sampling
from rowgate.authoring.init.kinds import Kind
from rowgate.authoring.init.sampling import SAMPLE
from rowgate.engine.connection import Engine, QueryError
from rowgate.engine.kinds import FLOATS, NESTED, NUMBERS
from rowgate.engine.sql import quote
from rowgate.errors import SourceError
from rowgate.expressions.formats import has_format
from rowgate.expressions.parsing import column as column_named
from rowgate.expressions.parsing import to_sql
from rowgate.results import Value
from rowgate.sources.contract import ORDER, Input, Need, Needs, Reading, SourceColumn
from rowgate.spec.places import SourceSpec
from rowgate.spec.rules import TextFormat
from rowgate.steps.figures import fetchable, figure

STRAYS = 0.001
"""The share of a file's rows that may break a rule which is drawn from it: they are its faults."""
MOST_VALUES = 20
_FORMATS_TRIED_ON = 500
_SHAPE = r"regexp_replace(regexp_replace(regexp_replace({0}, '[0-9]', '9', 'g'), '[A-Z]', 'A', 'g'), '[a-z]', 'a', 'g')"


class ColumnProfile(Struct, kw_only=True):
    """Counts are of the sampled rows."""

    name: str
    type: str
    filled: int
    unreadable: int = 0
    distinct: int = 0
    min: Value = None
    max: Value = None
    usual: tuple[float, float] | None = None
    """Between which all but the strays lie, for numbers."""
    trend: float = 0
    """How closely a number follows the row's position, from 0 to 1."""
    values: dict[str, int] = {}
    """With their counts, if there are few."""
    late_values: int = 0
    """Rows with a value that the first half of the sample lacks."""
    format: TextFormat | None = None
    shape: str | None = None
    """What nearly every value looks like, with 9 for a digit and A or a for a letter."""
    is_hex: bool = False
    repeats: int | None = None
    """Surplus rows in the whole source, counted only for a column that may be a key."""
    lowest_in_items: dict[str, Value] = {}
    """For a list of records, by numeric field."""
    empty_lists: int | None = None


class Profile(Struct):
    rows: int
    sampled: int
    malformed: int
    columns: list[ColumnProfile]
    notes: list[str]


class Look(Struct, frozen=True):
    profile: Profile
    kinds: dict[str, Kind]
    options: SourceSpec
    """With what was learned of how the source is written."""
    reading: Reading


def look_at(engine: Engine, source: Input) -> Look:
    try:
        try:
            return _look(engine, source, thorough=False)
        except QueryError:
            return _look(engine, source, thorough=True)
    except QueryError as error:
        raise SourceError(f"Cannot read {source.label}.", detail=error.cause) from None


def _look(engine: Engine, source: Input, thorough: bool) -> Look:
    reading = sources.read(engine, source, {}, thorough=thorough)
    found = {column.name: kinds.of_type(column.type) for column in reading.columns}
    texts = [column.name for column in reading.columns if reading.from_text and column.type.id not in NESTED]
    if texts:
        reading = _read_as(engine, source, dict.fromkeys(texts, kinds.TEXT), thorough)
    rows = sampling.count(engine, reading) if reading.columns else 0
    if not rows:
        raise SourceError(f"{source.label} has no rows to learn from.", "Give a file with a typical day's data.")
    malformed = sampling.take(engine, reading, rows)
    if texts:
        learned, gaps = kinds.of_texts(engine, texts, source.options.decimal)
        mark = "," if any(kind.decimal_comma for kind in learned.values()) else source.options.decimal
        if mark != source.options.decimal and any(
            k.type == "decimal" and not k.decimal_comma for k in learned.values()
        ):
            mark = _mark_if_shared(engine, learned)
        source = replace(source, options=replace(source.options, decimal=mark, nulls=(*source.options.nulls, *gaps)))
        reading = _read_settling(engine, source, learned, thorough)
        sampling.take(engine, reading, rows)
        found |= learned
    [(sampled,)] = engine.run(f"SELECT count(*) FROM {SAMPLE}")
    if not sampled:
        raise SourceError(f"No record of {source.label} can be parsed.", "Is its `format` or `delimiter` right?")
    columns = [_column(engine, column, found[column.name]) for column in reading.columns]
    return Look(Profile(rows, sampled, malformed, columns, list(reading.notes)), found, source.options, reading)


def _mark_if_shared(engine: Engine, learned: dict[str, Kind]) -> Any:
    """The option holds for every column, so it is left unset if some other one has points."""
    others = [quote(name) for name, kind in learned.items() if kind.type == "decimal" and not kind.decimal_comma]
    points = " OR ".join(f"contains({name}, '.')" for name in others)
    return None if engine.run(f"SELECT 1 FROM {SAMPLE} WHERE {points} LIMIT 1") else ","


def _read_as(engine: Engine, source: Input, types: dict[str, Kind], thorough: bool) -> Reading:
    needs: Needs = {(name.lower(),): Need(kind.type, date_format=kind.date_format) for name, kind in types.items()}
    return sources.read(engine, source, needs, thorough=thorough)


def _read_settling(engine: Engine, source: Input, types: dict[str, Kind], thorough: bool) -> Reading:
    """A column that could be read in two ways stays text, with the reader's question beside it."""
    while True:
        try:
            return _read_as(engine, source, types, thorough)
        except SourceError as error:
            name = next((name for name in types if error.cause.startswith(f"`{name}`")), None)
            if name is None or types[name].type == "text":
                raise
            types[name] = Kind("text", doubt=f"Left as text, not {types[name].type}. {error.cause} {error.fix}")


def _column(engine: Engine, column: SourceColumn, kind: Kind) -> ColumnProfile:
    name, family = quote(column.name), column.type.id
    value = f"nullif({name}, '')" if family == "varchar" else f"nullif({name}, 'nan')" if family in FLOATS else name
    values = f"(SELECT * FROM (SELECT {value} AS x, {ORDER} AS place FROM {SAMPLE}) WHERE x NOTNULL)"
    unreadable = f"count_if({quote(column.unreadable)})" if column.unreadable else "0"
    [(filled, distinct, unread)] = engine.run(
        f"SELECT count({value}), count(DISTINCT {value}), {unreadable} FROM {SAMPLE}"
    )
    shown = kind.type or ({"list": "list", "struct": "record"}.get(family, family) if filled else "empty")
    profile = ColumnProfile(name=column.name, type=shown, filled=filled, distinct=distinct, unreadable=unread)
    if filled and family == "list":
        _describe_items(engine, values, column, profile)
    if filled and kind.type:
        ends = ", ".join(fetchable(f"{end}(x)", column.type) for end in ("min", "max"))
        finite = " WHERE isfinite(x)" if family in FLOATS or kind.type in ("date", "timestamp") else ""
        profile.min, profile.max = map(figure, engine.run(f"SELECT {ends} FROM {values}{finite}")[0])
        if family in NUMBERS and profile.min is not None:
            usual = f"quantile_disc(x::DOUBLE, [{STRAYS}, {1 - STRAYS}])"
            ranks = "rank() OVER (ORDER BY x) AS size, rank() OVER (ORDER BY place) AS turn"
            ranked = f"(SELECT x, {ranks} FROM {values}{finite})"
            [(low_and_high, trend)] = engine.run(f"SELECT {usual}, abs(corr(size, turn)) FROM {ranked}")
            profile.usual, profile.trend = tuple(low_and_high), round(trend if trend and trend <= 1.01 else 0, 2)
        if kind.type == "text":
            _describe_text(engine, f"(SELECT x::VARCHAR AS x, place FROM {values})", profile)
    return profile


def _describe_text(engine: Engine, values: str, profile: ColumnProfile) -> None:
    if profile.distinct <= MOST_VALUES:
        late = f"min(place) > (SELECT median(place) FROM {values})"
        counts = engine.run(f"SELECT x, count(*), {late} FROM {values} GROUP BY x ORDER BY x")
        profile.values = {value: count for value, count, _ in counts}
        profile.late_values = sum(count for _, count, is_late in counts if is_late)
    some = f"(SELECT x FROM {values} ORDER BY hash(place) LIMIT {_FORMATS_TRIED_ON})"
    formats = list(_likely_formats(engine, some))
    if formats:
        shares = ", ".join(f"avg(({to_sql(has_format(each, column_named('x')))})::INTEGER)" for each in formats)
        fits = dict(zip(formats, engine.run(f"SELECT {shares} FROM {some}")[0], strict=True))
        profile.format = next((each for each in formats if fits[each] >= 0.99), None)
    shapes = f"SELECT {_SHAPE.format('x')} AS shape, count(*) AS n, bool_and(regexp_full_match(x, '[0-9a-f]+')) AS hex"
    some = f"(SELECT x FROM {values} ORDER BY hash(place) LIMIT {10 * _FORMATS_TRIED_ON})"
    [(shape, share, is_hex)] = engine.run(f"""SELECT arg_max(shape, n), max(n) / sum(n),
        bool_and(hex) AND min(strlen(shape)) = max(strlen(shape)) FROM ({shapes} FROM {some} GROUP BY 1)""")
    profile.is_hex = is_hex and len(shape) >= 16 and share < 0.5
    profile.shape = shape if share >= 1 - 5 * STRAYS or profile.is_hex else None


def _likely_formats(engine: Engine, some: str) -> Iterator[TextFormat]:
    """Building a format's test costs far more than this glance."""
    signs = {
        "email": ".+@.+",
        "url": ".+://.+",
        "uuid": "[-0-9a-fA-F]{36}",
        "iban": "[A-Za-z]{2}[0-9]{2}.{11,}",
        "card": "[-0-9 ]{12,}",
        "ip": "[0-9a-fA-F]*[.:][0-9a-fA-F.:]+",
        "country": "[A-Z]{2}",
        "currency": "[A-Z]{3}",
    }
    formats = [each for each in typing.get_args(TextFormat) if each in signs]
    shares = ", ".join(f"avg(regexp_full_match(x, '{signs[each]}')::INTEGER)" for each in formats)
    return (
        each for each, share in zip(formats, engine.run(f"SELECT {shares} FROM {some}")[0], strict=True) if share > 0.9
    )


def _describe_items(engine: Engine, values: str, column: SourceColumn, profile: ColumnProfile) -> None:
    [(profile.empty_lists,)] = engine.run(f"SELECT count_if(len(x) = 0) FROM {values}")
    items = f"(SELECT unnest(x) AS item FROM {values})"
    if engine.columns_of(f"FROM {items}")["item"].id == "struct":
        for field, kind in engine.columns_of(f"SELECT item.* FROM {items}").items():
            if kind.id in NUMBERS:
                profile.lowest_in_items[field] = figure(
                    engine.run(f"SELECT min(item.{quote(field)}) FROM {items}")[0][0]
                )


def count_repeats(engine: Engine, look: Look, column: ColumnProfile) -> None:
    """A sample cannot show that a column is unique."""
    if look.profile.sampled == look.profile.rows:
        column.repeats = column.filled - column.distinct
        return
    key = quote(column.name) if column.type == "integer" else f"hash({quote(column.name)})"
    keys = f"SELECT {key} AS x FROM ({look.reading.sql}) WHERE {quote(column.name)} NOTNULL"
    [(column.repeats,)] = engine.run(f"SELECT count(x) - count(DISTINCT x) FROM ({keys})")
