"""`sql`: any SELECT over the current rows."""

from __future__ import annotations

from collections import Counter

from sqlglot import exp

from rowgate.engine.plan import ALL_ROWS
from rowgate.engine.rows import Column, Rows
from rowgate.engine.sql import literal, quote
from rowgate.errors import Mistake
from rowgate.expressions import grading, lockdown, naming
from rowgate.expressions.binding import Binder
from rowgate.expressions.parsing import Tree, aggregates_in, column, parse
from rowgate.sources.contract import FILE, ORDER, RAW, RECORD, ROW
from rowgate.spec.steps import SqlStep
from rowgate.steps.derive import insist_on
from rowgate.steps.flag import report_flags
from rowgate.steps.flow import Flow
from rowgate.steps.gates import require_no_flags
from rowgate.steps.regrouping import NO_ORIGIN, carry_flags, listed

_ORIGIN = (FILE, ROW, RECORD, RAW, ORDER)


def plan_sql(step: SqlStep, rows: Rows, flow: Flow) -> Rows:
    tree = parse(step.sql)
    if not isinstance(tree, exp.Subquery):
        raise Mistake("A `sql` step takes a whole SELECT.", "The current rows are `data`.", step.sql.at)
    query = tree.this
    marks = _marks(query, rows)
    keeps_source = _selects_all(query)
    for table in tree.find_all(exp.Table):
        table.meta[naming.SHOWN] = [grading.FLAGS] if table.name.lower() == "data" else []
    carried = _carry_origin(query)
    sql, types = Binder(flow.scope, rows).query(tree, step.sql)
    ours = {grading.FLAGS, *({grading.IS_ANOMALY, flow.spec.grades.column.lower()} - rows.columns.keys())}
    visible = [name for name in types if name.lower() not in ours and not name.startswith(lockdown.HIDDEN_PREFIX)]
    _refuse_repeats(query, step)

    flags = next((name for name in types if name.lower() == grading.FLAGS), None)
    if flags is None:
        require_no_flags(flow, rows)
    elif str(types[flags]) not in ("VARCHAR[]", '"NULL"[]'):
        fix = "Over groups, select `list_distinct(flatten(list(anomaly_flags))) as anomaly_flags`."
        raise Mistake(f"`anomaly_flags` comes out as {types[flags]}, not as a list of names.", fix, step.sql.at)
    names = f"coalesce(CAST({quote(flags)} AS VARCHAR[]), [])" if flags else "[]::VARCHAR[]"
    result, hidden = carry_flags(rows, flow, lambda flag: f"list_contains({names}, {literal(flag.name)})")
    known = ", ".join(literal(flag.name) for flag in grading.all_flags(rows))
    others = flow.scope.hidden("inherited", flow.engine.type_named("VARCHAR[]"))
    hidden[others] = f"list_filter({names}, lambda name: NOT list_contains([{known}]::VARCHAR[], name))"
    hidden |= {name: name for name in _ORIGIN} if carried else NO_ORIGIN | {RAW: "NULL::VARCHAR"}
    if not carried or query.args.get("order"):
        hidden[ORDER] = "row_number() OVER ()"

    wide = [name for name in visible if types[name].id == "hugeint"]
    values = {name: f"CAST({quote(name)} AS BIGINT)" if name in wide else quote(name) for name in visible}
    types |= dict.fromkeys(wide, flow.engine.type_named("BIGINT"))
    result = result.but(
        stage=flow.plan.stage(f"SELECT {listed(values | hidden)} FROM ({sql})", together=ALL_ROWS),
        columns={name.lower(): Column(name, types[name], marks.get(name.lower(), ())) for name in visible},
        inherited=others,
        inherited_error=None,
        are_records=rows.are_records and carried,
        raw_is_public=rows.raw_is_public and carried and keeps_source,
    )
    for name in visible:
        insist_on(flow, result, name, step.sql.at)
    if not rows.inherited:
        report_flags(flow, result.but(inherited=None), result, listed=[])
    return result


def _selects_all(query: Tree) -> bool:
    stars = [part.this if isinstance(part, exp.Column) else part for part in query.expressions if part.is_star]
    return bool(stars) and not any(value for star in stars for value in star.args.values())


def _carry_origin(query: Tree) -> bool:
    """If each row of the result comes from one row of `data`, its origin is selected along with it."""
    source = query.args.get("from_")
    if not isinstance(query, exp.Select) or not source or not isinstance(table := source.this, exp.Table):
        return False
    merges = any(query.args.get(clause) for clause in ("group", "distinct", "having")) or table.args.get("pivots")
    merges = merges or any(aggregates_in(part) or part.find(exp.Columns) for part in query.expressions)
    if merges or table.name.lower() != "data" or lockdown.defined_in_query(table) or table.alias_column_names:
        return False
    table.meta[naming.CARRIED] = _ORIGIN
    if not any(
        part.is_star and part.text("table").lower() in ("", table.alias_or_name.lower()) for part in query.expressions
    ):
        query.set("expressions", [*query.expressions, *map(column, _ORIGIN)])
    return True


def _marks(query: Tree, rows: Rows) -> dict[str, tuple[str, ...]]:
    """For each name in the result, the unreadable cells that it may have been made from."""
    marks = {key: known.unreadable for key, known in rows.columns.items()}
    for alias in reversed(list(query.find_all(exp.Alias))):
        made_from = [mark for read in alias.find_all(exp.Column) for mark in marks.get(read.name.lower(), ())]
        marks[alias.alias.lower()] = tuple(dict.fromkeys(made_from))
    return marks


def _refuse_repeats(query: Tree, step: SqlStep) -> None:
    names = Counter(
        part.alias_or_name.lower()
        for part in query.expressions
        if isinstance(part, exp.Alias | exp.Column) and not part.is_star
    )
    for name in (name for name, times in names.items() if times > 1):
        raise Mistake(f"The query gives two columns called `{name}`.", "Rename one with AS.", step.sql.at)
