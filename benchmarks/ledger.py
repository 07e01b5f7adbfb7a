"""Measures what recording costs a run, and whether a ledger of 100,000 runs slows the commands down.

python benchmarks/ledger.py [PIPELINE SOURCE] times the given pipeline too, for a large run.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

import rowgate
from rowgate.history import Past
from rowgate.ledger.store import ledger_of

SMALL = "name: small\nsource: in.csv\nsteps:\n  - check: {size: count(*) > 5}\n  - publish: out.parquet\n"
RECORDED = "import rowgate, sys; rowgate.load(sys.argv[1]).run(source=sys.argv[2])"
UNRECORDED = """
import datetime, pathlib, sys
from rowgate import destinations, evaluation, sources
from rowgate.spec.document import read_file
from rowgate.spec.variables import expand
document, scratch = read_file(pathlib.Path(sys.argv[1])), pathlib.Path.cwd()
source = sources.locate(document.spec.source, sys.argv[2], scratch, scratch)
planned = destinations.plan_destinations(document.spec, document.spec.vars, document.folder, "bare", scratch, [source])
tables = {
    name: sources.locate(table, expand(table.location, document.spec.vars), document.folder, scratch)
    for name, table in document.spec.tables.items()
}
now = datetime.datetime.now(datetime.UTC)
arguments = evaluation.Arguments(source=source, tables=tables, vars=document.spec.vars, now=now)
[one.open() for one in planned]
evaluation.evaluate(document, arguments, scratch, destinations=planned)
[(one.prepare(), one.commit()) for one in planned]
"""


def compare(title: str, rounds: int, **commands: tuple[list[str], str]) -> None:
    """Runs each command with its state folder in turn, and prints the median wall and CPU time."""
    times = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, (command, home) in commands.items():
            start = time.perf_counter()
            process = subprocess.Popen(command, env=os.environ | {"ROWGATE_HOME": home}, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, command
            times[name].append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime))
    for name, samples in times.items():
        wall, cpu = (1000 * statistics.median(column) for column in zip(*samples[1:], strict=True))
        print(f"{title:<10} {name:<12} {wall:8.0f} ms wall {cpu:8.0f} ms CPU")


def recording(title: str, rounds: int, pipeline: str, source: str) -> None:
    programs = {"unrecorded": UNRECORDED, "recorded": RECORDED}
    compare(
        title,
        rounds,
        **{name: ([sys.executable, "-c", text, pipeline, source], "state") for name, text in programs.items()},
    )


def fill(home: str, runs: int) -> None:
    os.environ["ROWGATE_HOME"] = home
    pipeline = rowgate.load("small.yaml")
    run = pipeline.run()
    with ledger_of(pipeline.document) as ledger, ledger.transaction():
        for number in range(runs - 1):
            copy = replace(run, run=f"copy-{number}")
            ledger.save(copy, "run", run.started_by)
            ledger.remember(copy, Past(run.now, {}))
    print(f"{runs:,} runs take {ledger.home.database.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    large = [str(Path(argument).absolute()) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("small.yaml").write_text(SMALL)
        Path("in.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(1000)))
        recording("small run", 21, "small.yaml", "in.csv")
        if large:
            recording("large run", 5, *large)
        fill("ten", 10)
        fill("many", 100_000)
        for name in ("run", "runs", "show"):
            command = [str(Path(sys.executable).with_name("rowgate")), name, "small.yaml"]
            compare(name, 11, ten=(command, "ten"), many=(command, "many"))
