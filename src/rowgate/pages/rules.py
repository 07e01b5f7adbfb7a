"""What each flag and check of a pipeline means, and which columns it looks at."""

from __future__ import annotations

from contextlib import suppress
from itertools import takewhile

from msgspec import Struct
from sqlglot import exp

from rowgate.errors import Mistake
from rowgate.expressions.functions import flag_name
from rowgate.expressions.parsing import parse
from rowgate.spec.pipeline import PipelineSpec
from rowgate.spec.rules import ColumnSpec
from rowgate.spec.steps import AnyStep, CheckStep, DeriveStep, FlagStep, GroupStep, PublishStep, SqlStep
from rowgate.spec.values import Expression


class Meaning(Struct, frozen=True):
    words: str = ""
    sql: str = ""
    expressions: tuple[Expression, ...] = ()
    column: str = ""
    step: int = 0

    def reads(self) -> set[str]:
        """Names in lower case. Some may be fields or belong to other tables."""
        names = {self.column} if self.column else set()
        for expression in self.expressions:
            with suppress(Mistake):
                names |= {part.name for node in parse(expression).find_all(exp.Column) for part in node.parts}
        return {name.lower() for name in names}


class Meanings:
    def __init__(self, spec: PipelineSpec) -> None:
        self._steps = spec.steps
        rules = [rule for step in spec.steps if isinstance(step, FlagStep) for rule in step.flag.values()]
        open_ended = tuple(filter(None, (rule.when or rule.unless for rule in rules if not rule.if_null)))
        self._known = {
            "UNDECIDED": Meaning("A rule could not be decided, most often because a value is missing", "", open_ended),
            "MALFORMED_RECORD": Meaning("The record could not be read", column="raw_record"),
        }
        for name, column in spec.columns.items():
            for suffix, words in _contract(column).items():
                self._known[flag_name(name, suffix)] = Meaning(f"{name} {words}", column=name)
        for number, step in enumerate(spec.steps):
            for name, rule in step.flag.items() if isinstance(step, FlagStep) else ():
                sql = f"{rule.when or f'unless {rule.unless}'}" + (f" where {rule.where}" if rule.where else "")
                parts = tuple(filter(None, (rule.when, rule.unless, rule.where)))
                self._known[name] = Meaning(rule.description or rule.prompt or "", sql, parts, step=number)
            for name, check in step.check.items() if isinstance(step, CheckStep) else ():
                sql = f"{check.expect}" + (f" where {check.where}" if check.where else "")
                sql += f", for each {', '.join(map(str, check.by))}" if check.by else ""
                parts = tuple(filter(None, (check.expect, check.where, *check.by)))
                self._known[name] = Meaning(check.description or check.prompt or "", sql, parts, step=number)

    def __getitem__(self, name: str) -> Meaning:
        unreadable = Meaning("The value cannot be read as its column's type" if name.endswith("_TYPE") else "")
        return self._known.get(name, unreadable)

    def columns(self, name: str, columns: list[str]) -> set[str]:
        """Those of `columns` that the flag or check is about."""
        reads = self[name].reads()
        return {column for column in columns if column.lower() in reads or flag_name(column, "TYPE") == name}

    def is_masked(self, name: str, column: str) -> bool:
        """Whether, after this rule and before anything is published, a step replaces the column or leaves it out."""
        unpublished = takewhile(lambda step: not isinstance(step, PublishStep), self._steps[self[name].step :])
        return any(_masks(step, column.lower()) for step in unpublished)


def _masks(step: AnyStep, column: str) -> bool:
    if isinstance(step, DeriveStep):
        return column in map(str.lower, step.derive)
    if isinstance(step, GroupStep):
        return column not in (key.text.lower().strip('"') for key in step.group.by)
    selects = parse(step.sql).find_all(exp.Select) if isinstance(step, SqlStep) else ()
    return any(not any(_passes(one, column) for one in select.selects) for select in selects)


def _passes(selected: exp.Expr, name: str) -> bool:
    if selected.is_star:
        return all(one.name.lower() != name for one in selected.find_all(exp.Identifier))
    return isinstance(selected.unalias(), exp.Column) and selected.unalias().name.lower() == name


def _contract(column: ColumnSpec) -> dict[str, str]:
    beyond = [f"{side} {limit}" for side, limit in (("below", column.min), ("above", column.max)) if limit is not None]
    values = column.values or ()
    return {
        "TYPE": f"cannot be read as {column.type or 'its type'}",
        "REQUIRED": "is empty",
        "UNIQUE": "occurs more than once",
        "RANGE": f"is {' or '.join(beyond)}",
        "VALUES": f"is not one of {', '.join(values[:8])}{', …' if len(values) > 8 else ''}",
        "PATTERN": f"does not match {column.pattern}",
        "FORMAT": f"is not a valid {column.format}",
        "REFERENCE": f"is not in {column.references}",
    }
