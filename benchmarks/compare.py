"""Times Rowgate beside its peers from PyPI, checks that all count the same faults, and draws the chart.

python benchmarks/compare.py [--seed 1] [--scale 1] [--runs 5] [--chart docs/images/speed.svg] [WORKLOAD ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from chart import chart
from timing import ROWGATE, Timing, timed
from workloads import WORKLOADS

CACHE = Path(tempfile.gettempdir(), "rowgate-benchmarks")
PEERS = {"dataframely": ["dataframely"], "pandera": ["pandera[polars]"], "soda": ["soda-core", "soda-duckdb"]}
CONSTANTS = {
    "status": workloads.STATUSES,
    "country": workloads.COUNTRIES,
    "currency": workloads.CURRENCIES,
    "email": workloads.EMAIL,
    "sku": workloads.SKU,
    "rules": workloads.GATE_RULES,
}


def python_with(peer: str) -> Path:
    """Each peer has an environment of its own, with whatever versions it prefers."""
    home = CACHE / peer
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *PEERS[peer]], check=True)
        (home / "ready").touch()
    return home / "bin/python"


def once(tool: str, name: str, data: Path) -> tuple[Timing, dict[str, int]]:
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        if tool != "Rowgate":
            script = Path(__file__).resolve().with_name("peers") / f"with_{tool}.py"
            timing = timed(
                [python_with(tool), script, name, data / WORKLOADS[name].file, json.dumps(CONSTANTS)], Path(folder)
            )
            return timing, json.loads(timing.printed.splitlines()[-1])
        Path(folder, "p.yaml").write_text(json.dumps(WORKLOADS[name].pipeline(data)))
        timing = timed([ROWGATE, "run", "p.yaml", "--json"], Path(folder))
    result = json.loads(timing.printed)
    return timing, result["flags"] | {check["name"]: check["observed"] for check in result["checks"]}


def race(name: str, data: Path, runs: int) -> dict[str, tuple[float, float]]:
    """Median seconds and megabytes. The tools take turns, after one round that is not counted."""
    writes = any("publish" in step for step in WORKLOADS[name].steps)
    tools = ["Rowgate", *(peer for peer in PEERS if not (peer == "soda" and writes))]
    first, *rounds = ({tool: once(tool, name, data) for tool in tools} for _ in range(runs + 1))
    for tool in tools:
        if first[tool][1] != first["Rowgate"][1]:
            sys.exit(f"{name}: {tool} counts {first[tool][1]}, and Rowgate {first['Rowgate'][1]}")
    return {
        tool: (
            statistics.median(one[tool][0].seconds for one in rounds),
            statistics.median(one[tool][0].megabytes for one in rounds),
        )
        for tool in tools
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    data, results = workloads.make_data(CACHE, arguments.seed, arguments.scale), {}
    tools = ["Rowgate", *PEERS]
    print(f"| Job | {' | '.join(tools)} |\n|{'---|' * (len(tools) + 1)}")
    for name in arguments.workloads:
        results[WORKLOADS[name].title] = figures = race(name, data, arguments.runs)
        cells = ["{:.2f} s, {:,.0f} MB".format(*figures[tool]) if tool in figures else "cannot" for tool in tools]
        print(f"| {WORKLOADS[name].title} | {' | '.join(cells)} |", flush=True)
    if arguments.chart:
        arguments.chart.write_text(chart(results))


if __name__ == "__main__":
    main()
