"""`filter`: removes the rows where an expression is false. Unknown rows stay."""

from __future__ import annotations

from rowgate.engine.rows import Rows
from rowgate.engine.sql import quote
from rowgate.expressions.parsing import parse
from rowgate.spec.steps import FilterStep
from rowgate.steps import offenders
from rowgate.steps.flag import Rule, judge_rows, offences, report_flags, with_undecided
from rowgate.steps.flow import Flow


def plan_filter(step: FilterStep, rows: Rows, flow: Flow) -> Rows:
    """Removal is a rule like any other, so it too stays silent on what could not be read."""
    removal = Rule(step.name, parse(step.filter), step.filter, if_null=step.if_null, negated=True)
    judged, verdicts = judge_rows([removal], rows, flow)
    if not verdicts:
        return rows
    kept = with_undecided(judged.where(flow.plan, f"{quote(verdicts[0].column)} IS NOT true"), verdicts, flow)
    if not step.if_null:
        report_flags(flow, rows, kept, listed=[])
        offenders.watch(flow, kept, offences(kept, verdicts)[1:])
    return kept
