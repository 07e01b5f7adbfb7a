import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import blocks

import rowgate


def test_the_guide_leads_from_a_failed_gate_to_an_export(site):
    (site.folder / "sales.yaml").write_text(blocks("gates.md", "yaml")[0])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = "\n".join(blocks("gates.md", "sh"))
    for command in (["sh", "-ec", script], [sys.executable, "-c", blocks("gates.md", "python")[0]]):
        subprocess.run(command, cwd=site.folder, env=environment, check=True)
    assert site.published("failures.csv") == 1
    assert (site.folder / "out/sales.parquet").exists() and (site.folder / "evidence.xlsx").exists()


@pytest.mark.parametrize("page", ["alerts.md", "history.md"])
def test_the_pages_pipeline_runs(site, page):
    site.file.write_text(blocks(page, "yaml")[0])
    (site.folder / "sales.csv").write_text("amount\n1\n2\n3\n")
    assert rowgate.load(site.file).run().status == "published"
