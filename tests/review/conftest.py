import json

import pytest

from rowgate.ledger.store import ledger_of

STEPS = """
    source: in.csv
    steps:
      - flag: {NEGATIVE: qty < 0}
      - quarantine: bad.parquet
      - publish: out.parquet
"""


class Desk:
    """A job's review queue, with rows known by one of their cells."""

    def __init__(self, job):
        self.job = job

    def start(self, data="id,qty\n1,5\n2,-1\n3,-2\n4,-3\n", pipeline=STEPS, name="in.csv", **arguments):
        self.job.file(name, data)
        self.job.pipeline(pipeline)
        return self.job.run(**arguments)

    @property
    def review(self):
        return self.job.load().review

    def id(self, value, column="id"):
        return next(row.row_id for row in self.review.list(state=None) if row.values[column] == value)

    def open(self, column="id"):
        return [row.values[column] for row in self.review.list()]

    def fix(self, value, **cells):
        return self.review.fix(self.id(value), cells, "typed wrongly")

    def release(self, value):
        return self.review.release(self.id(value), "it is right")

    def dismiss(self, value):
        return self.review.dismiss(self.id(value), "not a real record")

    def merge(self, status="published"):
        merged = self.review.merge()
        assert merged.status == status, merged.checks
        return merged

    def out(self, *columns, name="out.parquet"):
        return [tuple(row[column] for column in columns) for row in self.job.rows(name)]

    def log(self):
        """The entries that review makes, as action, who, why and details."""

        with ledger_of(self.job.load().document) as ledger:
            found = ledger.entries("action IN ('correction', 'release', 'dismissal', 'undo', 'lapse')")
            return [(entry.action, entry.actor, entry.reason, json.loads(entry.details)) for entry in found]


@pytest.fixture
def desk(job):
    return Desk(job)
