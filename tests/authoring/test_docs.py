import os
import subprocess
import sys
from pathlib import Path

import pytest
from manual import blocks


def block(page, language):
    return "".join(blocks(page, language))


@pytest.mark.parametrize("page", ["init.md", "lint.md", "testing.md"])
def test_the_pages_commands_and_code_run(job, page):
    job.file("pipeline.yaml", block(page, "yaml"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", block(page, "sh")], env=environment, check=True)
    exec(block(page, "python"))


def test_draft_shows_what_its_page_does(job, server):
    job.file("pipeline.yaml", block("draft.md", "yaml"))
    job.file("orders.csv", "order_id,qty\n1,2\n2,40\n")
    server.answers = ["qty > 10"]
    shown = job.cli("draft", "pipeline.yaml", "--url", server.url, stdin="y\n").output
    assert block("draft.md", "text").partition("\n\n")[2] in shown
