"""The steps. Each says what must be measured and written, and how the result is read from that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rowgate.engine.plan import Measured
from rowgate.engine.rows import Rows
from rowgate.results import Result, StepResult
from rowgate.sources.contract import Reading
from rowgate.spec.steps import ChangingStep, GroupStep, LookupStep, SqlStep, Step
from rowgate.steps.check import plan_check
from rowgate.steps.derive import plan_derive
from rowgate.steps.filter import plan_filter
from rowgate.steps.flag import plan_flag
from rowgate.steps.flow import Flow, Impassable
from rowgate.steps.group import plan_group
from rowgate.steps.lookup import plan_lookup
from rowgate.steps.outputs import plan_publish, plan_quarantine
from rowgate.steps.source import plan_source
from rowgate.steps.sql import plan_sql
from rowgate.steps.totals import Totals

PLANNERS: dict[str, Callable[[Any, Rows, Flow], Rows]] = {
    "flag": plan_flag,
    "check": plan_check,
    "quarantine": plan_quarantine,
    "publish": plan_publish,
    "derive": plan_derive,
    "filter": plan_filter,
    "lookup": plan_lookup,
    "group": plan_group,
    "sql": plan_sql,
}


def plan_steps(reading: Reading, flow: Flow) -> None:
    flow.at = flow.spec.source.at
    flow.leaving["source"] = rows = plan_source(reading, flow)
    totals = Totals(flow)
    totals.at_source(rows)
    for step in flow.spec.steps:
        flow.scope.step, flow.at, before = step.name, step.at, rows
        making = _columns_made(step)
        try:
            with flow.noting_mistakes(in_step=True, making=making or ()):
                rows = PLANNERS[step.kind](step, rows, flow)
        except Impassable:
            return
        if making is None and rows is before:  # Every later use of its columns would be a false alarm.
            return
        flow.leaving[step.name] = rows
        _count_rows(step, before, rows, flow)
        if isinstance(step, ChangingStep):
            totals.after(step, rows)


def _columns_made(step: Step) -> list[str] | None:
    """Those that go missing if the whole step has a mistake. None if only the engine could tell."""
    if isinstance(step, LookupStep):
        return [name for name, _ in step.lookup.pairs(step.lookup.take)]
    if isinstance(step, GroupStep):
        return None if step.group.pivot else list(step.group.values)
    return None if isinstance(step, SqlStep) else []


def _count_rows(step: Step, before: Rows, after: Rows, flow: Flow) -> None:
    rows_in, rows_out = flow.plan.count(before.stage), flow.plan.count(after.stage)

    def conclude(measured: Measured, result: Result) -> None:
        result.steps.append(StepResult(step.name, step.kind, measured[rows_in], measured[rows_out], step.description))

    def behind_gate(result: Result) -> None:
        result.steps.append(StepResult(step.name, step.kind, None, None, step.description))

    flow.report(conclude, behind_gate)
