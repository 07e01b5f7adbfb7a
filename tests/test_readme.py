import re
import runpy
import subprocess
import sys
from itertools import islice
from pathlib import Path

from manual import blocks

ROOT = Path(__file__).parents[1]
README = "../README.md"


def test_the_first_pipeline_prints_what_is_shown(job):
    transactions = runpy.run_path(str(ROOT / "examples/pos/make_data.py"))["transactions"]
    job.ndjson("data/transactions.ndjson", islice(transactions(), 20_000))
    job.file("p.yaml", blocks(README, "yaml")[0])
    printed = job.cli("run", "p.yaml").stdout
    assert [part for part in blocks(README, "text")[0].strip().split("\n\n") if part not in printed] == []


def test_the_first_steps_work(job):
    job.file("orders.csv", "id,amount\n1,2.50\n2,4.00\n")
    init, run, ui = blocks(README, "sh")[1].splitlines()
    path = {"PATH": str(Path(sys.executable).parent)}
    subprocess.run(f"{init}\n{run}\n{ui.replace('ui', 'ui --help', 1)}", shell=True, env=path, check=True)
    assert [one["status"] for one in job.json("runs", "orders.yaml")] == ["published"]


def test_links_lead_somewhere_and_to_every_page():
    links = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    assert [link for link in links if not (ROOT / link).exists()] == []
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in links] == []
