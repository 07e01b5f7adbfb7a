"""What each flag looks at: which of a row's columns, and whether other rows too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from sqlglot import exp

from rowgate.errors import Mistake
from rowgate.expressions.functions import flag_name
from rowgate.expressions.parsing import Tree, aggregates_in, name_of, parse
from rowgate.spec import steps
from rowgate.spec.pipeline import PipelineSpec
from rowgate.spec.values import Expression
from rowgate.steps import contract


class Flags:
    def __init__(self, spec: PipelineSpec) -> None:
        self._reads: dict[str, set[str]] = {}
        """In lower case. A derived column brings those that it is made from."""
        self._across: set[str] = set()
        self._made_from: dict[str, set[str]] = {}
        self._made_across: set[str] = set()
        for name, column in spec.columns.items():
            self._reads |= {flag: {name.lower()} for flag in contract.flags_of(name, column)}
            self._across |= {flag_name(name, "UNIQUE")} if column.unique else set()
        for step in spec.steps:
            self._note(step)

    @property
    def across_rows(self) -> dict[str, set[str]]:
        """The flags that a row alone cannot settle, with their columns."""
        return {flag: self._reads[flag] for flag in sorted(self._across)}

    def offending(self, flags: Sequence[str], columns: Iterable[str]) -> dict[str, list[str]]:
        found = {
            name: [f for f in flags if f == type_flag(name) or name.lower() in self._reads.get(f, ())]
            for name in columns
        }
        return {name: theirs for name, theirs in found.items() if theirs}

    def _note(self, step: steps.Step) -> None:
        if isinstance(step, steps.FlagStep):
            for name, rule in step.flag.items():
                self._reads[name], is_across = self._looks_at(rule.when or rule.unless)
                self._across |= {name} if is_across else set()
        elif isinstance(step, steps.DeriveStep):
            for name, value in step.derive.items():
                self._made_from[name.lower()], is_across = self._looks_at(value)
                self._made_across |= {name.lower()} if is_across else set()
        elif isinstance(step, steps.LookupStep):
            keys = self._with_origins(name.lower() for name, _ in step.lookup.pairs(step.lookup.match))
            self._made_from |= {name.lower(): keys for name, _ in step.lookup.pairs(step.lookup.take)}

    def _looks_at(self, expression: Expression | None) -> tuple[set[str], bool]:
        with suppress(Mistake):
            if expression:
                tree = parse(expression)
                names = self._with_origins(column.parts[0].name.lower() for column in tree.find_all(exp.Column))
                return names, bool(names & self._made_across or aggregates_in(tree) or any(map(_crosses, tree.walk())))
        return set(), False

    def _with_origins(self, names: Iterable[str]) -> set[str]:
        return {each for name in names for each in (name, *self._made_from.get(name, ()))}


@cache
def type_flag(column: str) -> str:
    return flag_name(column, "TYPE")


def _crosses(node: Tree) -> bool:
    if isinstance(node, exp.Table):
        return node.name.lower() in ("source", "data")
    return isinstance(node, exp.Window) or name_of(node) == "repeated"
