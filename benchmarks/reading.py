"""Times damaged input against clean, and a workbook against its loader: python benchmarks/reading.py [SCALE]"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import duckdb
from compare import CACHE
from timing import ROWGATE, timed
from workloads import WORKLOADS, make_data

from rowgate.destinations.workbook import write_workbook

ROUNDS = 3


def seconds(command: list[str | Path], folder: Path) -> float:
    return statistics.median(timed(command, folder).seconds for _ in range(ROUNDS))


def run(pipeline: dict[str, object], folder: Path) -> float:
    (folder / "pipeline.yaml").write_text(json.dumps(pipeline))
    return seconds([ROWGATE, "run", "pipeline.yaml"], folder)


def damaged(source: Path, folder: Path) -> Path:
    """A copy with every hundredth record cut in half."""
    with source.open("rb") as lines, (folder / source.name).open("wb") as copy:
        copy.writelines(line[: len(line) // 2] + b"\n" if n % 100 == 50 else line for n, line in enumerate(lines))
    return folder / source.name


def report(title: str, ours: float, other: float) -> None:
    print(f"{title}: {ours:.2f} s against {other:.2f} s, {ours / other:.2f}x", flush=True)


def main(scale: float) -> None:
    data = make_data(CACHE, scale=scale)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        for workload in (WORKLOADS["edge"], WORKLOADS["quarantine"]):
            clean = workload.pipeline(data)
            broken = clean | {"source": str(damaged(data / workload.file, folder))}
            report(f"{workload.file}, 1% broken against clean", run(broken, folder), run(clean, folder))
        duckdb.execute(f"COPY (FROM '{data}/orders.parquet' LIMIT 100000) TO '{folder}/sheet.parquet'")
        write_workbook(folder / "sheet.parquet", folder / "orders.xlsx")
        pipeline = WORKLOADS["flag"].pipeline(data) | {"source": "orders.xlsx"}
        alone = "import fastexcel; fastexcel.read_excel('orders.xlsx').load_sheet(0).to_arrow()"
        report("orders.xlsx against fastexcel", run(pipeline, folder), seconds([sys.executable, "-c", alone], folder))


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1)
