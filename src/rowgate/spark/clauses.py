"""What the clauses of one SELECT ask of its rows. Subqueries are left out."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from rowgate.engine.plan import ALL_ROWS
from rowgate.expressions.parsing import Tree, is_aggregate, own_nodes, to_sql

ROW_CLAUSES = ("with_", "from_", "joins", "laterals", "where")
"""Those that make the rows which are then grouped."""


def after_rows(query: exp.Select, *, into_aggregates: bool = True) -> Iterator[Tree]:
    """The nodes of the other clauses."""
    for part in list(query.iter_expressions()):
        if part.arg_key not in ROW_CLAUSES:
            yield from own_nodes(part, stop=lambda node: not into_aggregates and is_aggregate(node))


def aggregates_of(query: exp.Select) -> list[Tree]:
    return [node for node in after_rows(query, into_aggregates=False) if is_aggregate(node)]


def is_grouped(query: exp.Select) -> bool:
    return bool(query.args.get("group") or query.args.get("having") or aggregates_of(query))


def keys_needed(query: exp.Select) -> tuple[str, ...]:
    """Apart from any grouping: the keys whose rows must be seen at once. With none, each row can be taken alone."""
    if any(query.args.get(clause) for clause in ("order", "limit", "offset", "distinct", "sample")):
        return ALL_ROWS
    windows = [node for node in after_rows(query) if isinstance(node, exp.Window)]
    keys = [[to_sql(key) for key in window.args.get("partition_by") or []] for window in windows]
    if not keys:
        return ()
    # A rule's `where` is a partition too, of only two parts.
    return tuple(key for key in keys[0] if all(key in others for others in keys) and not _is_a_test(key)) or ALL_ROWS


def _is_a_test(key: str) -> bool:
    return key.endswith(") IS TRUE")
