import json
import textwrap

import pytest

import rowgate


class Converted:
    """A converted file, and the pipeline that was written from it."""

    def __init__(self, folder, text, name, **options):
        self.folder, self.path = folder, folder / "pipeline.yaml"
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        conversion = rowgate.convert(folder / name, self.path, force=True, **options)
        self.text, self.notes = conversion.text, conversion.notes

    def listed(self, kind="left_out"):
        return {note.line: note.message for note in self.notes if note.kind == kind}

    def table(self, name, text):
        (self.folder / f"{name}.csv").write_text(text)

    def run(self, rows, **options):
        source = self.folder / "rows.ndjson"
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return rowgate.load(self.path).run(source=str(source), dry_run=True, **options)

    def rows(self, rows):
        return rowgate.load(self.path).validate(rows).rows

    def flags(self, rows):
        return [row["anomaly_flags"] for row in self.rows(rows)]


@pytest.fixture
def converted(tmp_path):
    return lambda text, name="rules.yaml", **options: Converted(tmp_path, text, name, **options)
