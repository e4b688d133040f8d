"""Old releases of two libraries, behind the drivers of their present ones. They lack `admin`."""

import os
import sys
from functools import partial
from pathlib import Path

from compat_tests.clients.catalog import KAFKA_PYTHON, Library, java_driver
from compat_tests.harness.toolchains import QUICK_JVM, built_once, require, run

_POM = Path(__file__).parents[1] / "harness" / "old-clients-pom.xml"


def _java(version: str) -> list[str]:
    def fetch(into: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={into}"]
        options = ["--quiet", "--batch-mode", f"-Dkafka.version={version}"]
        run([require("mvn"), *options, "--file", _POM, *goal])

    jars = built_once(f"kafka-clients-{version}", [_POM], fetch)
    classpath = os.pathsep.join(map(str, [java_driver(), jars / "*"]))
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [require("java"), *QUICK_JVM, "-Xmx256m", quiet, "-cp", classpath, "Driver"]


def _kafka_python(version: str) -> list[str]:
    def install(into: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        run([*pip, "--target", into, f"kafka-python=={version}"])

    packages = built_once(f"kafka-python-{version}", [], install)
    return ["env", f"PYTHONPATH={packages}", *KAFKA_PYTHON.command()]


OLD_LIBRARIES = (
    Library("java-2.8", partial(_java, "2.8.2")),
    Library("java-3.9", partial(_java, "3.9.2")),
    Library("kafka-python-2.3", partial(_kafka_python, "2.3.3")),
)
