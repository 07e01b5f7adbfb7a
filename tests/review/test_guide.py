import os
import subprocess
import sys
from pathlib import Path

from manual import blocks


def test_the_guide_leads_from_quarantine_to_published(job):
    job.file("orders.yaml", blocks("review.md", "yaml")[0])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", "\n".join(blocks("review.md", "sh"))], env=environment, check=True)
    assert job.column("qty", "out/orders.parquet") == [5, 1, -2]
    exec(blocks("review.md", "python")[0], {})
    assert job.column("shop", "out/orders.parquet") == ["north", "south", "north", "east"]
