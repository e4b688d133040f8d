"""Starts a Spark session with the Kafka connector that matches the installed pyspark."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from spark_examples.preflight import SetupError, require_java

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SPARK_SQL_JAR = re.compile(r"spark-sql_(?P<scala>\d+\.\d+)-(?P<spark>.+)\.jar")
_SHUFFLE_PARTITIONS = "spark.sql.shuffle.partitions"
_LOCAL = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def connector_coordinates(spark_home: Path) -> str:
    """The Maven coordinates of the connector for this Spark's version and Scala version."""
    jars = spark_home / "jars"
    for jar in sorted(jars.glob("spark-sql_*.jar")):
        if built := _SPARK_SQL_JAR.fullmatch(jar.name):
            return f"org.apache.spark:spark-sql-kafka-0-10_{built['scala']}:{built['spark']}"
    raise SetupError(f"{jars} holds no spark-sql jar: correct or unset SPARK_HOME")


def spark_home() -> Path:
    """The Spark that pyspark will launch."""
    try:
        import pyspark
    except ImportError:
        raise SetupError("pyspark is not installed: run `pip install pyspark`") from None
    return Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)


def find_connector(jars: Path | None = None) -> dict[str, str]:
    """The settings that have Spark download the connector, or take it from the directory `jars`."""
    coordinates = connector_coordinates(spark_home())
    if jars is None:
        return {"spark.jars.packages": coordinates}
    return {"spark.jars": ",".join(map(str, _jars_in(jars, coordinates)))}


def launch_settings(master: str | None, jars: Path | None) -> dict[str, str]:
    """What `start_session` needs. It starts nothing, so a fault in the setup is found at once."""
    if _is_submitted():
        if master or jars:
            raise SetupError("give --master and --jars to spark-submit, before the script's name")
        return {}
    settings = find_connector(jars)
    require_java()
    master = master or "local[*]"
    return {**settings, **(_LOCAL if master.startswith("local") else {}), "spark.master": master}


def local_session(name: str, connector: Mapping[str, str]) -> "SparkSession":
    return start_session(name, {**connector, **_LOCAL, "spark.master": "local[*]"})


def start_session(name: str, settings: Mapping[str, str]) -> "SparkSession":
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.appName(name).config("spark.ui.showConsoleProgress", "false")
    for key, value in settings.items():
        builder = builder.config(key, value)
    try:
        spark = builder.getOrCreate()
    except (PySparkException, Py4JJavaError) as error:
        raise SetupError(
            "Spark did not start, for the reason above: it needs Java 17 or later, a --master "
            "that answers, and either --jars or a network to download the connector from"
        ) from error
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


def _jars_in(directory: Path, coordinates: str) -> list[Path]:
    _group, artifact, version = coordinates.split(":")
    connector = f"{artifact}-{version}.jar"
    jars = sorted(directory.absolute().glob("*.jar"))
    if not any(jar.name.endswith(connector) for jar in jars):
        raise SetupError(f"{directory} holds no {connector}: add it, or leave out --jars")
    return jars
