import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rowgate


class Desk:
    """Runs steps, given as Python, on a few rows. In CSV text, `|` stands for a line break."""

    def __init__(self, job):
        self.job = job

    def write(self, name, rows, format="ndjson"):
        if isinstance(rows, str):
            return self.job.file(f"{name}.csv", rows.replace("|", "\n") + "\n").name
        if isinstance(rows, pa.Table) or format == "parquet":
            pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), f"{name}.parquet")
            return f"{name}.parquet"
        if format == "csv":
            with (self.job.folder / f"{name}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
            return f"{name}.csv"
        return self.job.file(f"{name}.ndjson", "".join(json.dumps(row) + "\n" for row in rows)).name

    def run(self, rows, *steps, format="ndjson", tables=(), now=None, **top):
        tables = {name: self.write(name, table) for name, table in dict(tables).items()}
        steps = [*steps, {"publish": "out.parquet"}]
        pipeline = {"source": self.write("in", rows, format), "tables": tables, "steps": steps, **top}
        self.result = rowgate.load(pipeline).run(now=now)
        return self.result

    def error(self, *arguments, **options):
        with pytest.raises(rowgate.RowgateError) as caught:
            self.run(*arguments, **options)
        assert not (self.job.folder / "out.parquet").exists()
        return str(caught.value)

    def flags(self, *arguments, **options):
        """Each row's flags, as one text."""
        self.run(*arguments, **options)
        return [" ".join(flags) for flags in self.job.flags()]

    def verdicts(self, rows, rule, **options):
        """One letter for each row: the rule is True, False or Unknown there."""
        letters = {"X": "T", "": "F", "UNDECIDED": "U"}
        return "".join(letters[flags] for flags in self.flags(rows, {"flag": {"X": rule}}, **options))

    def check(self, rows, check, *before, **options):
        return self.run(rows, *before, {"check": {"x": check}}, **options).checks[-1]

    def column(self, name):
        return self.job.column(name)


@pytest.fixture
def desk(job):
    return Desk(job)


@pytest.fixture(params=["csv", "ndjson", "parquet"])
def format(request):
    return request.param
