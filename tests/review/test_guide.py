import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/review.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_guide_leads_from_quarantine_to_published(job):
    job.file("orders.yaml", blocks("yaml")[0])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", "\n".join(blocks("sh"))], env=environment, check=True)
    assert job.column("qty", "out/orders.parquet") == [5, 1, -2]
    exec(blocks("python")[0], {})
    assert job.column("shop", "out/orders.parquet") == ["north", "south", "north", "east"]
