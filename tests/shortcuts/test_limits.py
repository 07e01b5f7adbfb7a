import duckdb
import pytest

from rowgate.engine import limits
from rowgate.engine.connection import Engine, QueryError
from rowgate.engine.limits import Limits
from rowgate.engine.plan import Write

UNSPILLABLE = "SELECT len(list(range)) FROM range(8000000)"


def test_a_query_that_cannot_spill_gets_more_memory_up_to_the_ceiling():
    with Engine(limits=Limits(memory=20_000_000, threads=1, ceiling=2_000_000_000)) as engine:
        assert engine.run(UNSPILLABLE) == [(8_000_000,)]
    with Engine(limits=Limits(memory=20_000_000, threads=1)) as engine, pytest.raises(QueryError) as caught:
        engine.run(UNSPILLABLE)
    assert caught.value.kind is duckdb.OutOfMemoryException


def test_a_cap_leaves_room_for_python_and_is_never_raised(monkeypatch):
    monkeypatch.setenv("ROWGATE_MEMORY", "1GB")
    monkeypatch.setenv("ROWGATE_THREADS", "3")
    assert Limits.of_machine() == Limits(memory=750_000_000, threads=3, ceiling=0)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000", "memory.max": "300000000"},
        {"cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "10", "memory/memory.limit_in_bytes": "300000000"},
    ],
)
def test_a_containers_limits_are_respected(job, monkeypatch, files):
    for name, text in files.items():
        job.file(name, text + "\n")
    monkeypatch.setattr(limits, "CONTROL_GROUP", job.folder)
    assert Limits.of_machine() == Limits(memory=100_000_000, threads=1, ceiling=200_000_000)


@pytest.mark.parametrize(("option", "value"), [("--memory", "lots"), ("--threads", "0")])
def test_a_limit_that_makes_no_sense_is_named(job, option, value):
    job.file("in.csv", "a\n1\n")
    job.pipeline("source: in.csv\n")
    assert f"`{value}` is not" in job.cli("run", "p.yaml", option, value, exit=2).stderr


@pytest.mark.parametrize(("columns", "rows"), [(14, 40_960), (500, 8192), (9000, 2048)])
def test_wider_outputs_get_shorter_row_groups(tmp_path, columns, rows):
    assert f"ROW_GROUP_SIZE {rows})" in Write("FROM t", tmp_path, "parquet").for_columns(columns).statement
