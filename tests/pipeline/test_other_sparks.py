"""The pipeline on a standalone cluster, under spark-submit, and on Spark 3.5."""

import sys

import pytest

from compat_tests.harness.spark import StandaloneCluster, connector_jars, older_pyspark
from spark_examples.connector import spark_home
from tests.pipeline import oracle
from tests.pipeline.jobs import ROOT, Job, at

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(1800)]

OLDEST_PYSPARK = "3.5.10"


def test_two_workers_share_the_stream_and_spark_submit_resumes_it(spark, topics, tmp_path):
    log, output = tmp_path / "access.log", tmp_path / "out"
    lines = oracle.write_log(tmp_path / "all", 4000)
    stream = "stream", "--once", "--output", output, *at(topics)

    def ship(count):
        log.write_text("".join(line + "\n" for line in lines[:count]))
        Job("ship", log, *at(topics)).finish()

    with StandaloneCluster(tmp_path / "spark") as cluster:
        ship(3000)
        Job(*stream, "--master", cluster.url, "--jars", connector_jars()).finish()
        ship(4000)
        jars = ",".join(map(str, connector_jars().glob("*.jar")))
        submit = spark_home() / "bin/spark-submit", "--master", cluster.url, "--jars", jars
        program = *submit, "spark_examples/weblogs/__main__.py"
        python = {"PYTHONPATH": str(ROOT), "PYSPARK_PYTHON": sys.executable}
        Job(*stream, program=program, SPARK_HOME=str(spark_home()), **python).finish()

        status = cluster.status()
        assert len(status["completedapps"] + status["activeapps"]) == 2
    assert all("Finished task" in cluster.executor_logs(worker) for worker in (1, 2))
    oracle.check_outputs(spark, topics, output, lines)


def test_the_connector_and_the_pipeline_work_on_the_oldest_pyspark(pytestconfig, tmp_path):
    older = older_pyspark(OLDEST_PYSPARK)
    environment = {"PYTHONPATH": f"{older}:{ROOT}", "SPARK_HOME": str(older / "pyspark")}
    ask = "-c", "import pyspark; print(pyspark.__version__)"
    assert Job(*ask, program=[sys.executable], **environment).finish().strip() == OLDEST_PYSPARK

    for module in (
        "compat_tests/test_spark.py",
        "compat_tests/test_spark_options.py",
        "tests/pipeline/test_formats.py",
        "tests/pipeline/test_parsing.py",
        "tests/pipeline/test_stream.py",
    ):
        options = "--broker", pytestconfig.getoption("broker"), "--basetemp", tmp_path / "inner"
        Job(module, *options, program=[sys.executable, "-m", "pytest"], **environment).finish()
