"""Options and rules for every test directory."""

import argparse
import os

import pytest

from compat_tests.harness.brokers import without_kafka_variables
from compat_tests.harness.spark import quick_session

pytest_plugins = ["tests.support.watchdog"]


def pytest_addoption(parser):
    group = parser.getgroup("wirebroker")
    group.addoption(
        "--broker",
        choices=["wirebroker", "kafka"],
        default="wirebroker",
        help="the broker that compat_tests starts (default: wirebroker)",
    )
    group.addoption(
        "--bootstrap",
        metavar="HOST:PORT",
        type=_address,
        help="run compat_tests on this running broker, leaving out tests that start their own",
    )


def pytest_configure():
    # For the brokers that tests start without the harness.
    for name in os.environ.keys() - without_kafka_variables(os.environ).keys():
        del os.environ[name]


@pytest.fixture(scope="module")
def spark():
    with quick_session() as session:
        yield session


def _address(text):
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal():
        raise argparse.ArgumentTypeError(f"expected HOST:PORT, got {text!r}")
    return text


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


def _fail_if_skipped_in_ci(report):
    # pytest also reports an expected failure as skipped; that test did run.
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        _path, _line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"CI is set, so a skip is a failure. {reason}"
    return report
