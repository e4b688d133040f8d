"""The image's entry points, installed under a directory and run without a container."""

import os
import subprocess
import sys
from pathlib import Path

from compat_tests.harness.brokers import Wirebroker

ROOT = Path(__file__).parents[2]
BIN = os.path.dirname(sys.executable)


class Image:
    def __init__(self, root):
        subprocess.run(["sh", ROOT / "docker" / "install", root, BIN], check=True)
        self.root = root
        path = [str(root / "usr" / "bin"), BIN, os.environ["PATH"]]
        self.variables = {"PATH": os.pathsep.join(path), "PYTHONPATH": str(ROOT)}


class Container(Wirebroker):
    """`command` is what follows the image's name in `docker run`."""

    def __init__(self, image, directory, variables, *command):
        super().__init__(directory)
        ready = {"WIREBROKER_READY_FILE": str(directory / "ready")}
        self.variables = image.variables | ready | variables
        self._command = command

    def _prepare(self):
        in_directory = 'cd "$0" && exec wirebroker-entrypoint "$@"'
        return ["sh", "-c", in_directory, self.directory, *self._command]

    def exec(self, command):
        environment = os.environ | self.variables
        return subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
