"""Makes text and other types meet safely. Which of them a column is may depend on the day's data."""

from __future__ import annotations

import re
import unicodedata

from sqlglot import exp

from rowgate.engine.connection import Type
from rowgate.engine.kinds import INTEGERS, NESTED, NUMBERS, TEXTS, is_a
from rowgate.expressions.arithmetic import ORDERINGS, TypeOf
from rowgate.expressions.parsing import Tree, arguments_of, call, fill, name_of
from rowgate.expressions.vocabulary import OF_SIZED, OF_TEXT

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)


def mend(node: Tree, type_of: TypeOf) -> Tree | None:
    """The node as it must be computed, or None if it is right as it stands (or was mended in place)."""
    if isinstance(node, exp.In) and node.args.get("query"):
        return _in_subquery(node, type_of)
    if isinstance(node, exp.In) and node.expressions:
        _equate(node.this, node.expressions, type_of)
    elif isinstance(node, _EQUALITIES):
        flipped = isinstance(node.left, exp.Literal)
        _equate(node.right if flipped else node.left, [node.left if flipped else node.right], type_of)
    elif isinstance(node, (*ORDERINGS, exp.Between)):
        _order(list(node.iter_expressions()), type_of)
    elif (name_of(node) in OF_TEXT or name_of(node) in OF_SIZED) and arguments_of(node):
        subject = arguments_of(node)[0]
        if (kind := type_of(subject)) is not None and kind.id not in TEXTS | NESTED | {"blob"}:
            subject.replace(_text(subject))
    return None


def keys_match(ours: str, our_type: Type, theirs: str, their_type: Type) -> tuple[str, str]:
    """Two keys as SQL that can be compared. Left alone, the engine would read the text `007` as 7."""
    if _clash(our_type, their_type):
        return f"CAST({ours} AS VARCHAR)", f"CAST({theirs} AS VARCHAR)"
    return ours, theirs


def _clash(one: Type | None, other: Type | None) -> bool:
    if one is None or other is None or "null" in (one.id, other.id):
        return False
    return is_a(one, TEXTS) != is_a(other, TEXTS)


def _text(value: Tree) -> Tree:
    return fill("CAST(:value AS VARCHAR)", value=value)


def _equate(subject: Tree, others: list[Tree], type_of: TypeOf) -> None:
    kind = type_of(subject)
    if kind is None:
        return
    texts = [other for other in others if other.is_string]
    if not texts and is_a(kind, TEXTS) and all(other.is_number for other in others):
        subject.replace(fill("TRY_CAST(:text AS DECIMAL(38, 12))", text=subject))
    elif texts and kind.id not in TEXTS:
        if kind.id in INTEGERS or not all(_could_be(kind, text.name) for text in texts):
            subject.replace(_text(subject))
    elif not all(text.name.isascii() for text in texts):
        subject.replace(call("nfc_normalize", subject.copy()))
        for text in texts:
            text.set("this", unicodedata.normalize("NFC", text.name))
    elif not texts and len(others) == 1 and _clash(kind, type_of(others[0])):
        for side in (subject, others[0]):
            side.replace(_text(side))


def _could_be(kind: Type, text: str) -> bool:
    if kind.id == "boolean":
        return text.lower() in ("true", "false")
    if kind.id in NUMBERS:
        return bool(re.fullmatch(r"-?\d+(\.\d+)?", text))
    return kind.id in ("uuid", "blob") or text[:1].isdigit()


def _order(sides: list[Tree], type_of: TypeOf) -> None:
    """A column that is empty today was read as text, and must still compare (as unknown) with a number or a date."""
    kinds = [type_of(side) for side in sides]
    other = next((kind for kind in kinds if kind is not None and kind.id not in TEXTS | {"null"}), None)
    for side, kind in zip(sides, kinds, strict=True):
        if other is not None and is_a(kind, TEXTS) and not side.is_string:
            side.replace(fill(f"TRY_CAST(:text AS {'DOUBLE' if other.id in NUMBERS else other})", text=side))


def _in_subquery(node: exp.In, type_of: TypeOf) -> Tree | None:
    """One null among the keys would make every miss unknown."""
    if isinstance(node.this, exp.Tuple):
        return None
    value, keys = node.this, node.args["query"]
    key = "CAST(__rg_key AS VARCHAR)" if _clash(type_of(value), type_of(keys)) else "__rg_key"
    value = value if key == "__rg_key" else _text(value)
    known = "FROM (SELECT * FROM :keys) AS __rg_keys(__rg_key) WHERE __rg_key IS NOT NULL"
    if node.find_ancestor(exp.Lambda):  # A lambda cannot hold a subquery, but it can look in a list made outside.
        return fill(
            f"list_contains((SELECT coalesce(list(DISTINCT {key}), []) {known}), :value)", value=value, keys=keys
        )
    return fill(f":value IN (SELECT {key} {known})", value=value, keys=keys)
