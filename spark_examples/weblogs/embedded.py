"""A wirebroker as a child process, for a run that was given no cluster."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spark_examples.preflight import SetupError


@contextmanager
def embedded_broker(directory: Path) -> Iterator[str]:
    """Gives its address."""
    directory.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "wirebroker", "serve", "--port", "0"]
    command += ["--data-dir", str(directory / "data")]
    log_path = directory / "broker.log"
    with (
        log_path.open("a") as log,
        # In a session of its own, so that after Ctrl-C it outlives the clients that are stopping.
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
        ) as broker,
    ):
        try:
            for line in broker.stdout or ():
                if ready := re.match(r"wirebroker ready on ([^\s,]+)", line):
                    yield ready[1]
                    return
            raise SetupError(f"no broker started: see {log_path}, or give --bootstrap-servers")
        finally:
            broker.terminate()
