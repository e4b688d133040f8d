"""Finds Java, Spark and the libraries that match that Spark, without starting a JVM."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wirebroker.spark.errors import SetupError

_SPARK_SQL_JAR = re.compile(r"spark-sql_(?P<scala>\d+\.\d+)-(?P<spark>.+)\.jar")


class Library(NamedTuple):
    """A part of Spark that pyspark does not include."""

    artifact: str
    class_name: str  # Of a class that only its jar has.

    def coordinates(self, spark_home: Path) -> str:
        """In Maven, for that Spark's version and Scala version."""
        jars = spark_home / "jars"
        for jar in sorted(jars.glob("spark-sql_*.jar")):
            if built := _SPARK_SQL_JAR.fullmatch(jar.name):
                return f"org.apache.spark:{self.artifact}_{built['scala']}:{built['spark']}"
        raise SetupError(f"{jars} holds no spark-sql jar: correct or unset SPARK_HOME")


KAFKA = Library("spark-sql-kafka-0-10", "org.apache.spark.sql.kafka010.KafkaSourceProvider")
AVRO = Library("spark-avro", "org.apache.spark.sql.avro.AvroDataToCatalyst")
PROTOBUF = Library("spark-protobuf", "org.apache.spark.sql.protobuf.ProtobufDataToCatalyst")


def require_java() -> None:
    """Look for Java where Spark's launcher will."""
    if java_home := os.environ.get("JAVA_HOME"):
        if not shutil.which("java", path=Path(java_home, "bin")):
            raise SetupError(
                f"JAVA_HOME is {java_home}, which has no bin/java: correct or unset it"
            )
    elif not shutil.which("java"):
        raise SetupError("Spark needs Java, and none is on PATH: install Java 17 or set JAVA_HOME")


def spark_home() -> Path:
    """The Spark that pyspark will launch."""
    try:
        import pyspark
    except ImportError:
        raise SetupError("pyspark is not installed: run `pip install pyspark`") from None
    return Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)


def jar_settings(libraries: Sequence[Library], directory: Path | None) -> dict[str, str]:
    """The settings that have Spark download the libraries, or load every jar in `directory`."""
    wanted = [each.coordinates(spark_home()) for each in libraries]
    if directory is None:
        return {"spark.jars.packages": ",".join(wanted)}
    jars = sorted(directory.absolute().glob("*.jar"))
    for _group, artifact, version in (each.split(":") for each in wanted):
        name = f"{artifact}-{version}.jar"
        if not any(jar.name.endswith(name) for jar in jars):  # Ivy puts the group first.
            raise SetupError(f"{directory} holds no {name}: add it, or name no directory of jars")
    return {"spark.jars": ",".join(map(str, jars))}
