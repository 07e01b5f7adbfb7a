"""`totals`: measured at the source and after every step that could change them."""

from __future__ import annotations

from msgspec import Struct

from rowgate.engine.kinds import NUMBERS
from rowgate.engine.plan import Measure, Measured
from rowgate.engine.rows import Rows
from rowgate.errors import Mistake
from rowgate.expressions.binding import Binder
from rowgate.expressions.parsing import aggregates_in, columns_outside_aggregates, parse
from rowgate.results import CheckResult, Result, StageTotals, Value
from rowgate.spec.rules import TotalSpec
from rowgate.spec.steps import ChangingStep
from rowgate.steps import tying
from rowgate.steps.figures import counted, figure, limits_of, spoken
from rowgate.steps.flow import Flow


class Total(Struct, frozen=True):
    """One total at one stage."""

    overall: Measure
    unreadable: Measure | None
    figures: tying.Figures


class Totals:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._last: dict[str, Total | None] = {}

    def at_source(self, rows: Rows) -> None:
        flow, ties = self._flow, {}
        for name, spec in flow.spec.totals.items():
            with flow.noting_mistakes():
                self._last[name] = total = _measure(spec, rows, flow)
                if spec.control:
                    ties[name] = tying.tie(name, total.figures, tying.control(spec, rows, flow), flow)
        totals = dict(self._last)

        def conclude(measured: Measured, result: Result) -> None:
            stage = _stage("source", totals, measured)
            for name, tie in ties.items():
                stage.controls[name] = figure(measured[tie.expected])
                total = totals[name]
                unread = measured[total.unreadable] if total and total.unreadable else 0
                failed = _differs(name, tie, stage.controls[name], stage, measured) or unread
                message = _in_words(name, stage, stage.controls[name], "the control is")
                message += f" {counted(unread, 'row')} could not be read." if unread else ""
                result.checks.append(self._check(name, stage, stage.controls[name], message, bool(failed)))
            result.totals.append(stage)

        if totals:
            flow.gate(conclude)

    def after(self, step: ChangingStep, rows: Rows) -> None:
        flow, before = self._flow, self._last
        self._last = totals = {name: _measure_if_possible(flow.spec.totals[name], rows, flow) for name in before}
        ties = {
            name: tying.tie(
                name, total.figures, earlier.figures, flow, expected_to_hold=name not in step.changes_totals
            )
            for name, total in totals.items()
            if total and (earlier := before[name])
        }

        def conclude(measured: Measured, result: Result) -> None:
            stage, earlier = _stage(step.name, totals, measured), result.totals[-1].values
            for name in totals:
                changed = name in ties and _differs(name, ties[name], earlier[name], stage, measured)
                changed |= _unread(totals[name], measured) != _unread(before[name], measured)
                if changed:
                    stage.differences.setdefault(name, None)
                if name in step.changes_totals:
                    stage.reasons[name] = step.changes_totals[name]
                elif changed:
                    message = _in_words(name, stage, earlier[name], "before the step it was")
                    message += f" If the step is meant to change it, name `{name}` in its `changes_totals`."
                    result.checks.append(self._check(name, stage, earlier[name], message, failed=True))
            result.totals.append(stage)

        if totals:
            flow.gate(conclude)

    def _check(self, name: str, stage: StageTotals, expected: Value, message: str, failed: bool) -> CheckResult:
        spec = self._flow.spec.totals[name]
        where = tying.whereabouts(stage.stage)
        return CheckResult(
            f"{name} {where}",
            "failed" if failed else "passed",
            stage.values[name],
            expected,
            message,
            step=stage.stage,
            gate=f"totals {where}",
            expression=spec.of.text,
            tolerance=spec.tolerance.text if spec.tolerance else None,
            description=spec.description,
            why=spec.why,
            approved_by=spec.approved_by,
            limits=limits_of("=", expected, spec.tolerance),
        )


def _measure(spec: TotalSpec, rows: Rows, flow: Flow) -> Total:
    tree = parse(spec.of)
    if not aggregates_in(tree) or columns_outside_aggregates(tree):
        raise Mistake(f"The total `{spec.of}` is not an aggregate.", "Write `sum(column)` or `count(*)`.", spec.of.at)
    binder = Binder(flow.scope, rows)
    value = binder.aggregate(tree, spec.of)
    if value.type.id not in NUMBERS:
        raise Mistake(f"The total `{spec.of}` is not a number.", "Use a check for anything else.", spec.of.at)
    keys = binder.group_by(spec.by)
    unreadable = rows.unreadable_in(value.reads)
    stage = binder.rows.stage
    overall = flow.plan.measure(stage, value.sql)
    figures = tying.figures_of(stage, keys, value, flow) if keys else tying.Figures(overall=overall)
    return Total(overall, flow.plan.count(stage, unreadable) if unreadable else None, figures)


def _measure_if_possible(spec: TotalSpec, rows: Rows, flow: Flow) -> Total | None:
    """A step may remove a total's column, or make it something that cannot be added up."""
    try:
        return _measure(spec, rows, flow)
    except Mistake:
        return None


def _stage(name: str, totals: dict[str, Total | None], measured: Measured) -> StageTotals:
    return StageTotals(name, {name: total and figure(measured[total.overall]) for name, total in totals.items()})


def _unread(total: Total | None, measured: Measured) -> bool | None:
    """Whether part of the total is unknown; None if all of it is. Losing such rows changes it by who knows what."""
    return bool(total.unreadable and measured[total.unreadable]) if total else None


def _differs(name: str, tie: tying.Tie, expected: Value, stage: StageTotals, measured: Measured) -> bool:
    value = stage.values[name]
    if tie.differing_keys:
        differs = measured[tie.differing_keys] > 0
        stage.differing_keys |= {name: measured[tie.differing_keys]} if differs else {}
    else:
        differs = not tie.holds(value, expected)
    if differs:
        stage.differences[name] = None if expected is None and value is None else tying.difference(value, expected)
    return bool(differs)


def _in_words(name: str, stage: StageTotals, expected: Value, compared: str) -> str:
    words = f"{name} is {spoken(stage.values[name])}; {compared} {spoken(expected)}"
    if difference := stage.differences.get(name):
        words += f", a difference of {spoken(difference)}"
    keys = stage.differing_keys.get(name)
    return words + (f". It differs for {counted(keys, 'key')}." if keys else ".")
