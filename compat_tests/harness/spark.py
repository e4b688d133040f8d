"""Spark's Kafka connector, fetched once, and an environment in which Spark starts quickly."""

import shlex
from pathlib import Path

from compat_tests.harness.toolchains import QUICK_JVM, built_once, require, run
from spark_examples.connector import connector_coordinates, spark_home

SPARK_ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SUBMIT_OPTS": shlex.join(QUICK_JVM)}

_POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>wirebroker</groupId><artifactId>spark-connector</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
  </dependency></dependencies>
</project>"""


def connector_jars() -> Path:
    """The connector for the installed pyspark, and those of its needs that pyspark lacks."""
    require("java")
    group, artifact, version = connector_coordinates(spark_home()).split(":")
    token_provider = artifact.replace("spark-sql", "spark-token-provider")

    def fetch(into: Path) -> None:
        (into / "pom.xml").write_text(_POM.format(group, artifact, version))
        wanted = f"-DincludeArtifactIds={artifact},{token_provider},kafka-clients,commons-pool2"
        goal = ["dependency:copy-dependencies", wanted, f"-DoutputDirectory={into}"]
        run([require("mvn"), "--quiet", "--batch-mode", *goal], cwd=into)

    return built_once(f"{artifact}-{version}", [Path(__file__)], fetch)
