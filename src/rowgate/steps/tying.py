"""Ties one set of figures to another: a total to its control, or to itself one step earlier."""

from __future__ import annotations

import decimal
from decimal import Decimal

from msgspec import Struct

from rowgate.engine.connection import Type
from rowgate.engine.kinds import FLOATS, NUMBERS
from rowgate.engine.plan import ALL_ROWS, Measure
from rowgate.engine.rows import Column, Rows
from rowgate.engine.sql import literal, quote
from rowgate.errors import Mistake
from rowgate.expressions.binding import Binder, Bound
from rowgate.expressions.comparing import keys_match
from rowgate.expressions.parsing import parse
from rowgate.results import Value
from rowgate.sources import numbers
from rowgate.spec.rules import TotalSpec
from rowgate.spec.values import Amount
from rowgate.steps import offenders
from rowgate.steps.flow import Flow

_EXACT = decimal.Context(prec=100)


class Figures(Struct, frozen=True):
    overall: Measure
    by_key: str | None = None
    """A stage with the columns key0, key1, ... and value."""
    keys: dict[str, Type] = {}


class Tie(Struct, frozen=True):
    expected: Measure
    tolerance: Amount | None
    differing_keys: Measure | None
    is_control: bool

    def holds(self, value: Value, expected: Value) -> bool:
        """The sum of no rows is zero here. An unknown control ties with nothing."""
        if expected is None:
            return value is None and not self.is_control
        margin = self.tolerance.out_of(abs(expected)) if self.tolerance else 0
        return bool(abs(difference(value, expected)) <= margin)


def difference(value: Value, expected: Value) -> Value:
    exact = _EXACT.subtract(Decimal(value or 0), Decimal(expected or 0))
    return int(exact) if isinstance(value or 0, int) and isinstance(expected or 0, int) else exact


def figures_of(stage: str, keys: dict[str, Bound], value: Bound, flow: Flow) -> Figures:
    by = tuple(key.sql for key in keys.values())
    selected = ", ".join(f"{key} AS key{n}" for n, key in enumerate(by))
    sql = f"SELECT {selected}, {_exact(value.sql, value.type)} AS value FROM {stage} AS data GROUP BY {', '.join(by)}"
    types = {label: key.type for label, key in keys.items()}
    return Figures(flow.plan.measure(stage, value.sql), flow.plan.stage(sql, together=by), types)


def control(spec: TotalSpec, rows: Rows, flow: Flow) -> Figures:
    assert spec.control
    sql, types = Binder(flow.scope, rows).query(parse(spec.control), spec.control)
    *keys, kind = types.values()
    if len(keys) != len(spec.by) or kind.id not in NUMBERS | {"varchar"}:
        wanted = ", ".join([*map(str, spec.by), "a number"])
        raise Mistake(
            f"The control must give {wanted}.", "With `by`, select the keys and then the value.", spec.control.at
        )
    names = ", ".join([*(f"key{n}" for n in range(len(keys))), "value"])
    stage = flow.plan.stage(f"SELECT * REPLACE ({_exact('value', kind)} AS value) FROM ({sql}) AS control({names})")
    if keys:  # A report may spread one key over several lines.
        added_up = "CASE WHEN count(value) = count(*) THEN sum(value) END AS value"
        stage = flow.plan.stage(f"SELECT * EXCLUDE (value), {added_up} FROM {stage} GROUP BY ALL", together=ALL_ROWS)
    # Of several rows none is the control, and that is as unknown as none at all.
    overall = flow.plan.measure(stage, "sum(value)" if keys else "CASE WHEN count(*) = 1 THEN any_value(value) END")
    return Figures(overall, stage if keys else None, dict(zip(map(str, spec.by), keys, strict=True)))


def whereabouts(stage: str) -> str:
    return "at source" if stage == "source" else f"after {stage}"


def tie(name: str, ours: Figures, theirs: Figures, flow: Flow, expected_to_hold: bool = True) -> Tie:
    """A key that is missing on either side is a difference."""
    spec, is_control = flow.spec.totals[name], flow.step == "source"
    if not ours.by_key:
        return Tie(theirs.overall, spec.tolerance, None, is_control)
    kinds = zip(ours.keys.values(), theirs.keys.values(), strict=True)
    pairs = [keys_match(f"ours.key{n}", a, f"theirs.key{n}", b) for n, (a, b) in enumerate(kinds)]
    shown = ", ".join(f"coalesce({a}, {b}) AS {quote(label)}" for label, (a, b) in zip(ours.keys, pairs, strict=True))
    margin = "0"
    if spec.tolerance:
        margin = literal(spec.tolerance.number) + (" * abs(theirs.value)" if spec.tolerance.is_share else "")
    same = "ours.value IS NULL AND theirs.value IS NULL OR " if not is_control else ""
    close = f"{same}abs(coalesce(ours.value, 0) - theirs.value) <= {margin}"
    stage = flow.plan.stage(
        f"SELECT {shown}, ours.value AS observed, theirs.value AS expected "
        f"FROM (SELECT *, true AS found FROM {ours.by_key}) AS ours "
        f"FULL JOIN (SELECT *, true AS found FROM {theirs.by_key}) AS theirs "
        f"ON {' AND '.join(f'{a} IS NOT DISTINCT FROM {b}' for a, b in pairs)} "
        f"WHERE (ours.found AND theirs.found AND ({close})) IS NOT true",
        together=ALL_ROWS,
    )
    labels = [*ours.keys, "observed", "expected"]
    kind = next(iter(ours.keys.values()))
    keys = Rows(stage=stage, columns={label.lower(): Column(label, kind) for label in labels}, are_records=False)
    if expected_to_hold:
        shown_values = {label: quote(label) for label in labels}
        check = f"{name} {whereabouts(flow.step)}"
        offenders.watch(flow, keys, [offenders.Offence(check, "true", shown_values)], check=check)
    return Tie(theirs.overall, spec.tolerance, flow.plan.count(stage), is_control)


def _exact(sql: str, kind: Type) -> str:
    if kind.id not in FLOATS | {"varchar"}:
        return sql
    text = f"CAST({sql} AS VARCHAR)" if kind.id in FLOATS else numbers.canonical(sql, ".")
    return f"TRY_CAST({text} AS DECIMAL(38, 18))"
