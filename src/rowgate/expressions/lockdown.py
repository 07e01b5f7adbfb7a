"""Keeps expressions to the pipeline's own data. The locked connection is the second wall."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from sqlglot import exp

from rowgate.errors import Mistake, suggest
from rowgate.expressions.parsing import Tree, name_of, parse, to_sql
from rowgate.expressions.vocabulary import OUTSIDE, RANDOM, TABLE_FUNCTIONS
from rowgate.spec.document import Document
from rowgate.spec.values import Expression

HIDDEN_PREFIX = "__rg_"


def mistakes_in(document: Document) -> Iterator[Mistake]:
    """All that is wrong with a pipeline's expressions and can be told without its data."""
    for expression in document.expressions:
        try:
            examine(expression, document.spec.tables, document.spec.vars)
        except Mistake as mistake:
            yield mistake


def examine(expression: Expression, tables: Collection[str], variables: Collection[str]) -> None:
    known = ["data", "source", *(table.lower() for table in tables)]
    for node in parse(expression).walk():
        if problem := _problem(node, known, variables):
            raise Mistake(*problem, expression.at)


def defined_in_query(table: exp.Table) -> bool:
    """Whether the name is that of an enclosing WITH clause."""
    node: Tree = table
    while node.parent:
        defined = node.parent.ctes if isinstance(node.parent, exp.Query) and node.arg_key != "with_" else []
        if isinstance(node.parent, exp.With):  # A definition sees those before it, and itself only if recursive.
            defined = node.parent.expressions[: (node.index or 0) + bool(node.parent.recursive)]
        if table.name.lower() in [definition.alias.lower() for definition in defined]:
            return True
        node = node.parent
    return False


def _problem(node: Tree, tables: list[str], variables: Collection[str]) -> tuple[str, str] | None:
    function = name_of(node)
    if function in RANDOM or isinstance(node, exp.TableSample):
        return "An expression cannot be random.", "The same data must give the same verdict; try `hash(column)`."
    if function in OUTSIDE or isinstance(node, exp.DML | exp.DDL | exp.Command | exp.Into | exp.Describe):
        return f"`{function or node.key}` is not available.", "An expression can only read the pipeline's data."
    if isinstance(node, exp.Placeholder | exp.Parameter) and node.name not in variables:
        return f"There is no var `{node.name}`.", suggest(node.name, variables) or "Give it a default under `vars`."
    if isinstance(node, exp.Identifier) and node.name.lower().startswith(HIDDEN_PREFIX):
        return f"Names that start with `{HIDDEN_PREFIX}` are Rowgate's own.", "Choose another."
    if isinstance(node, exp.Table | exp.Lateral) and isinstance(node.this, exp.Func):
        if name_of(node.this) not in TABLE_FUNCTIONS:
            return f"An expression cannot read from `{to_sql(node.this)}`.", "List the file under `tables`."
    elif isinstance(node, exp.Table) and (node.db or not (node.name.lower() in tables or defined_in_query(node))):
        name = ".".join(part.name for part in node.parts)
        return f"There is no table `{name}`.", f"{suggest(name, tables)} Other data goes under `tables`."
    return None
