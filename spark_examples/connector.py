"""Starts a local Spark session with the Kafka connector that matches the installed pyspark."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SPARK_SQL_JAR = re.compile(r"spark-sql_(?P<scala>\d+\.\d+)-(?P<spark>.+)\.jar")


class SetupError(Exception):
    """Something that Spark needs is missing. The message is one line, and gives the remedy."""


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


def require_java() -> None:
    """Look for Java where Spark's launcher will, which fails with a traceback if there is none."""
    if java_home := os.environ.get("JAVA_HOME"):
        if not shutil.which("java", path=Path(java_home, "bin")):
            raise SetupError(
                f"JAVA_HOME is {java_home}, which has no bin/java: correct or unset it"
            )
    elif not shutil.which("java"):
        raise SetupError("Spark needs Java, and none is on PATH: install Java 17 or set JAVA_HOME")


def find_connector(jars: Path | None = None) -> dict[str, str]:
    """The settings that have Spark download the connector, or take it from the directory `jars`."""
    coordinates = connector_coordinates(spark_home())
    if jars is None:
        return {"spark.jars.packages": coordinates}
    return {"spark.jars": ",".join(map(str, _jars_in(jars, coordinates)))}


def local_session(name: str, connector: Mapping[str, str]) -> "SparkSession":
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    settings = {
        **connector,
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        # The default, 200, suits a cluster: here it makes 200 tasks of each small batch.
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.appName(name).master("local[*]")
    for key, value in settings.items():
        builder = builder.config(key, value)
    try:
        return builder.getOrCreate()
    except PySparkRuntimeError as error:
        raise SetupError(
            "Spark did not start, for the reason above: it needs Java 17 or later, "
            "and either --jars or a network to download the connector from"
        ) from error


def _jars_in(directory: Path, coordinates: str) -> list[Path]:
    _group, artifact, version = coordinates.split(":")
    connector = f"{artifact}-{version}.jar"
    jars = sorted(directory.absolute().glob("*.jar"))
    if not any(jar.name.endswith(connector) for jar in jars):
        raise SetupError(f"{directory} holds no {connector}: add it, or leave out --jars")
    return jars
