"""The options that the pipeline gives to a JVM of its own."""

import subprocess

import pytest

from spark_examples.weblogs.jvm import _VARIABLES, tuned

LOCAL = {"spark.master": "local[2]"}


@pytest.fixture(autouse=True)
def conf(tmp_path, monkeypatch):
    for name in _VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    return tmp_path


def test_java_accepts_them():
    options = tuned(LOCAL)["spark.driver.defaultJavaOptions"].split()
    command = ["java", "-Xmx1g", *options, "-XX:+PrintCommandLineFlags", "-version"]
    flags = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"-XX:+UseParallelGC", "-XX:Tier4CompileThreshold=300000"} <= set(flags)


def test_a_cluster_gets_none():
    assert tuned({"spark.master": "spark://host:7077"}) == {"spark.master": "spark://host:7077"}


def test_none_is_added_to_the_users_own_variable(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC")
    assert tuned(LOCAL) == LOCAL


def test_none_is_added_to_the_users_own_file(conf):
    (conf / "spark-defaults.conf").write_text("spark.driver.extraJavaOptions -XX:+UseG1GC\n")
    assert tuned(LOCAL) == LOCAL
