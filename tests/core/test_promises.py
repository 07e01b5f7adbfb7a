"""Random rows through one pipeline, against a model of it in plain Python."""

import shutil
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

AMOUNTS = st.decimals(-99, 10**9, places=2).map(str)
CELLS = st.one_of(AMOUNTS, AMOUNTS, st.sampled_from(["", "tbd", "1,2"]))
RECORDS = st.lists(st.tuples(CELLS, st.sampled_from(["007", "7", "x y", "1e3"])), min_size=1, max_size=8)
BROKEN = {"": "UNDECIDED", "tbd": "AMOUNT_TYPE", "1,2": "MALFORMED_RECORD"}


def start(job, records, steps):
    shutil.rmtree(job.folder / ".rowgate", ignore_errors=True)
    lines = [f"{number},{amount},{code}" for number, (amount, code) in enumerate([("0", "a"), *records])]
    job.file("in.csv", "\n".join(["id,amount,code", *lines, ""]))
    job.pipeline(f"source: in.csv\ncolumns: {{amount: decimal}}\nsteps: {steps}")
    return lines


@given(RECORDS)
def test_no_row_is_lost_no_value_changes_and_unknown_is_no_pass(job, records):
    steps = "[flag: {NEG: amount < 0}, filter: id <> 2, quarantine: q.parquet, publish: out.parquet]"
    lines = start(job, records, steps)
    result = job.run()
    clean, held = [(0, 0, "a")], []
    for number, (amount, code) in enumerate(records, 1):
        if number == 2 and amount != "1,2":
            continue
        if amount in BROKEN or Decimal(amount) < 0:
            held.append(([BROKEN.get(amount, "NEG")], lines[number] if amount in ("tbd", "1,2") else None))
        else:
            clean.append((number, Decimal(amount), code))
    assert [(row["id"], row["amount"], row["code"]) for row in job.rows()] == clean
    assert [(row["anomaly_flags"], row["raw_record"]) for row in job.rows("q.parquet")] == held
    removed = sum(step.rows_in - step.rows_out for step in result.steps if step.kind == "filter")
    assert len(lines) == result.rows.read == result.outputs[-1].rows + result.rows.quarantined + removed


@settings(max_examples=15)
@given(RECORDS, st.integers(0, 10**9))
def test_nothing_passes_a_closed_gate_and_the_verdict_leaves_evidence(job, records, floor):
    start(job, records, f"[publish: out.csv, check: {{total: {{expect: sum(amount) >= {floor}, why: Agreed}}}}]")
    out = job.file("out.csv", "the last good data")
    result = job.run()
    total = sum(Decimal(amount) for amount, _ in records if amount not in BROKEN)
    passes = total >= floor and not any(amount in ("tbd", "1,2") for amount, _ in records)
    assert (result.status == "published") == passes == (out.read_text() != "the last good data")
    recorded = job.load().show(result.run)
    [check] = recorded.checks
    assert (Decimal(check.observed), check.expected, check.why) == (total, floor, "Agreed")
    assert recorded.started_by and recorded.now
