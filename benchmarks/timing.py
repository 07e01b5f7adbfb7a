"""Times whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROWGATE = Path(sys.executable).with_name("rowgate")


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


def timed(command: list[str | Path], folder: Path) -> Timing:
    """Runs it in `folder`, from compiled modules, as an installed program would be."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"ROWGATE_HOME": str(folder / "state"), "SODA_CORE_TELEMETRY_ENABLED": "false", "DO_NOT_TRACK": "1"}
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    printed = process.stdout.read() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{printed}")
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024, printed)
