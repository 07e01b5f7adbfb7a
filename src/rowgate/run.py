"""The story of one run: gather its arguments, judge, and then publish or hold."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from rowgate import alerts, connectors, destinations, evaluation, sources
from rowgate.destinations.base import Destination
from rowgate.errors import NOWHERE, PipelineError, RowgateError
from rowgate.evaluation import Arguments, Evaluation, Watcher
from rowgate.gates.attempt import Attempt
from rowgate.gates.fingerprints import Witness, fingerprint, inputs_of
from rowgate.gates.holding import confirm_held, hold
from rowgate.gates.signals import terminable
from rowgate.history import RUNS_REMEMBERED, History
from rowgate.ledger.records import Run, digest
from rowgate.ledger.store import Ledger, ledger_of, series_of
from rowgate.quarantine import filling
from rowgate.results import EngineName, Result, to_json
from rowgate.secrets import in_expressions, redact
from rowgate.sources.contract import Input
from rowgate.spec.document import Document
from rowgate.spec.values import Scalar
from rowgate.spec.variables import expand, settle_clock, settle_vars


def run(
    document: Document,
    *,
    source: str | None = None,
    vars: Mapping[str, object] = {},
    now: datetime | str | None = None,
    dry_run: bool = False,
    watch: Watcher | None = None,
    actor: str | None = None,
    engine: EngineName = "duckdb",
) -> Result:
    """Runs the pipeline. A failure is recorded and alerted, and then raised. `actor` is a signed-in user."""
    evaluate_on(engine)
    if dry_run:
        return rehearse(document, source, settle_vars(document.spec.vars, vars), now, watch, engine)
    with alerts.unrecorded(document, document.spec.vars):
        ledger = ledger_of(document)
    with ledger, Attempt.first(ledger, document, actor).underway() as attempt:
        attempt.use_vars(settle_vars(document.spec.vars, vars))
        attempt.run.given_source = source and redact(source)
        arguments = replace(gather(document, source, attempt.vars, now, attempt.scratch), engine=engine)
        planned = plan(document, arguments, attempt.run.run, attempt.scratch, source)
        arguments = replace(arguments, history=recall(ledger, document, attempt.run.pipeline, planned))
        origin = ledger.home.portable(redact(whereabouts(document, source, attempt.vars)))
        # What came through a pipe to be appended is never the same rows again, so nothing stands in for it.
        if origin != "-" or not any(destination.appends for destination in planned):
            attempt.run.slot = slot_of(attempt, origin)
        if origin != "-" and any(destination.appends for destination in planned):
            from rowgate import appending

            arguments = appending.narrow(attempt, arguments, planned)
            if not arguments.source.files:
                return appending.nothing_new(ledger, attempt.run.pipeline, arguments)
        carry_out(attempt, arguments, planned, origin=origin, watch=watch)
    return attempt.run


def carry_out(
    attempt: Attempt,
    arguments: Arguments,
    planned: list[Destination],
    *,
    origin: str = "-",
    watch: Watcher | None = None,
    evaluate: Callable[..., Evaluation] | None = None,
) -> Run:
    """Stage, decide, commit. First runs and approvals both come through here."""
    run, resumed = attempt.run, attempt.run.held is not None
    run.now, run.source, run.engine = arguments.now, arguments.source.label, arguments.engine
    attempt.open(planned)
    appends = run.batch is not None or any(destination.appends for destination in planned)
    if not arguments.review:
        arguments = replace(arguments, review=filling.for_run(attempt.ledger, run, attempt.scratch, appends=appends))
    if appends:
        from rowgate import appending

        run.replaces = filling.with_their_merges(attempt.ledger, run.replaces)
        arguments = appending.keep_types(attempt, arguments, planned)
    with Witness(arguments) as witness:
        verdict = (evaluate or evaluate_on(arguments.engine))(
            attempt.document, arguments, attempt.scratch, destinations=planned, watch=watch
        )
    run.corrected_by = verdict.intake.editors if verdict.intake else []
    if resumed:
        confirm_held(run, witness.records(origin))
    else:
        run.inputs = witness.records(origin)
    if appends:
        appending.remember(attempt, arguments, verdict, resumed=resumed)

    if verdict.result.status == "published":
        prints = {destination.target.step: fingerprint(destination.prepare()) for destination in planned}
        for output in verdict.result.outputs:
            output.fingerprint = prints.get(output.step)
    else:
        attempt.discard()
        if not resumed:
            run.held = hold(attempt.ledger.home, run, arguments, attempt.scratch)
    return attempt.decide(verdict)


def rehearse(
    document: Document,
    source: str | None,
    variables: Mapping[str, Scalar],
    now: datetime | str | None,
    watch: Watcher | None,
    engine: EngineName = "duckdb",
) -> Result:
    """A dry run: the same verdict, with nothing published, sent or recorded."""
    with terminable(), tempfile.TemporaryDirectory(prefix="rowgate-") as folder:
        scratch, name = Path(folder), redact(expand(document.spec.name, variables))
        arguments = gather(document, source, variables, now, scratch)
        with ledger_of(document, create=False) as ledger:
            planned = plan(document, arguments, "dry-run", scratch, source)
            history = recall(ledger, document, name, planned)
            appends = any(destination.appends for destination in planned)
            arguments = replace(
                arguments, review=filling.for_a_look(ledger, series_of(document), name, scratch, appends)
            )
            if appends:
                from rowgate import appending

                is_piped = whereabouts(document, source, variables) == "-"
                arguments = appending.rehearse(ledger, document, name, arguments, planned, scratch, is_piped=is_piped)
                if not arguments.source.files:
                    return replace(appending.nothing_new(ledger, name, arguments), dry_run=True)
        verdict = evaluate_on(engine)(document, replace(arguments, history=history), scratch, watch=watch)
    return replace(verdict.result, pipeline=name, dry_run=True)


def evaluate_on(engine: EngineName) -> Callable[..., Evaluation]:
    if engine == "spark":
        from rowgate import spark

        return spark.evaluate
    if engine != "duckdb":
        raise RowgateError(f"There is no engine `{engine}`.", "Choose duckdb or spark.")
    return evaluation.evaluate


def gather(
    document: Document, source: str | None, variables: Mapping[str, Scalar], now: datetime | str | None, scratch: Path
) -> Arguments:
    """Finds the source and the tables. `source` starts from the current folder, the pipeline's from its own."""
    spec = document.spec
    try:
        if source is not None:
            # What is wrong with it is not the fault of a line in the pipeline.
            found = sources.locate(replace(spec.source, at=NOWHERE), source, Path.cwd(), scratch)
            found = replace(found, options=replace(found.options, at=spec.source.at))
        elif spec.source.location:
            found = sources.locate(spec.source, expand(spec.source.location, variables), document.folder, scratch)
        else:
            raise RowgateError("The pipeline has no source.", "Add `source`, or give --source.")
        tables = gather_tables(document, variables, scratch)
    except RowgateError:
        if document.mistakes:
            raise PipelineError(document.mistakes) from None
        raise
    return Arguments(source=found, tables=tables, vars=dict(variables), now=settle_clock(now, spec.timezone.text))


def gather_tables(document: Document, variables: Mapping[str, Scalar], scratch: Path) -> dict[str, Input]:
    return {
        name: sources.locate(table, expand(table.location, variables), document.folder, scratch)
        for name, table in document.spec.tables.items()
        if table.location
    }


def plan(
    document: Document, arguments: Arguments, run: str, scratch: Path, source: str | None = None
) -> list[Destination]:
    """The destinations, none of which is also an input."""
    spec, variables, inputs = document.spec, arguments.vars, list(inputs_of(arguments).values())
    planned = destinations.plan_destinations(spec, variables, document.folder, run, scratch, inputs)
    read = [(table, expand(table.location, variables)) for table in spec.tables.values() if table.location]
    read.append((spec.source, whereabouts(document, source, variables)))
    connectors.refuse_overlap(read, [destination.target for destination in planned], document.folder)
    return planned


def recall(
    ledger: Ledger, document: Document, pipeline: str, planned: list[Destination], before: datetime | None = None
) -> History:
    if not evaluation.uses_history(document):
        return History()
    learns = any("usual" in expression.text.lower() for expression in document.expressions)
    runs = ledger.past(pipeline, RUNS_REMEMBERED if learns else 1, before=before)
    if runs or not any(destination.holds_data() for destination in planned):
        return History(runs)
    # Another run may have published between the two looks.
    runs = ledger.past(pipeline, 1, before=before)
    return History(runs, lost=not runs)


def slot_of(attempt: Attempt, origin: str) -> str:
    """The same for runs of one name, source and vars. A new password alone does not make it another run."""
    run, document = attempt.run, attempt.document
    variables = run.vars | {name: value for name, value in attempt.vars.items() if in_expressions(document, name)}
    return digest(to_json([run.pipeline, origin, document.spec.source.table, sorted(variables.items())]).encode())[:32]


def whereabouts(document: Document, source: str | None, variables: Mapping[str, Scalar]) -> str:
    """The source's location, spelled the same from whichever folder the command was given."""
    written = document.spec.source.location
    location = source if source is not None or not written else expand(written, variables)
    if not location or location == "-" or "://" in location or location.lower().startswith(("md:", "motherduck:")):
        return location or "-"
    path = (document.folder if source is None else Path.cwd()) / Path(location).expanduser()
    return "-" if path.is_fifo() or path.is_char_device() else str(path)
