"""Times `init` beside a run on the same file, and suites of 100 tests, as whole processes.

    python benchmarks/authoring.py [DATA PIPELINE]

PIPELINE is the run that `init DATA` is held against.
"""

import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWGATE = Path(sys.executable).with_name("rowgate")
EXAMPLES = Path(__file__).parents[1] / "examples"
REPEATS = 3


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(label, *arguments):
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), cpu_of_children()
        subprocess.run([ROWGATE, *arguments], check=True, capture_output=True)
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_of_children() - cpu)
    print(f"{statistics.median(walls):6.2f} s wall {statistics.median(cpus):6.2f} s CPU  {label}")


def sales_case(dice):
    """One to three rows. Gaps, empty lists and whole or broken amounts give the cases different shapes."""
    rows = [
        {
            "type": dice.choice(["sale", "return"]),
            "total_amount": dice.choice([5, 6.98, -20, 500.01, 900, None]),
            "employee_id": dice.choice(["E1", "E2", "", None]),
            "items": [{"category": "grocery", "qty": dice.randint(1, 12)}] * dice.randint(0, 2),
        }
        for _ in range(dice.randint(1, 3))
    ]
    return f"rows: {json.dumps(rows)}, expect: {{checks: {{has_rows: passed}}}}"


def ledger_case(dice):
    rows = f"[{{<<: *line, debit: {dice.randint(6, 900)}}}]"
    return f"rows: {rows}, tables: *january, expect: {{status: paused, flags: [[]]}}"


def suite(example, case, folder):
    """The example's own cases, and made-up ones until there are 100."""
    shutil.copytree(EXAMPLES / example, folder / example, ignore=shutil.ignore_patterns("data", "out", ".rowgate"))
    file, dice = folder / example / f"{example}.yaml", random.Random(1)
    text = file.read_text()
    own = text.partition("\ntests:")[2].count("\n  - name:")
    file.write_text(text + "".join(f"  - {{name: case {n}, {case(dice)}}}\n" for n in range(own, 100)))
    return file


def main(data=None, pipeline=None):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ROWGATE_HOME"] = f"{folder}/state"
        if data:
            measure(f"init {Path(data).name}", "init", data)
            measure(f"run {Path(pipeline).name}", "run", pipeline)
        for example, case in (("pos", sales_case), ("ledger", ledger_case)):
            measure(f"100 tests of examples/{example}", "test", suite(example, case, Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
