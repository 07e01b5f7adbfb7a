"""Runs a pipeline on a standalone cluster of two workers, kills one midway, and compares with a local run.

    python benchmarks/spark_cluster.py [ROWS]

Everything listens on 127.0.0.1, and is stopped at the end.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb
import pyspark
from pyspark.sql import SparkSession

import rowgate

PIPELINE = """
name: cluster
source: orders.parquet
columns:
  id: {unique: true}
totals:
  amount: sum(amount)
steps:
  - derive:
      running: sum(amount) over (partition by customer order by id, source_row())
  - flag:
      LARGE: amount > 990
  - on_fail: continue
    check:
      customers: count(distinct customer) > 10
      modest: {expect: sum(amount) < 60000, by: [customer]}
  - publish: out.parquet
"""


def daemon(stack: ExitStack, folder: Path, name: str, kind: str, *words: str) -> subprocess.Popen[bytes]:
    """In a process group of its own, so that its executors can be killed with it."""
    command = [Path(pyspark.__file__).parent / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
    log = stack.enter_context((folder / f"{name}.log").open("w"))
    options = ["--host", "127.0.0.1", "--webui-port", "0"]
    process = subprocess.Popen([*command, *options, *words], stdout=log, stderr=log, start_new_session=True)
    stack.callback(kill, process)
    return process


def kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition, seconds: int = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


def main(rows: int, folder: Path, stack: ExitStack) -> None:
    duckdb.sql(f"""COPY (SELECT n - (n % 1000 = 1)::INT AS id, hash(n) % {rows // 100} AS customer,
        (hash(n + 1) % 100000 * 0.01)::DECIMAL(9, 2) AS amount
        FROM range({rows}) AS t(n)) TO '{folder}/orders.parquet'""")
    (folder / "p.yaml").write_text(PIPELINE)
    pipeline = rowgate.load(folder / "p.yaml")
    local = pipeline.run()
    (folder / "out.parquet").rename(folder / "local.parquet")

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    master = f"spark://127.0.0.1:{port}"
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_DIRS=str(folder))
    os.environ["SPARK_HOME"] = str(Path(pyspark.__file__).parent)
    os.environ["SPARK_DAEMON_JAVA_OPTS"] = "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false"
    daemon(stack, folder, "master", "master.Master", "--port", str(port))
    wait_until(lambda: "ALIVE" in (folder / "master.log").read_text())
    workers = [
        daemon(stack, folder, name, "worker.Worker", "-c", "1", "-m", "1g", "-d", str(folder / name), master)
        for name in ("first", "second")
    ]
    settings = {
        "spark.master": master,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.rowgate.partitions": "6",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    stack.callback(session.stop)
    wait_until(lambda: (folder / "master.log").read_text().count("Launching executor") >= 2)

    def executors_log(name: str) -> str:
        return "".join(path.read_text() for path in (folder / name).rglob("stderr"))

    def kill_once_it_holds_shuffled_rows() -> None:
        wait_until(lambda: executors_log("second").count("Finished task") >= 4)
        kill(workers[1])

    wait_until(lambda: all("Successfully registered" in executors_log(name) for name in ("first", "second")))
    threading.Thread(target=kill_once_it_holds_shuffled_rows, daemon=True).start()
    start = time.monotonic()
    result = pipeline.run(engine="spark")
    print(f"{rows:,} rows in {time.monotonic() - start:.0f} s: {result.status}, {result.flags}")
    print({name: executors_log(name).count("Finished task") for name in ("first", "second")}, "tasks finished")

    assert workers[1].poll() == -signal.SIGKILL, "the run ended before the worker was killed"
    assert (result.rows, result.flags, result.checks, result.totals) == (
        local.rows,
        local.flags,
        local.checks,
        local.totals,
    )
    ours, theirs = (
        duckdb.read_parquet(str(folder / name)).to_arrow_table() for name in ("out.parquet", "local.parquet")
    )
    assert all(a.equals(b) for a, b in zip(ours.columns, theirs.columns, strict=True))
    print("The second worker was killed midway. The result, the rows and their order equal the local run's.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="rowgate-cluster-") as name, ExitStack() as cleanup:
        main(int(sys.argv[1]) if sys.argv[1:] else 600_000, Path(name), cleanup)
