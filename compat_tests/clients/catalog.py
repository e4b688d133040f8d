"""The client libraries under test: what each can do, and how its driver is built and started."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import partial
from pathlib import Path

import pytest

from compat_tests.harness.toolchains import built_once, java_command, kafka_jars, require, run

_DRIVERS = Path(__file__).parents[1] / "drivers"

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


class Can(Flag):
    """What some library cannot do, on any broker."""

    IDEMPOTENCE = auto()
    TRANSACTIONS = auto()
    COOPERATIVE_REBALANCE = auto()
    STATIC_MEMBERSHIP = auto()
    REPORT_FENCED_MEMBER = auto()
    REPORT_INVALID_RECORD = auto()
    READ_EMPTY_BYTES = auto()  # The others read them as null.
    READ_LOG_APPEND_TIME = auto()
    LIST_STABLE_OFFSET = auto()
    REPORT_NO_OFFSET_AT_TIME = auto()  # The others answer with the log's end.
    DELETE_RECORDS = auto()
    DELETE_GROUPS = auto()
    DELETE_GROUP_OFFSETS = auto()


_NOTHING = Can(0)


@dataclass(frozen=True)
class Library:
    name: str
    command: Callable[[], list[str]]
    lacks: Can = _NOTHING
    codecs: tuple[str, ...] = CODECS
    in_python: bool = False
    kip_890_transactions: bool = False

    def can(self, abilities: Can) -> bool:
        return not self.lacks & abilities


def _python(module: str) -> list[str]:
    return [sys.executable, "-m", f"compat_tests.drivers.python.{module}"]


def java_driver() -> Path:
    """The directory of its classes."""
    sources = list((_DRIVERS / "java").glob("*.java"))

    def build(into: Path) -> None:
        run([require("javac"), "-proc:none", "-cp", kafka_jars() / "*", "-d", into, *sources])

    return built_once("java-driver", sources, build)


def _java() -> list[str]:
    return java_command("Driver", classpath=[java_driver()])


def _go(library: str) -> list[str]:
    module = _DRIVERS / "go"
    sources = [*module.rglob("*.go"), module / "go.mod", module / "go.sum"]

    def build(into: Path) -> None:
        run([require("go"), "build", "-buildvcs=false", "-o", into / "driver", "."], cwd=module)

    return [str(built_once("go-driver", sources, build) / "driver"), library]


def _node() -> list[str]:
    sources = [*(_DRIVERS / "node").glob("*.js"), *(_DRIVERS / "node").glob("*.json")]

    def build(into: Path) -> None:
        for source in sources:
            shutil.copy(source, into)
        run([require("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=into)

    return [require("node"), str(built_once("node-driver", sources, build) / "driver.js")]


KAFKA_PYTHON = Library(
    "kafka-python",
    partial(_python, "kafka_python"),
    lacks=Can.REPORT_FENCED_MEMBER,
    in_python=True,
)

CONFLUENT_KAFKA = Library(
    "confluent-kafka",
    partial(_python, "confluent"),
    lacks=Can.DELETE_GROUP_OFFSETS,
    in_python=True,
)

LIBRARIES = (
    KAFKA_PYTHON,
    CONFLUENT_KAFKA,
    Library(
        "aiokafka",
        partial(_python, "aio_kafka"),
        lacks=Can.COOPERATIVE_REBALANCE
        | Can.REPORT_FENCED_MEMBER
        | Can.REPORT_INVALID_RECORD
        | Can.DELETE_GROUPS
        | Can.DELETE_GROUP_OFFSETS,
        in_python=True,
    ),
    Library("java", _java, kip_890_transactions=True),
    Library(
        "franz-go",
        partial(_go, "franz-go"),
        lacks=Can.REPORT_NO_OFFSET_AT_TIME,
        kip_890_transactions=True,
    ),
    Library("sarama", partial(_go, "sarama")),
    Library(
        "kafka-go",
        partial(_go, "kafka-go"),
        lacks=Can.IDEMPOTENCE
        | Can.TRANSACTIONS
        | Can.COOPERATIVE_REBALANCE
        | Can.STATIC_MEMBERSHIP
        | Can.READ_EMPTY_BYTES
        | Can.READ_LOG_APPEND_TIME
        | Can.LIST_STABLE_OFFSET
        | Can.DELETE_RECORDS,
    ),
    Library(
        "kafkajs",
        _node,
        lacks=Can.COOPERATIVE_REBALANCE
        | Can.STATIC_MEMBERSHIP
        | Can.LIST_STABLE_OFFSET
        | Can.REPORT_NO_OFFSET_AT_TIME
        | Can.DELETE_GROUP_OFFSETS,
        codecs=("none", "gzip"),
    ),
)


def case(library: Library, *more: str) -> object:
    """The parameters of one run of a test with this library, marked slow if it needs to be."""
    marks = [] if library.in_python else [pytest.mark.slow]
    return pytest.param(library, *more, id="-".join([library.name, *more]), marks=marks)


def each_library(abilities: Can = _NOTHING) -> pytest.MarkDecorator:
    """Run a test once for each library that has these abilities."""
    cases = [case(library) for library in LIBRARIES if library.can(abilities)]
    return pytest.mark.parametrize("library", cases)


def each_library_and_codec() -> pytest.MarkDecorator:
    cases = [case(library, codec) for library in LIBRARIES for codec in library.codecs]
    return pytest.mark.parametrize(("library", "codec"), cases)
