"""Looking at recorded runs, and at the rows that they failed on."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from rowgate import alerts
from rowgate.errors import Mistake, PipelineError, RowgateError
from rowgate.gates import delivery
from rowgate.gates.attempt import Attempt
from rowgate.gates.pinned import Pinned
from rowgate.gates.signals import terminable
from rowgate.ledger.home import Home
from rowgate.ledger.records import Run, account, new_run_id, read_run
from rowgate.ledger.store import Ledger, ledger_of, series_of
from rowgate.results import Status, to_json
from rowgate.spec.document import Document, read_file, read_text


def open_pipeline(path: Path) -> Document:
    """Its runs stay within reach even when the file has since been broken or removed."""
    try:
        return read_file(path)
    except PipelineError:
        home, folder = Home.beside(path.absolute().parent), path.absolute().parent
        with Ledger(home, create=False) as ledger:
            query = "SELECT record FROM runs WHERE json_extract(record, '$.file', '$.folder') = ? ORDER BY number DESC"
            record = ledger.value(f"{query} LIMIT 1", to_json([path.name, home.portable(str(folder.resolve()))]))
            if not record:
                raise
            return read_text(ledger.definition(read_run(record).definition), str(path), folder)


@contextmanager
def settled(document: Document) -> Iterator[Ledger]:
    """The ledger, once whatever a crash left undone has been finished. A folder with no state is left without."""
    with ledger_of(document, create=False) as ledger:
        if ledger.writable and (any(ledger.home.work.glob("*")) or any(delivery.undelivered(ledger))):
            with ledger.home.locked():
                delivery.recover(ledger, document)
        yield ledger


def runs(document: Document, *, status: Status | None = None, limit: int = 20) -> list[Run]:
    """Newest first."""
    if status not in (None, *get_args(Status)):
        raise RowgateError(f"No run has the status `{status}`.", f"Choose from {', '.join(get_args(Status))}.")
    with settled(document) as ledger:
        return ledger.runs(series_of(document), status=status, limit=limit)


def show(document: Document, run_id: str | None = None, *, failures: str | Path | None = None) -> Run:
    """A run, by default the latest. `failures` is a file for every row or group that a rule or check failed on."""
    with settled(document) as ledger:
        run = ledger.run_of(document, run_id)
        if failures is not None:
            write_failures(ledger, document, run, Path(failures).absolute(), exported_by=account())
            run.notes.append(f"The failing rows are in {failures}.")
        unsent = [alert.recipient for alert in alerts.waiting(ledger, run.series) if alert.run == run.run]
        run.notes += [f"The alert to {name} has not been sent yet. `rowgate alerts` tries again." for name in unsent]
        return run


def record_false_start(path: Path, error: PipelineError) -> None:
    """A pipeline that no longer loads is a failed run too, if it has run before or has someone to tell."""
    with suppress(RowgateError):
        document = open_pipeline(path)
        if document.spec.notify or runs(document, limit=1):
            with ledger_of(document) as ledger, Attempt.first(ledger, document).underway():
                raise error


def retry_alerts(document: Document) -> tuple[list[alerts.Alert], list[str]]:
    """Tries the waiting alerts now. Returns those that still wait, and why."""
    with settled(document) as ledger:
        notes = alerts.send_due(ledger, document, everything=True)
        return alerts.waiting(ledger, series_of(document)), notes


def refuse_overwriting(home: Home, today: Document, runs: list[Run], path: Path) -> None:
    """A report must not take the place of the pipeline, its data or its state."""
    used = [one.location for run in runs for one in run.inputs] + [one.location for run in runs for one in run.targets]
    for place in [str(home.path), *map(home.actual, used), *filter(None, [Path(today.file).name])]:
        if path.resolve().is_relative_to((today.folder / place).resolve()) or (
            place[:1] == "/" and path.resolve().match(place)
        ):
            raise RowgateError(f"{path} is part of the pipeline, its data or its state.", "Choose another file.")


def write_failures(ledger: Ledger, today: Document, run: Run, path: Path, *, exported_by: str | None = None) -> None:
    """The ledger holds no rows, so the run is judged again: on its held data, or on inputs that have not changed.

    A file that someone takes away is logged under `exported_by`.
    """
    from rowgate import appending, evaluation
    from rowgate.destinations.base import Target
    from rowgate.destinations.files import File
    from rowgate.gates.fingerprints import Witness
    from rowgate.gates.holding import confirm_held, held_arguments, same_bytes
    from rowgate.quarantine import filling
    from rowgate.run import gather, recall
    from rowgate.spec.places import DestinationSpec
    from rowgate.spec.values import Template

    refuse_overwriting(ledger.home, today, [run], path)
    pinned = Pinned(ledger.home, run, ledger.definition(run.definition), today)
    document, variables = pinned.document, pinned.vars_for_rules()
    with terminable(), tempfile.TemporaryDirectory(prefix="rowgate-") as folder:
        scratch, again = Path(folder), "Run the pipeline again, and ask for that run's failures."
        changed = RowgateError(f"The input has changed since run {run.run}, whose rows were not kept.", again)
        if run.status == "paused":
            arguments = held_arguments(ledger.home, run, variables)
        elif run.inputs and run.inputs[0].location != "-":
            arguments = gather(document, pinned.location(run.inputs[0].location), variables, run.now, scratch)
            history = recall(ledger, document, run.pipeline, [], before=run.started_at)
            review = None
            if run.review and (run.review.corrected or run.review.released or run.review.dismissed):
                review = filling.for_a_look(ledger, run.series, run.pipeline, scratch, bool(run.review_scope))
            if run.taken:
                planned = [pinned.destination(target) for target in run.targets]
                arguments = appending.as_taken(ledger, document, run, arguments, planned, scratch)
            arguments = replace(arguments, history=history, opened=run.opened, review=review)
        else:
            raise RowgateError(f"The rows of run {run.run} were not kept, and cannot be read again.", again)
        spec = DestinationSpec(to=Template(str(path)))
        try:
            file = File(Target("failures", spec, str(path), new_run_id(), scratch))
        except Mistake as mistake:
            raise RowgateError(mistake.cause, "End it with .csv, .xlsx, .parquet or .ndjson.") from None
        try:
            file.open()
            if not arguments.source.files:
                raise changed
            with Witness(arguments) as witness:
                verdict = evaluation.evaluate(document, arguments, scratch, failures=file).result
            if run.status == "paused":
                confirm_held(run, witness.records(""))
            elif not same_bytes(witness.records(""), run.inputs):
                raise changed
            elif run.review and verdict.rows.flagged != run.rows.flagged:
                cause = f"The decisions that run {run.run} took up have changed since, and its rows were not kept."
                raise RowgateError(cause, "`rowgate review list --state all` shows the quarantined ones.")
            file.prepare()
            if ledger.writable and exported_by:
                ledger.log(run.series, "export", exported_by, run=run.run, details={"failures": str(path)})
            file.commit()
        finally:
            file.discard()
