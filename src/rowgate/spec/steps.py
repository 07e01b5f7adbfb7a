"""The steps of a pipeline. Each is known by the one key that says what it does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Literal

from rowgate.errors import Mistake
from rowgate.spec.places import DestinationSpec
from rowgate.spec.rules import CheckSpec, IfNull, RuleSpec, Severity
from rowgate.spec.values import Expression, Key, Name, Query, Section


class Step(Section, frozen=True, kw_only=True):
    kind: ClassVar[str]

    name: str = ""
    """Filled in on loading, and unique within the pipeline."""
    description: str | None = None


class FlagStep(Step, frozen=True, kw_only=True):
    kind: ClassVar[str] = "flag"

    flag: dict[str, RuleSpec]
    if_null: IfNull | None = None
    severity: Severity = "warning"


class CheckStep(Step, frozen=True, kw_only=True):
    kind: ClassVar[str] = "check"

    check: dict[str, CheckSpec]
    if_null: IfNull | None = None
    on_fail: Literal["pause", "continue"] = "pause"
    notify: tuple[Name, ...] = ()
    approvers: tuple[str, ...] | None = None


class PublishStep(Step, frozen=True, kw_only=True):
    kind: ClassVar[str] = "publish"

    publish: DestinationSpec


class ChangingStep(Step, frozen=True, kw_only=True):
    """A step after which the totals are measured again."""

    changes_totals: dict[str, str] = {}


class QuarantineStep(ChangingStep, frozen=True, kw_only=True):
    kind: ClassVar[str] = "quarantine"

    quarantine: DestinationSpec


class DeriveStep(ChangingStep, frozen=True, kw_only=True):
    kind: ClassVar[str] = "derive"

    derive: dict[str, Expression]


class FilterStep(ChangingStep, frozen=True, kw_only=True):
    kind: ClassVar[str] = "filter"

    filter: Expression
    if_null: IfNull | None = None


class Lookup(Section, frozen=True, kw_only=True):
    table: Name
    match: dict[str, Name] | tuple[Name, ...]
    take: dict[str, Name] | tuple[Name, ...]

    def mistakes(self) -> Iterator[Mistake]:
        if not self.match or not self.take:
            yield Mistake("A lookup needs at least one column in `match` and one in `take`.", at=self.at)

    @staticmethod
    def pairs(names: dict[str, Name] | tuple[Name, ...]) -> list[tuple[str, Name]]:
        """Our name and the table's, for `match` or `take`."""
        return list(names.items()) if isinstance(names, dict) else [(name.text, name) for name in names]


class LookupStep(ChangingStep, frozen=True, kw_only=True):
    kind: ClassVar[str] = "lookup"

    lookup: Lookup


class Group(Section, frozen=True, kw_only=True):
    by: tuple[Key, ...] = ()
    values: dict[str, Expression]
    pivot: Name | None = None


class GroupStep(ChangingStep, frozen=True, kw_only=True):
    kind: ClassVar[str] = "group"

    group: Group


class SqlStep(ChangingStep, frozen=True, kw_only=True):
    kind: ClassVar[str] = "sql"

    sql: Query


AnyStep = (
    FlagStep | CheckStep | QuarantineStep | PublishStep | DeriveStep | FilterStep | LookupStep | GroupStep | SqlStep
)
