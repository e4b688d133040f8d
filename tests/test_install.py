"""The package, installed as users install it, away from this checkout."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from compat_tests.harness.toolchains import require

ROOT = Path(__file__).parent.parent
UNCOMPILED = "Running uncompiled"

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
    (console,) = (tmp_path / "venv").glob("lib/*/site-packages/wirebroker/web/console")
    assert len(list(console.rglob("*"))) == len(list(checkout.glob("wirebroker/web/console/**/*")))
    assert UNCOMPILED not in log_of_a_round_trip(program, tmp_path)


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
