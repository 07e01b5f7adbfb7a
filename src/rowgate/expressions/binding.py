"""Turns a user's expression into the SQL that is run, for given rows. `Binder._bind` lists the passes in order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from rowgate.engine.connection import QueryError, Type
from rowgate.engine.kinds import FLOATS, is_a
from rowgate.engine.plan import Measure, Plan
from rowgate.engine.rows import Column, Rows
from rowgate.engine.sql import quote
from rowgate.errors import Mistake
from rowgate.expressions import arithmetic, comparing, functions, hoisting, naming
from rowgate.expressions.memory import Memory, Recollection
from rowgate.expressions.parsing import Tree, aggregates_in, name_of, parse, rewrite, to_sql, tree_of
from rowgate.expressions.probe import Probe, in_words
from rowgate.expressions.vocabulary import HISTORY
from rowgate.spec.pipeline import Grades
from rowgate.spec.values import Key, Scalar, Spelled

Hoist = Callable[["Binder", Tree], Tree]

if TYPE_CHECKING:
    from rowgate.shortcuts.rewrites import Rewrites


class Scope(Struct, kw_only=True):
    """All that an expression can see besides the current rows."""

    plan: Plan
    probe: Probe
    memory: Memory
    variables: Mapping[str, Scalar]
    now: datetime
    grades: Grades
    tables: dict[str, Rows]
    """By name in lower case, with `source`."""
    typed: Collection[str] = ()
    """The columns whose type is declared, in lower case."""
    step: str = "source"
    rewrites: Rewrites | None = None
    numbers: Iterator[int]
    last_bound: Spelled | None = None
    """The expression that the plan's newest stages were made for."""

    def hidden(self, role: str, kind: Type | None = None) -> str:
        """The name of a new hidden column."""
        name = f"__rg_{role}{next(self.numbers)}"
        if kind is not None:
            self.probe.hidden[name] = kind
        return name

    def is_empty(self, rows: Rows, column: Column) -> bool:
        """Whether a column of no declared type has no value. It costs a scan."""
        if column.name.lower() in self.typed:
            return False
        value = quote(column.name)
        count = Measure(
            rows.stage, f"count(nullif({value}, 'NaN'))" if is_a(column.type, FLOATS) else f"count({value})"
        )
        return not self.plan.execute(self.probe.engine, [count])[count]


class Bound(Struct, frozen=True):
    sql: str
    type: Type
    reads: tuple[Column, ...]
    """The current rows' columns that it depends on."""
    recalled: Recollection


class Binder:
    """Terms that look across rows become hidden columns, so use `rows` as it stands after binding.

    `within` is SQL for the only rows that such terms may look at, and `by` groups them.
    """

    def __init__(self, scope: Scope, rows: Rows, topic: str = "") -> None:
        self.scope, self.rows, self._topic = scope, rows, topic
        self.within: str | None = None
        self.by: Sequence[str] = ()
        self.may_reorder = False
        """Whether nothing will be written from these rows in their order."""
        self._types = {name: column.type for name, column in rows.columns.items()}

    def value(self, tree: Tree, origin: Spelled) -> Bound:
        """One value for each row."""
        return self._bound(tree, origin, hoisting.for_rows)

    def stored(self, tree: Tree, origin: Spelled) -> Bound:
        """One value for each row, to be kept as a column."""
        return self._bound(tree, origin, hoisting.for_rows, stored=True)

    def condition(self, tree: Tree, origin: Spelled) -> Bound:
        """True, false or unknown for each row. An error on one row is unknown."""
        bound = require_condition(self.value(tree, origin), origin)
        return Bound(f"try({bound.sql})", bound.type, bound.reads, bound.recalled)

    def aggregate(self, tree: Tree, origin: Spelled) -> Bound:
        """One value for all the rows, or for each group."""
        return self._bound(tree, origin, hoisting.for_aggregates)

    def group_by(self, keys: Sequence[Key]) -> dict[str, Bound]:
        """Binds each key, and groups by them from here on."""
        bound = {}
        for key in keys:
            tree = parse(key)
            known = self.rows.columns.get(tree.name.lower()) if isinstance(tree, exp.Column) else None
            bound[known.name if known else key.text] = self.stored(tree, key)
        self.by = [key.sql for key in bound.values()]
        return bound

    def query(self, tree: Tree, origin: Spelled) -> tuple[str, dict[str, Type]]:
        """A whole SELECT and its columns."""
        with self._blaming(origin):
            tree = self._translate(tree)
            sql = to_sql(tree.this if isinstance(tree, exp.Subquery) else exp.select(tree))
            return sql, self.scope.probe.columns_of(sql)

    def type_of(self, node: Tree) -> Type | None:
        return self.scope.probe.type_of(node, self._types)

    def type_of_sql(self, sql: str) -> Type:
        return self.scope.probe.of_sql(sql, self._types)

    def _bound(self, tree: Tree, origin: Spelled, hoist: Hoist, stored: bool = False) -> Bound:
        """A column with no values today has shown no type, so it cannot be of the wrong one."""
        rows = self.rows
        with self._blaming(origin):
            try:
                return self._bind(tree, hoist, stored)
            except QueryError:
                reads = naming.columns_read(tree, rows)
                empty = {read.name.lower() for read in reads if self.scope.is_empty(rows, read)}
                if not empty:
                    raise
            self.rows = rows
            return replace(self._bind(naming.nulled(tree, empty), hoist, stored), reads=reads)

    def _bind(self, tree: Tree, hoist: Hoist, stored: bool = False) -> Bound:
        recalled = Recollection()
        reads = naming.columns_read(tree, self.rows)
        tree = rewrite(tree.copy(), lambda node: self._recall(node, recalled))
        tree = self._translate(tree, copied=stored)
        if self.scope.rewrites:
            tree = self.scope.rewrites.apply(tree, self)
        tree = hoist(self, tree)
        if stored:
            tree = arithmetic.without_noise(tree, self.type_of)
        sql = to_sql(tree)
        groups = self.by if hoist is hoisting.for_aggregates else ()
        return Bound(f"({sql})", self.scope.probe.of_sql(sql, self._types, groups), reads, recalled)

    def _translate(self, tree: Tree, copied: bool = False) -> Tree:
        scope = self.scope
        tree = naming.resolve(functions.expand_in_queries(tree), self.rows, scope)
        tree = functions.expand(tree, self.rows, scope.variables, scope.now)
        for pattern in functions.patterns_in(tree):
            scope.probe.check_pattern(pattern)
        if not (copied and isinstance(tree, exp.Column)):
            tree = rewrite(tree, self._nan_as_null)
        return rewrite(tree, lambda node: comparing.mend(node, self.type_of) or arithmetic.mend(node, self.type_of))

    def _nan_as_null(self, node: Tree) -> Tree | None:
        is_name = isinstance(node, exp.Column | exp.Dot) and not isinstance(node.parent, exp.Dot)
        if node.parent and name_of(node.parent) in ("isnan", "isfinite"):
            return None
        merely_listed = isinstance(node.parent, exp.Select | exp.Alias | exp.Group | exp.Star | exp.Pivot | exp.Join)
        if is_name and not merely_listed and is_a(self.type_of(node), FLOATS):
            return arithmetic.nan_as_null(node)
        return None

    def _recall(self, node: Tree, found: Recollection) -> Tree | None:
        if name_of(node) not in HISTORY:
            return None
        if len(node.expressions) != 1 or not aggregates_in(node.expressions[0]) or node.find_ancestor(exp.Query):
            raise Mistake(f"`{node.name}` takes one aggregate of the current rows.", f"Try `{node.name}(count(*))`.")
        memory, text = self.scope.memory, to_sql(node.expressions[0]).lower() + self._topic
        measured = self._bind(node.expressions[0], hoisting.for_aggregates)
        key = memory.remember(text, self.scope.step, self.rows.stage, measured.sql, measured.type, self.by)
        if name_of(node) == "previous":
            return tree_of(memory.previous(key, measured.type, self.by, found))
        return tree_of(memory.usual(key, to_sql(exp.Paren(this=node.expressions[0].copy())), self.by, found))

    @contextmanager
    def _blaming(self, origin: Spelled) -> Iterator[None]:
        self.scope.last_bound = origin
        try:
            yield
        except (Mistake, QueryError) as error:
            text = " ".join(origin.text.split())
            mistake = self.scope.probe.explain(error, text) if isinstance(error, QueryError) else error
            raise type(mistake)(mistake.cause, mistake.fix, origin.at) from None


def require_condition(bound: Bound, origin: Spelled) -> Bound:
    if bound.type.id not in ("boolean", "null"):
        fix = "Compare it with something, as in `amount > 0`. If YAML took its quotes, write it as a `>` block."
        raise Mistake(f"`{origin}` gives {in_words(bound.type)}, not true or false.", fix, origin.at)
    return bound
