import subprocess
import sys

import pytest

from rowgate import connectors
from rowgate.errors import RowgateError


@pytest.mark.parametrize(
    ("location", "format", "expected"),
    [
        ("postgres://db/sales", None, True),
        ("md:shop", None, True),
        ("s3://bucket/a.csv", "csv", True),
        ("Shop.DuckDB", None, True),
        ("shop.db", "duckdb", True),
        ("lake", None, True),
        ("new", "delta", True),
        ("new/", None, False),
        ("a.csv", None, False),
        ("-", None, False),
    ],
)
def test_locations_are_recognized(tmp_path, location, format, expected):
    (tmp_path / "lake/_delta_log").mkdir(parents=True)
    assert connectors.handles(location, format, tmp_path) is expected


@pytest.mark.parametrize(
    ("location", "format", "library", "extra"),
    [
        ("postgresql://127.0.0.1/db", None, "adbc_driver_postgresql", "postgres"),
        ("s3://bucket/a.csv", None, "boto3", "s3"),
        ("s3://bucket/t", "delta", "boto3", "s3"),
        ("t", "delta", "deltalake", "delta"),
    ],
)
def test_a_missing_extra_gives_its_install_command(fetch, monkeypatch, location, format, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(RowgateError, match=rf"pip install 'rowgate\[{extra}\]'"):
        fetch(location, format=format)


def test_an_unknown_kind_of_url_is_refused_by_name(fetch):
    with pytest.raises(RowgateError, match=r"^No connector serves mysql:// locations. Use one of: postgresql://"):
        fetch("mysql://etl:hunter2@127.0.0.1/sales")


def test_asking_imports_no_library():
    code = "import sys, rowgate.connectors as c; c.handles('s3://b/k', None); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "boto3", "deltalake", "adbc_driver_manager"} & set(loaded)
