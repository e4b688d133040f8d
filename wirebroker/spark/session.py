"""Starts a local SparkSession with the Kafka connector that matches the installed Spark."""

import os
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wirebroker.spark.errors import SetupError
from wirebroker.spark.installation import (
    AVRO,
    KAFKA,
    PROTOBUF,
    Library,
    jar_settings,
    require_java,
    spark_home,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

JARS_VARIABLE = "WIREBROKER_SPARK_JARS"
LOOPBACK = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}
_FOR_TESTS = {
    "spark.master": "local[2]",
    "spark.log.level": "ERROR",
    # The optimizing compiler does not pay off in a test. Without it the code cache would shrink.
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m",
    # The default, 200, makes as many tasks and state stores of each small batch.
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.streaming.forceDeleteTempCheckpointLocation": "true",
    "spark.sql.streaming.noDataProgressEventInterval": "500ms",
    # Or pooled clients go on connecting to each finished test's ports for minutes.
    "spark.kafka.consumer.cache.timeout": "5s",
    "spark.kafka.consumer.cache.evictorThreadRunInterval": "2s",
    "spark.kafka.producer.cache.timeout": "5s",
    "spark.kafka.producer.cache.evictorThreadRunInterval": "2s",
}
_MAX_LOCK_WAIT_S = 120  # A start that hangs must not hold up the others for good.
# 50 MB that the connector's POM names, and Spark has already.
_HADOOP = "org.apache.hadoop:hadoop-client-api,org.apache.hadoop:hadoop-client-runtime"


def local_session(
    *,
    avro: bool = False,
    protobuf: bool = False,
    jars: str | os.PathLike[str] | None = None,
    config: Mapping[str, str] | None = None,
) -> "SparkSession":
    """The process's SparkSession, tuned for quick tests. It is started unless it is running.

    Spark downloads the libraries, unless `jars` or WIREBROKER_SPARK_JARS names a directory of them.
    `config` overrides any setting, except that its jars and packages are added to ours.
    """
    libraries = [KAFKA, *[AVRO] * bool(avro), *[PROTOBUF] * bool(protobuf)]
    spark_home()
    settings = {**LOOPBACK, **_FOR_TESTS, **(config or {})}
    if jvm() is None:
        require_java()
        directory = jars or os.environ.get(JARS_VARIABLE)
        ours = jar_settings(libraries, Path(directory) if directory else None)
        for name, listed in (ours | {"spark.jars.excludes": _HADOOP}).items():
            settings[name] = ",".join(filter(None, [listed, settings.get(name)]))
    # Spark's default is the python3 on PATH, which is not that of an inactive virtual environment.
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    spark = get_or_create("wirebroker", settings)
    for library in libraries:
        require_loaded(library)
    return spark


def get_or_create(name: str, settings: Mapping[str, str]) -> "SparkSession":
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.appName(name).config("spark.ui.showConsoleProgress", "false")
    for key, value in settings.items():
        builder = builder.config(key, value)
    may_download = "spark.jars.packages" in settings and jvm() is None
    try:
        with _download_lock() if may_download else nullcontext():
            return builder.getOrCreate()
    except (PySparkException, Py4JJavaError) as error:
        raise SetupError(
            "Spark did not start, for the reason that it printed: it needs Java 17 or later, a "
            "master that answers, and either a directory of jars or a network to download them from"
        ) from error


@contextmanager
def _download_lock() -> Iterator[None]:
    """Ivy's cache has no lock, and two JVMs that fill it at once fail, as xdist's workers would."""
    from wirebroker.host.real.disk import RealDisk

    user = zlib.crc32(os.fsencode(os.path.expanduser("~")))
    path = os.path.join(tempfile.gettempdir(), f"wirebroker-ivy-{user:x}.lock")
    deadline = time.monotonic() + _MAX_LOCK_WAIT_S
    lock = None
    while lock is None and time.monotonic() < deadline:
        try:
            lock = RealDisk().lock(path)
        except BlockingIOError:
            time.sleep(0.1)
    try:
        yield
    finally:
        del lock  # It is held while it is referenced, and a traceback would keep this frame.


def jvm() -> Any:
    """Py4J's view of this process's JVM, or None before it starts. It outlives a session."""
    from pyspark import SparkContext

    return SparkContext._jvm


def require_loaded(library: Library) -> None:
    if jvm() is None:
        return  # Under Spark Connect it is the server that has the jars.
    loader = jvm().java.lang.Thread.currentThread().getContextClassLoader()
    if loader.getResource(f"{library.class_name.replace('.', '/')}.class") is None:
        raise SetupError(
            f"This process's JVM started without {library.artifact}, and its jars cannot change: "
            "ask for every library in the first local_session(avro=True, protobuf=True), in "
            "@pytest.mark.kafka_spark(...), or with spark-submit's --packages"
        )
