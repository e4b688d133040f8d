"""Programs from outside Python: finding them, and building what they need once per machine."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pytest

# The JVM flags that start fastest, at the price of peak speed that a test never reaches.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")

_KAFKA_POM = Path(__file__).with_name("pom.xml")
_ZOOKEEPER_POM = Path(__file__).with_name("zookeeper-pom.xml")

_REMEDIES = {
    "go": "install Go",
    "java": "install JDK 17 or later",
    "javac": "install JDK 17 or later",
    "kcat": "install kcat",
    "mvn": "install Maven",
    "node": "install Node.js",
    "npm": "install Node.js and npm",
}

# Named as in Kafka's bin/ directory, less "kafka-" and ".sh".
_TOOL_CLASSES = {
    "acls": "org.apache.kafka.tools.AclCommand",
    "broker-api-versions": "org.apache.kafka.tools.BrokerApiVersionsCommand",
    "cluster": "org.apache.kafka.tools.ClusterTool",
    "configs": "org.apache.kafka.tools.ConfigCommand",
    "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
    "console-producer": "org.apache.kafka.tools.ConsoleProducer",
    "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "org.apache.kafka.tools.ConsumerPerformance",
    "delegation-tokens": "org.apache.kafka.tools.DelegationTokenCommand",
    "delete-records": "org.apache.kafka.tools.DeleteRecordsCommand",
    "dump-log": "org.apache.kafka.tools.DumpLogSegments",
    "e2e-latency": "org.apache.kafka.tools.EndToEndLatency",
    "features": "org.apache.kafka.tools.FeatureCommand",
    "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
    "groups": "org.apache.kafka.tools.GroupsCommand",
    "log-dirs": "org.apache.kafka.tools.LogDirsCommand",
    "metadata-quorum": "org.apache.kafka.tools.MetadataQuorumCommand",
    "producer-perf-test": "org.apache.kafka.tools.ProducerPerformance",
    "storage": "kafka.tools.StorageTool",
    "topics": "org.apache.kafka.tools.TopicCommand",
    "transactions": "org.apache.kafka.tools.TransactionsCommand",
    "verifiable-consumer": "org.apache.kafka.tools.VerifiableConsumer",
    "verifiable-producer": "org.apache.kafka.tools.VerifiableProducer",
}


def require(tool: str) -> str:
    """Return the tool's path, or skip the test and say what to install."""
    path = shutil.which(tool)
    if path is None:
        pytest.skip(f"{tool} is not on PATH: {_REMEDIES.get(tool, f'install {tool}')}")
    return path


def run(
    command: Sequence[str | Path],
    *,
    stdin: str = "",
    cwd: Path | None = None,
    check: bool = True,
    timeout_s: float = 240,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. With `check`, a failure reports everything that it printed."""
    done = subprocess.run(
        command,
        input=stdin,
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        errors="backslashreplace",
        timeout=timeout_s,
    )
    if check and done.returncode != 0:
        shown = " ".join(map(str, command))
        raise RuntimeError(f"status {done.returncode} from {shown}\n{done.stdout}\n{done.stderr}")
    return done


def cache_directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base).absolute() / "wirebroker-tests"


def built_once(name: str, sources: Iterable[Path], build: Callable[[Path], object]) -> Path:
    """Return the cached directory that `build` filled from these sources as they are now.

    Concurrent callers wait for the first, and an interrupted build is never taken for a whole one.
    """
    digest = hashlib.sha256()
    for source in sorted(sources):
        digest.update(source.name.encode() + b"\0" + source.read_bytes())
    target = cache_directory() / f"{name}-{digest.hexdigest()[:12]}"
    target.parent.mkdir(parents=True, exist_ok=True)
    with (target.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            unfinished = target.parent / f"{name}.unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(target)
    return target


def kafka_jars() -> Path:
    """The directory of Apache Kafka's jars: broker, clients, tools, Streams and Connect."""
    return jars_of("kafka", _KAFKA_POM)


def zookeeper_jars() -> Path:
    return jars_of("zookeeper", _ZOOKEEPER_POM)


def jars_of(name: str, pom: Path) -> Path:
    def fetch(into: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={into}"]
        run([require("mvn"), "--quiet", "--batch-mode", "--file", pom, *goal])

    return built_once(name, [pom], fetch)


def java_command(
    main_class: str, *, classpath: Sequence[Path] = (), options: Sequence[str] = ()
) -> list[str]:
    """The command that runs a class beside Kafka's jars. Warnings go to standard error."""
    return [
        require("java"),
        *QUICK_JVM,
        "-Xmx256m",
        "-Dfile.encoding=UTF-8",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *options,
        "-cp",
        os.pathsep.join(map(str, [*classpath, kafka_jars() / "*"])),
        main_class,
    ]


def kafka_tool(
    name: str, *args: str | Path, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Run one of Kafka's command-line tools, such as "dump-log", or any class by its full name."""
    if name not in _TOOL_CLASSES and "." not in name:
        raise ValueError(f"no Kafka tool is named {name!r}; known: {', '.join(_TOOL_CLASSES)}")
    return run([*java_command(_TOOL_CLASSES.get(name, name)), *args], stdin=stdin, check=check)
