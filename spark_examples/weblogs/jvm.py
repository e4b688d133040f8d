"""Settings for a JVM that the pipeline starts itself, and that runs its tasks too."""

import os
from collections.abc import Mapping
from pathlib import Path

from spark_examples.connector import spark_home

_OPTIONS = (
    # Batches need throughput and not short pauses, and G1 takes more CPU time.
    "-XX:+UseParallelGC",
    "-XX:InitialRAMPercentage=25",  # Or the heap's limit, if that is less.
    "-XX:+UseTransparentHugePages",  # Spark has the JVM ignore it where it is unknown.
    # Twenty times the defaults. Code that runs for each line still gets there in seconds,
    # and the optimizing compiler spends half as long on Spark's planner.
    "-XX:Tier4InvocationThreshold=100000",
    "-XX:Tier4MinInvocationThreshold=12000",
    "-XX:Tier4CompileThreshold=300000",
    "-XX:Tier4BackEdgeThreshold=800000",
)
_LOCAL = {"spark.driver.defaultJavaOptions": " ".join(_OPTIONS), "spark.buffer.pageSize": "2m"}
_VARIABLES = (
    *("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"),
    *("SPARK_SUBMIT_OPTS", "PYSPARK_SUBMIT_ARGS"),
)
_FILES = "spark-defaults.conf", "spark-env.sh", "java-opts"


def tuned(settings: Mapping[str, str]) -> Mapping[str, str]:
    is_local = settings.get("spark.master", "").startswith("local")
    return {**_LOCAL, **settings} if is_local and not _may_have_own_options() else settings


def _may_have_own_options() -> bool:
    """The user's come first, and a JVM that is given two collectors does not start."""
    directory = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf")
    in_variables = any("-XX:" in os.environ.get(name, "") for name in _VARIABLES)
    return in_variables or any((directory / name).exists() for name in _FILES)
