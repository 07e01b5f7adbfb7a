"""What a pipeline asks of its source and tables, worked out before they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from sqlglot import exp

from rowgate.engine.connection import Engine, QueryError
from rowgate.errors import Mistake, suggest
from rowgate.expressions.parsing import column, parse
from rowgate.expressions.tolerance import widened
from rowgate.expressions.uses import CONDITION, NOTHING, NUMBER, Path, Uses, Wanted
from rowgate.sources.contract import Need, Use
from rowgate.spec import steps
from rowgate.spec.pipeline import PipelineSpec
from rowgate.spec.rules import ColumnSpec, TotalSpec
from rowgate.spec.values import Expression, Scalar
from rowgate.steps import contract

OUR_TYPES = ("text", "integer", "decimal", "float", "boolean", "date", "timestamp")


def needs_of(
    spec: PipelineSpec, variables: Mapping[str, Scalar], engine: Engine, mistakes: list[Mistake]
) -> dict[str, dict[Path, Need]]:
    """By the table's name in lower case, with `source`."""
    uses = Uses(variables)
    for name, declared in spec.columns.items():
        uses.note(column(name), contract.use_of(declared))
    for total in spec.totals.values():
        _note(uses, [total.of], NUMBER)
        _note(uses, [total.control], NUMBER | {Use.PICKED} if _picks_a_line(total) else NUMBER)
        _note(uses, total.by)
    for step in spec.steps:
        _note_step(uses, step)

    needs: dict[str, dict[Path, Need]] = defaultdict(dict)
    for (table, *path), found in uses.found.items():
        needs[table][tuple(path)] = Need(uses=frozenset(found))
    for name, declared in spec.columns.items():
        used = needs["source"][(name.lower(),)].uses
        needs["source"][(name.lower(),)] = Need(_type(declared, engine, mistakes), used, declared.date_format, name)
    for table, name in _named_in_tables(spec):
        needs[table.lower()].setdefault((name.lower(),), Need())
    return needs


def _named_in_tables(spec: PipelineSpec) -> Iterator[tuple[str, str]]:
    """Outside any expression. An empty table must be taken to have these columns too."""
    for declared in spec.columns.values():
        table, _, name = str(declared.references or "").partition(".")
        yield from [(table, name)] if name and table.lower() != "source" else []
    for lookup in (step.lookup for step in spec.steps if isinstance(step, steps.LookupStep)):
        pairs = (*lookup.pairs(lookup.match), *lookup.pairs(lookup.take))
        yield from ((lookup.table.text, theirs.text) for _, theirs in pairs)


def _picks_a_line(total: TotalSpec) -> bool:
    with suppress(Mistake):
        query = parse(total.control).this if total.control and not total.by else None
        return isinstance(query, exp.Select) and bool(query.args.get("where"))
    return False


def _note_step(uses: Uses, step: steps.Step) -> None:
    match step:
        case steps.FlagStep():
            _note(
                uses, (part for rule in step.flag.values() for part in (rule.when, rule.unless, rule.where)), CONDITION
            )
        case steps.CheckStep():
            for check in step.check.values():
                _note(uses, [check.expect, check.where], CONDITION)
                _note(uses, check.by)
                if check.tolerance and check.expect:
                    with suppress(Mistake):
                        uses.note(widened(parse(check.expect), check.tolerance))
        case steps.PublishStep(publish=destination) | steps.QuarantineStep(quarantine=destination):
            _note(uses, [destination.where], CONDITION)
            for key in destination.partition_by:
                uses.note(column(key.text))
        case steps.FilterStep():
            _note(uses, [step.filter], CONDITION)
        case steps.DeriveStep():
            for name, expression in step.derive.items():
                uses.define(name, _note(uses, [expression]))
        case steps.LookupStep(lookup=lookup):
            for name, _ in lookup.pairs(lookup.match):
                uses.note(column(name))
            for name, theirs in lookup.pairs(lookup.take):
                uses.define(name, [(lookup.table.text.lower(), theirs.text.lower())])
        case steps.GroupStep(group=group):
            _note(uses, group.by)
            for name, paths in {name: _note(uses, [value]) for name, value in group.values.items()}.items():
                uses.define(name, paths)
        case steps.SqlStep():
            _note(uses, [step.sql])


def _note(uses: Uses, expressions: Iterable[Expression | None], wanted: Wanted = NOTHING) -> list[Path]:
    paths = []
    for expression in filter(None, expressions):
        with suppress(Mistake):  # Loading has reported it.
            paths += uses.note(parse(expression), wanted)
    return paths


def _type(declared: ColumnSpec, engine: Engine, mistakes: list[Mistake]) -> str | None:
    if (declared.type or "").lower() == "numeric":  # The engine's has three places.
        return "decimal"
    if declared.type is None or declared.type.lower() in OUR_TYPES:
        return declared.type and declared.type.lower()
    try:
        return str(engine.type_named(declared.type))
    except QueryError:
        fix = suggest(declared.type, OUR_TYPES)
        fix += " Inside braces, put a type with a comma in quotes." if "(" in declared.type else ""
        mistakes.append(Mistake(f"There is no type `{declared.type}`.", fix, declared.at))
        return None
