"""The JUnit extension's own tests and its examples, run by Maven."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from compat_tests.harness.toolchains import QUICK_JVM, cache_directory, require, run
from tests.integrations.sources import copy_of

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path, broker_files, monkeypatch):
    options = [*QUICK_JVM, f"-Djava.io.tmpdir={broker_files}"]
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", " ".join(options))
    return copy_of("junit", tmp_path / "junit")


def maven(directory, *arguments):
    run([require("mvn"), "--batch-mode", "--no-transfer-progress", *arguments], cwd=directory)


def assert_every_class_passed(module):
    cases = [
        case
        for report in module.glob("target/surefire-reports/TEST-*.xml")
        for case in ElementTree.parse(report).iter("testcase")
    ]
    assert cases
    assert [case.get("name") for case in cases if case.find("skipped") is not None] == []
    ran = {case.get("classname").rpartition(".")[2] for case in cases}
    assert ran >= {path.stem for path in module.glob("src/test/**/*Test.java")}


def test_the_extension_and_its_examples_pass(project):
    maven(project / "examples", "test")
    for module in (".", "examples/kafka-clients", "examples/spring-boot"):
        assert_every_class_passed(project / module)


@pytest.mark.full
def test_an_example_finds_the_installed_jar_and_the_command_on_path(project, monkeypatch):
    monkeypatch.delenv("WIREBROKER_COMMAND")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # Not the user's own repository, in which their projects would find this build.
    repository = f"-Dmaven.repo.local={cache_directory() / 'maven-repository'}"
    maven(project, repository, "install")
    assert_every_class_passed(project)
    maven(project / "examples/kafka-clients", repository, "test")
    assert_every_class_passed(project / "examples/kafka-clients")
