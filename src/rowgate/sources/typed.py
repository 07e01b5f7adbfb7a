"""Reads sources that bring their own types: Parquet files and Arrow tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rowgate.engine.connection import Engine, QueryError, Type
from rowgate.engine.sql import literal, quote
from rowgate.errors import SourceError
from rowgate.sources import conversion, limits
from rowgate.sources.columns import Cells, Column, converted, need_of, reading, sample_rows, settle_cells
from rowgate.sources.contract import FILE, MALFORMED, ORDER, RECORD, ROW, Need, Needs, Reading
from rowgate.sources.files import LocalFile
from rowgate.sources.fragments import listed, pick, tidied
from rowgate.sources.lines import with_origin
from rowgate.sources.settle import Context, declared_type, is_converted
from rowgate.spec.places import SourceSpec

_INTEGERS = {name.lower() for name in conversion.INTEGER_DIGITS}
_SATISFIED_BY = {
    "integer": _INTEGERS,
    "decimal": {"decimal", *_INTEGERS},
    "float": {"double", "float"},
    "text": {"varchar", "enum"},
    "timestamp": {"timestamp", "timestamp with time zone", "timestamp_s", "timestamp_ms", "timestamp_ns"},
}
"""Our names stand for a kind of type, so a column of that kind stays as it is."""
_NESTED = ("list", "array", "struct", "map")


def read_parquet(
    engine: Engine, files: Sequence[LocalFile], options: SourceSpec, needs: Needs, *, thorough: bool
) -> Reading:
    try:
        types = engine.columns_of(f"FROM {_scan(files)}")
    except QueryError:
        _check_each(engine, files)
        raise
    if thorough:
        _check_each(engine, files)
    limits.check_width(files[0].name, len(types))
    names = [file.name for file in files]
    hides_origin = bool({"file_index", "file_row_number"} & {name.lower() for name in types})
    if hides_origin:
        each = (f"SELECT {_aliased(types)}, {n} AS file_index FROM {_scan([file])}" for n, file in enumerate(files))
        rows = with_origin(" UNION ALL ".join(each), names)
    else:
        rows = f"""SELECT {_aliased(types)}, {pick(names, "file_index")} AS {FILE}, file_row_number + 1 AS {ROW},
            (file_index::BIGINT << 40) + file_row_number AS {ORDER} FROM {_scan(files)}"""
    return _typed(engine, rows, types, needs, Context(options, not thorough), cheap_origin=not hides_origin)


def read_view(engine: Engine, view: str, needs: Needs) -> Reading:
    types = engine.columns_of(f"FROM {quote(view)}")
    limits.check_width("The table", len(types))
    rows = with_origin(f"SELECT {_aliased(types)} FROM {quote(view)}", [""])
    return _typed(engine, rows, types, needs, Context(SourceSpec(), guessing=False), cheap_origin=False)


def _scan(files: Sequence[LocalFile]) -> str:
    paths = listed(str(file.path) for file in files)
    return f"read_parquet({paths}, hive_partitioning = false, union_by_name = {literal(len(files) > 1)})"


def _check_each(engine: Engine, files: Sequence[LocalFile]) -> None:
    for file in files:
        try:
            engine.run(f"SELECT count(hash(COLUMNS(*)) % 2 = 0 OR NULL) FROM {_scan([file])}")
        except QueryError:
            raise SourceError(
                f"{file.name} is cut short or damaged: it is not whole Parquet.", "Fetch it again."
            ) from None


def _aliased(types: Mapping[str, Type]) -> str:
    return ", ".join(f"{quote(name)} AS __rg_given_{n}" for n, name in enumerate(types))


def _typed(
    engine: Engine, rows: str, types: Mapping[str, Type], needs: Needs, context: Context, *, cheap_origin: bool
) -> Reading:
    columns: dict[int, Column] = {}
    cells: dict[int, Cells] = {}
    options = context.options
    for n, (name, type) in enumerate(types.items()):
        given, need = f"__rg_given_{n}", need_of(needs, name)
        is_text = str(type) == "VARCHAR" or (type.id == "enum" and is_converted(need))
        if is_text and is_converted(need):
            cells[n] = Cells(name, tidied(f"{given}::VARCHAR", options), need)
        elif is_text:
            columns[n] = Column(name, type, tidied(given, options))
        elif _satisfies(type, need):
            columns[n] = Column(name, type, given)
        elif type.id in _NESTED:
            columns[n] = _recast(name, given, type, declared_type(need.type or ""))
        else:
            cells[n] = Cells(name, _as_text(given, type, need, options), need)
    if cells:
        sample = f"FROM ({rows}) LIMIT {sample_rows(len(cells))}" if context.guessing else rows
        conversions, context = settle_cells(engine, sample, rows, list(cells.values()), context)
        columns |= {n: converted(cells[n], how, n, context) for n, how in zip(cells, conversions, strict=True)}
    fields = ", ".join(f"{quote(name)} := __rg_given_{n}" for n, name in enumerate(types))
    records = f"SELECT *, false AS {MALFORMED}, to_json(struct_pack({fields}))::VARCHAR AS {RECORD} FROM ({rows})"
    return reading(engine, records, [columns[n] for n in sorted(columns)], from_text=False, cheap_origin=cheap_origin)


def _satisfies(type: Type, need: Need) -> bool:
    if need.type is None or type.id in _SATISFIED_BY.get(need.type.lower(), ()):
        return True
    return declared_type(need.type) == str(type).replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ")


def _as_text(given: str, type: Type, need: Need, options: SourceSpec) -> str:
    """A float prints in its shortest spelling, which is the number that was meant."""
    if type.id == "blob":
        return f"coalesce(try(decode({given})), {given}::VARCHAR)"
    if type.id not in ("double", "float", "decimal"):
        return f"{given}::VARCHAR"
    if not is_converted(need):
        # pandas turns integers into floats to make room for a missing one.
        return rf"nullif(regexp_replace({given}::VARCHAR, '^(-?\d+)\.0$', '\1'), 'nan')"
    return f"replace({given}::VARCHAR, '.', ',')" if options.decimal == "," else f"{given}::VARCHAR"


def _recast(name: str, given: str, type: Type, declared: str) -> Column:
    """A nested value as another type, if casting it back gives the same value."""
    if declared in ("VARCHAR", "JSON"):
        return Column(name, declared, f"to_json({given})::{declared}")
    value = f"try_cast({given} AS {declared})"
    same = f"try_cast({value} AS {type}) IS NOT DISTINCT FROM {given}"
    return Column(name, declared, f"CASE WHEN {same} THEN {value} END", f"NOT ({same})")
