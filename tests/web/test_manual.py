import re
import shlex
from pathlib import Path

from rowgate.cli.ui import ui

MANUAL = Path(__file__).parents[2] / "docs/web.md"


def test_the_manuals_commands_work(app, job, paused):
    for words in map(shlex.split, re.findall(r"^rowgate (.+)", MANUAL.read_text(), re.MULTILINE)):
        if words[0] == "ui":
            ui.make_context("ui", words[1:])  # Raises on an unknown option, and opens no port.
        else:
            job.cli(*words, stdin=f"{app.password}\n")
    assert job.json("users", "list") == [{"name": "sam", "roles": ["steward", "approve"]}]
    assert paused.run in (job.folder / "report.html").read_text()
