"""The Node package's own tests, and its examples in vitest and jest."""

import json
import re

import pytest

from compat_tests.harness.toolchains import built_once, require, run
from tests.integrations.sources import INTEGRATIONS, copy_of, sources_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("broker_files")]


def npm(directory, *arguments):
    return run([require("npm"), *arguments], cwd=directory)


def install(directory, *arguments):
    npm(directory, *arguments, "--ignore-scripts", "--no-audit", "--no-fund")


@pytest.fixture(scope="module")
def examples():
    def build(into):
        install(copy_of("node", into) / "examples", "ci")

    return built_once("node-integration", sources_of("node"), build) / "examples"


def assert_example_passes(directory, runner, report):
    options = {
        "jest": ["--json"],
        "vitest": ["run", "--dir=vitest", "--no-cache", "--reporter=default", "--reporter=json"],
    }
    program = directory / "node_modules/.bin" / runner
    run([require("node"), program, *options[runner], f"--outputFile={report}"], cwd=directory)
    counts = json.loads(report.read_text())
    assert counts["numPassedTests"] == counts["numTotalTests"] > 0


def assert_tests_pass(directory):
    files = sorted(directory.glob("*.test.js"))
    output = run([require("node"), "--test", "--test-reporter=tap", *files]).stdout
    counts = dict(re.findall(r"(?m)^# (tests|pass) (\d+)$", output))
    # A file with no tests in it counts as one that passed.
    assert int(counts["pass"]) == int(counts["tests"]) > len(files)


def test_the_package_passes_its_own_tests():
    assert_tests_pass(INTEGRATIONS / "node/test")


def test_the_package_passes_its_tests_with_a_client(examples):
    assert_tests_pass(examples.parent / "test/with-client")


@pytest.mark.parametrize("runner", ["vitest", "jest"])
def test_an_example_passes(examples, runner, tmp_path):
    assert_example_passes(examples, runner, tmp_path / "report.json")


@pytest.mark.full
def test_the_examples_pass_on_a_packed_copy(tmp_path):
    package = copy_of("node", tmp_path / "node")
    npm(package, "pack")
    (tarball,) = package.glob("*.tgz")
    install(package / "examples", "install", "--save-dev", tarball)
    assert not (package / "examples/node_modules/wirebroker-testing").is_symlink()
    for runner in ("vitest", "jest"):
        assert_example_passes(package / "examples", runner, tmp_path / f"{runner}.json")


@pytest.mark.full
def test_the_declarations_take_right_calls_and_refuse_wrong_ones(tmp_path):
    package = copy_of("node", tmp_path / "node")
    install(package, "ci")
    assert "types.mts" in npm(package, "run", "typecheck", "--", "--listFiles").stdout


def test_the_lock_files_name_no_registry():
    locks = [path for path in sources_of("node") if path.name == "package-lock.json"]
    packages = [
        each for lock in locks for each in json.loads(lock.read_text())["packages"].values()
    ]
    assert packages
    assert [each for each in packages if "://" in each.get("resolved", "")] == []
