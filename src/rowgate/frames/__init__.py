"""`validate`: the same run over rows in memory, with no state and no output."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec.structs import asdict

from rowgate.engine.rows import Rows
from rowgate.engine.sql import quote
from rowgate.evaluation import Arguments, Evaluator, engine_for
from rowgate.frames.kinds import Adapter, adapter_for
from rowgate.results import Result
from rowgate.run import gather_tables
from rowgate.sources.contract import ORDER, ROW, Input
from rowgate.spec.document import Document
from rowgate.spec.variables import expand, settle_clock, settle_vars
from rowgate.steps import outputs
from rowgate.steps.flow import Flow

Frame = TypeVar("Frame")


class Checked(Generic[Frame]):
    """The rows as they left the last step that ran, those quarantined on the way, and the verdicts."""

    def __init__(self, rows: Frame, quarantine: Frame, result: Result) -> None:
        self.rows, self.quarantine, self.result = rows, quarantine, result
        self.status, self.checks, self.totals = result.status, result.checks, result.totals
        self.flags, self.undecided = result.flags, result.undecided

    @property
    def passed(self) -> bool:
        """Whether every gate passed. If not, `rows` are those that the gate stopped."""
        return self.status == "published"

    def __repr__(self) -> str:
        counts = ", ".join(f"{name}={count}" for name, count in asdict(self.result.rows).items())
        return f"Checked(passed={self.passed}, {counts})"


def validate(
    document: Document, frame: Frame, vars: Mapping[str, object], now: datetime | str | None
) -> Checked[Frame]:
    spec, adapter = document.spec, adapter_for(frame)
    variables = settle_vars(spec.vars, vars)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rowgate-")))
        arguments = Arguments(
            source=Input("the frame", (), spec.source),
            tables=gather_tables(document, variables, scratch),
            vars=variables,
            now=settle_clock(now, spec.timezone.text),
        )
        engine = stack.enter_context(engine_for(document, arguments, scratch))
        evaluator = Evaluator(document, arguments, engine)
        result = evaluator.evaluate(lambda needs, _: adapter.read(engine, needs)).result
        result.pipeline, result.outputs = expand(spec.name, variables), []
        flow = evaluator.flow
        last = flow.leaving[evaluator.reached[-1]]
        held = [
            _fetch(adapter, rows, flow, True) for step, rows in flow.quarantined.items() if step in evaluator.reached
        ]
        rows = _fetch(adapter, last, flow, last.raw_is_public)
        return Checked(rows, adapter.concatenate(held) if held else adapter.none_of(rows), result)


def _fetch(adapter: Adapter, rows: Rows, flow: Flow, with_raw: bool) -> Any:
    """Columns that no step touched are taken from the frame itself, so they keep their exact type."""
    added = outputs.added_columns(rows, flow.spec.grades, with_raw)
    names = {outputs.output_name(column, added): column for column in rows.columns.values()}
    given = {
        name: column.name
        for name, column in names.items()
        if rows.are_records and column.as_given
    }
    computed = {
        name: outputs.storable(column, "parquet") for name, column in names.items() if name not in given
    } | added
    selected = [f"{sql} AS {quote(name)}" for name, sql in computed.items()]
    selected += [f"{ROW} - 1 AS {ROW}"] if rows.are_records else []
    order = "" if rows.in_order else f" ORDER BY {ORDER}"
    query = flow.plan.query(f"SELECT {', '.join(selected)} FROM {rows.stage}{order}")
    return adapter.assemble(flow.engine.arrow(query), given, [*names, *added])
