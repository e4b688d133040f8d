"""Starts a Spark session with the Kafka connector that matches the installed pyspark."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wirebroker.spark.errors import SetupError
from wirebroker.spark.installation import KAFKA, jar_settings, require_java
from wirebroker.spark.installation import spark_home as spark_home
from wirebroker.spark.session import LOOPBACK, get_or_create

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"


def connector_coordinates(spark_home: Path) -> str:
    """The Maven coordinates of the connector for this Spark's version and Scala version."""
    return KAFKA.coordinates(spark_home)


def find_connector(jars: Path | None = None) -> dict[str, str]:
    """The settings that have Spark download the connector, or take it from the directory `jars`."""
    return jar_settings([KAFKA], jars)


def launch_settings(master: str | None, jars: Path | None) -> dict[str, str]:
    """What `start_session` needs. It starts nothing, so a fault in the setup is found at once."""
    if _is_submitted():
        if master or jars:
            raise SetupError("give --master and --jars to spark-submit, before the script's name")
        return {}
    settings = find_connector(jars)
    require_java()
    master = master or "local[*]"
    return {**settings, **(LOOPBACK if master.startswith("local") else {}), "spark.master": master}


def local_session(name: str, connector: Mapping[str, str]) -> "SparkSession":
    return start_session(name, {**connector, **LOOPBACK, "spark.master": "local[*]"})


def start_session(name: str, settings: Mapping[str, str]) -> "SparkSession":
    spark = get_or_create(name, settings)
    context = spark.sparkContext
    if not context.getConf().contains(_SHUFFLE_PARTITIONS):
        # The default, 200, makes as many tasks and state stores of each small batch.
        spark.conf.set(_SHUFFLE_PARTITIONS, str(context.defaultParallelism))
    if not _is_submitted():
        context.setLogLevel("ERROR")
    return spark


@contextmanager
def output_to(log: Path) -> Iterator[None]:
    """A JVM that starts within this prints to `log` for good. If it fails, the end is shown."""
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        with log.open("ab") as file, ExitStack() as restoring:
            for descriptor in (1, 2):
                former = os.dup(descriptor)
                restoring.callback(os.close, former)
                restoring.callback(os.dup2, former, descriptor)
                os.dup2(file.fileno(), descriptor)
            yield
    except SetupError:
        print(*log.read_text(errors="replace").splitlines()[-40:], sep="\n", file=sys.stderr)
        raise


def _is_submitted() -> bool:
    """spark-submit starts the JVM first, which fixes the master and the jars."""
    return "PYSPARK_GATEWAY_PORT" in os.environ
