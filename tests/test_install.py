"""The package, installed as users install it, away from this checkout."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from compat_tests.harness.toolchains import require

ROOT = Path(__file__).parent.parent
UNCOMPILED = "Running uncompiled"
PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]
# uv's name for each system, and the wheels that it takes.
SYSTEMS = {
    "x86_64-apple-darwin": ["macosx_11_0_x86_64"],
    "aarch64-apple-darwin": ["macosx_11_0_arm64"],
    "x86_64-pc-windows-msvc": ["win_amd64"],
    "aarch64-pc-windows-msvc": ["win_arm64"],
    "x86_64-unknown-linux-musl": ["musllinux_1_2_x86_64", "musllinux_1_1_x86_64"],
    "aarch64-unknown-linux-musl": ["musllinux_1_2_aarch64", "musllinux_1_1_aarch64"],
}
TARGETS = [
    (system, python)
    for system in SYSTEMS
    for python in PYTHONS
    if (system, python) != ("aarch64-pc-windows-msvc", "3.11")  # PyYAML has no wheel for it.
]

pytestmark = pytest.mark.slow


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the working tree's files, with nothing built in it."""
    require("git")
    copy = tmp_path / "checkout"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd=copy)
    return copy


def install(source, home, **environment):
    venv.create(home)
    pip = sys.executable, "-m", "pip", "--python", home / "bin" / "python"
    options = "--no-cache-dir", "-c", ROOT / "constraints.txt"
    run(*pip, "install", *options, source, env=os.environ | environment)
    return home / "bin" / "wirebroker"


def log_of_a_round_trip(program, directory):
    """Produces and consumes with every codec, since each needs a library of its own."""
    command = [program, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True, cwd=directory) as broker:
        try:
            address = broker.stdout.readline().split()[-1]
            codecs = ["gzip", "snappy", "lz4", "zstd"]
            for codec in codecs:
                producer = KafkaProducer(bootstrap_servers=address, compression_type=codec)
                producer.send("greetings", codec.encode() * 100).get(30)
                producer.close()
            consumer = KafkaConsumer(bootstrap_servers=address, consumer_timeout_ms=30_000)
            consumer.assign([TopicPartition("greetings", 0)])
            consumer.seek_to_beginning()
            assert [next(consumer).value for _ in codecs] == [c.encode() * 100 for c in codecs]
            consumer.close()
        finally:
            broker.terminate()
        log = broker.stderr.read()
    assert broker.returncode == 0
    return log


def test_a_built_wheel_serves_compiled(checkout, tmp_path):
    require("cc")
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", checkout)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    program = install(wheel, tmp_path / "venv")
    assert wheel.name.startswith("-".join(run(program, "--version").split()))
    assert list((tmp_path / "venv").glob("lib/*/site-packages/wirebroker/py.typed"))
    console = "wirebroker/devtools/web/console"
    (installed,) = (tmp_path / "venv").glob(f"lib/*/site-packages/{console}")
    assert len(list(installed.rglob("*"))) == len(list((checkout / console).rglob("*")))
    assert UNCOMPILED not in log_of_a_round_trip(program, tmp_path)


@pytest.mark.full
def test_the_installed_shipper_needs_no_spark_and_stops_on_a_hangup(checkout, tmp_path, kafka):
    program = install(f"{checkout}[ship]", tmp_path / "venv").with_name("wirebroker-weblogs")
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/pyspark"))
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/matplotlib"))
    run(program, "generate", "access.log", "--lines", "100", cwd=tmp_path)
    cluster = "--bootstrap-servers", kafka.bootstrap_servers, "--name", "site"
    run(program, "topics", *cluster, cwd=tmp_path)

    command = [program, "ship", "--follow", *cluster, "access.log"]
    with subprocess.Popen(command, cwd=tmp_path) as shipper:
        try:
            lines = kafka.read("site.lines", count=100, timeout_s=60)
        finally:
            shipper.send_signal(signal.SIGHUP)

    assert len(lines) == 100
    assert shipper.returncode == 130


@pytest.mark.full
def test_a_git_url_serves_without_a_compiler_and_says_so_once(checkout, tmp_path):
    program = install(f"git+{checkout.as_uri()}", tmp_path / "venv", CC="no-such-compiler")
    assert log_of_a_round_trip(program, tmp_path).count(UNCOMPILED) == 1


@pytest.mark.full
def test_make_run_sets_up_a_fresh_clone_and_serves(checkout):
    require("make")
    command = ["make", "--silent", "run", "ARGS=--port 0", f"PYTHON={sys.executable}"]
    with subprocess.Popen(command, stdout=-1, text=True, cwd=checkout) as make:
        try:
            assert make.stdout.readline().startswith("wirebroker ready on localhost:")
        finally:
            make.terminate()


@pytest.mark.full
@pytest.mark.parametrize(("system", "python"), TARGETS)
def test_every_dependency_has_a_wheel(system, python, tmp_path):
    """uv picks the versions, since pip reads markers for this machine, and since with
    --only-binary it would fall back on an older release where a plain install compiles."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    declared = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    resolve = [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-header", "--no-annotate"]
    resolve += ["--python", sys.executable, "--python-platform", system, "--python-version", python]
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:"]
    download += ["--dest", tmp_path, "--python-version", python]
    download += [f"--platform={tag}" for tag in SYSTEMS[system]]

    newest = run(*resolve, input="\n".join(declared)).split()
    pinned = run(*resolve, "-c", ROOT / "constraints.txt", input="\n".join(declared)).split()
    run(*download, *newest)
    if others := sorted(set(pinned) - set(newest)):
        run(*download, *others)

    assert len(list(tmp_path.glob("*.whl"))) == len({*newest, *pinned})


@pytest.mark.parametrize(
    "versions", ["pytest==6.2.5 pluggy==0.13.1", "pytest==7.4.4 pluggy==1.0.0"]
)
def test_the_plugin_works_in_an_old_pytest(versions, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--target", tmp_path / "old", *versions.split())
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    (tmp_path / "test_it.py").write_text(
        "def test_unrelated(): pass\ndef test_failing(kafka): assert not kafka.bootstrap_servers\n"
    )
    only_ours = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(tmp_path / "old")}
    command = [sys.executable, "-m", "pytest", "-p", "wirebroker.testing.plugin", "test_it.py"]

    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | only_ours, capture_output=True, text=True
    )

    assert versions.replace("==", "-").split()[1] in done.stdout, done.stderr
    assert "1 failed, 1 passed" in done.stdout
    assert "Last Kafka requests" in done.stdout
