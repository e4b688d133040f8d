"""The drivers of the Go and Node clients, built once per machine."""

import shutil
from pathlib import Path

from compat_tests.clients.catalog import Library
from compat_tests.harness.toolchains import built_once, require, run

GO_MODULE = Path(__file__).with_name("go")
NODE_PACKAGE = Path(__file__).with_name("node")


def _go():
    def build(into):
        run([require("go"), "build", "-buildvcs=false", "-o", into / "driver", "."], cwd=GO_MODULE)

    sources = [*GO_MODULE.glob("*.go"), *GO_MODULE.glob("go.*")]
    return [built_once("registry-go-driver", sources, build) / "driver"]


def _node():
    sources = [*NODE_PACKAGE.glob("*.js"), *NODE_PACKAGE.glob("*.json")]

    def build(into):
        for source in sources:
            shutil.copy(source, into)
        run([require("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=into)

    return [require("node"), built_once("registry-node-driver", sources, build) / "driver.js"]


PROGRAMS = (Library("go", _go), Library("node", _node))
