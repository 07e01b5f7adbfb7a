"""What a pipeline hides must not come out in its examples and failures, though a rule saw it before it was hidden."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import dropwhile

from sqlglot import exp

from rowgate.expressions.parsing import name_of, parse
from rowgate.spec.steps import DeriveStep, SqlStep, Step
from rowgate.steps.flow import Flow

_TIDYING = {"trim", "ltrim", "rtrim", "upper", "lower", "lpad", "coalesce", "ifnull", "nullif", "cast"}


def masked_after(flow: Flow, step: str) -> set[str]:
    """The columns, in lower case, that later steps disguise or strike out. Arithmetic and tidying hide nothing."""
    steps = flow.spec.steps
    later = steps if step == "source" else list(dropwhile(lambda one: one.name != step, steps))[1:]
    return {name.lower() for one in later for name in _masked_by(one, flow)}


def is_raw_public(flow: Flow) -> bool:
    return all(rows.raw_is_public for rows in flow.leaving.values())


def _masked_by(step: Step, flow: Flow) -> Iterator[str]:
    rows, replaced = flow.leaving.get(step.name), {}
    if isinstance(step, DeriveStep):
        replaced = {name: parse(expression) for name, expression in step.derive.items()}
    elif isinstance(step, SqlStep):
        for star in parse(step.sql).find_all(exp.Star):
            yield from (column.name for column in star.args.get("except_") or ())
            replaced |= {one.alias: one.this for one in star.args.get("replace") or ()}
    for name, tree in replaced.items():
        column = rows.columns.get(name.lower()) if rows else None
        is_blank = not tree.find(exp.Column)
        if is_blank or ((not column or column.type.id == "varchar") and not _is_tidied(tree, name)):
            yield name


def _is_tidied(tree: exp.Expr, name: str) -> bool:
    while name_of(tree) in _TIDYING:
        tree = next(tree.iter_expressions())
    return isinstance(tree, exp.Column) and tree.name.lower() == name.lower()
