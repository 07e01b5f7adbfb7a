"""The ledger's side of appending. Both halves are written in the transaction that decides the run."""

from __future__ import annotations

import json
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rowgate.destinations.base import Destination
from rowgate.errors import RowgateError
from rowgate.kept import Kept, shapes
from rowgate.kept.keeper import loose_columns
from rowgate.ledger.records import Run, Taken, TargetRecord
from rowgate.ledger.store import Ledger
from rowgate.results import to_json
from rowgate.spec.pipeline import PipelineSpec
from rowgate.spec.steps import SqlStep


class Overtaken(RowgateError):
    """Another run was decided first, and this one was judged without knowing of it."""


class Take(Struct, frozen=True):
    """One run's share of one file."""

    number: int
    run: str
    file: Taken


class Memory:
    """Of one pipeline and its destinations. Pointed at wholly new ones, a pipeline starts from the beginning."""

    def __init__(self, ledger: Ledger, pipeline: str, targets: Sequence[TargetRecord], *, dry: bool = False) -> None:
        self.ledger, self._pipeline, self._targets, self._dry = ledger, pipeline, targets, dry
        appended = [target.key for target in targets if target.appends]
        self._keys = json.dumps(appended or ["-"])

    def takes(self, column: str, value: object) -> list[Take]:
        """By `file`, `run` or `inode`. Newest first."""
        shared = "SELECT 1 FROM json_each(targets) WHERE value IN (SELECT value FROM json_each(?))"
        query = f"SELECT number, run, record FROM taken WHERE pipeline = ? AND {column} = ? AND EXISTS ({shared})"
        rows = self.ledger.rows(f"{query} ORDER BY number DESC", self._pipeline, value, self._keys)
        return [Take(number, run, msgspec.json.decode(record, type=Taken)) for number, run, record in rows]

    def latest(self, key: str) -> Take | None:
        return next(iter(self.takes("file", key)), None)

    def has_published(self, key: str) -> bool:
        """A stream takes a file even if its batch pauses."""
        runs = (self.ledger.find(take.run) for take in self.takes("file", key))
        return any(not run or run.status not in ("paused", "rejected") for run in runs)

    def hashes(self, take: Take) -> bytes | None:
        found: bytes | None = self.ledger.value("SELECT hashes FROM taken WHERE number = ?", take.number)
        return found

    def amend(self, take: Take, file: Taken) -> None:
        """The same records under another name or time."""
        update = "UPDATE taken SET file = ?, inode = ?, record = ? WHERE number = ?"
        if not self._dry:
            self.ledger.rows(update, file.key, file.inode, to_json(file), take.number)

    def take(self, run: Run, hashes: bytes | None) -> None:
        for file in run.taken:
            latest = self.latest(file.key)
            if latest and latest.number != file.after:
                cause = f"Run {latest.run} has taken records of {file.key} meanwhile, and they must not go out twice."
                raise Overtaken(cause, "Reject this run if it is paused, and run again.")
        for replaced in run.replaces if run.taken else ():
            self.ledger.rows("DELETE FROM taken WHERE pipeline = ? AND run = ?", self._pipeline, replaced)
        for file in run.taken:
            self.ledger.rows("UPDATE taken SET hashes = NULL WHERE number = ?", file.after)
            self.ledger.rows(
                "INSERT INTO taken (pipeline, file, inode, run, targets, record, hashes) VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(self._pipeline, file.key, file.inode, run.run, self._keys, to_json(file), hashes),
            )

    def recall(self, spec: PipelineSpec, planned: Sequence[Destination], definition: str, *, is_batch: bool) -> Kept:
        """A folder that the ledger does not know, filled by another machine say, is asked for its types."""
        source, outputs = Kept(), {}
        for destination, target in zip(planned, self._targets, strict=True):
            known, its_definition = self._stored(target.key, self._pipeline)
            shared, _ = self._stored(target.key, "")
            if known and its_definition != definition and destination.appends and not destination.holds_data():
                # An emptied destination and a changed pipeline are how a person starts over with other types.
                if not self._dry:
                    self.ledger.rows("DELETE FROM kept WHERE target = ?", target.key)
                known = shared = None
            if destination.appends and (shared or destination.is_folder or not destination.holds_data()):
                found = {} if shared else {name: shapes.shape_of(t) for name, t in destination.kept_types().items()}
                outputs[target.step] = shared.source if shared else found
            known = known or Kept(source=_carried_through(spec, outputs.get(target.step, {})))
            source = Kept(source=shapes.merged_fields(source.source, known.source), habits=known.habits | source.habits)
        may_wait = all(destination.is_folder or not destination.appends for destination in planned)
        return replace(source, outputs=outputs, is_batch=is_batch, may_wait=may_wait)

    def keep(self, learned: Kept, definition: str) -> None:
        for target in self._targets:
            self._store(target.key, self._pipeline, replace(learned, outputs={}), definition)
            if target.step in learned.outputs:
                ours, theirs = learned.outputs[target.step], (self._stored(target.key, "")[0] or Kept()).source
                both = shapes.merged_fields(theirs, ours)
                if {leaf for leaf in shapes.leaves(ours) if leaf[1]} - set(shapes.leaves(both)):
                    raise Overtaken(f"Another run has just given a column of {target.location} its type.", "Try again.")
                self._store(target.key, "", Kept(source=both), definition)

    def _stored(self, target: str, pipeline: str) -> tuple[Kept | None, str]:
        """A destination's own columns are filed under no pipeline, since several may write there."""
        rows = self.ledger.rows(
            "SELECT types, definition FROM kept WHERE target = ? AND pipeline = ?", target, pipeline
        )
        return (msgspec.json.decode(rows[0][0], type=Kept), rows[0][1]) if rows else (None, "")

    def _store(self, target: str, pipeline: str, kept: Kept, definition: str) -> None:
        if self._stored(target, pipeline) != (kept, definition):
            self.ledger.rows("REPLACE INTO kept VALUES (?, ?, ?, ?)", target, pipeline, to_json(kept), definition)


def _carried_through(spec: PipelineSpec, columns: dict[str, shapes.Shape]) -> dict[str, shapes.Shape]:
    """Those of a destination's columns that are sure to be the source's own."""
    if not columns or any(isinstance(step, SqlStep) for step in spec.steps):
        return {}
    made = {*loose_columns(spec, set()), "anomaly_flags", "is_anomaly", "raw_record", spec.grades.column.lower()}
    return {name: shape for name, shape in columns.items() if name.lower() not in made}
