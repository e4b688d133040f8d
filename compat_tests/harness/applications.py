"""Kafka Streams applications and Connect workers, as child processes."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from compat_tests.harness.toolchains import built_once, java_command, kafka_jars, require, run

_SOURCES = sorted((Path(__file__).parents[1] / "drivers" / "streams").glob("*.java"))
_CONNECTOR_SERVICES = "META-INF/services/org.apache.kafka.connect.source.SourceConnector"


def _build(into: Path) -> None:
    run([require("javac"), "-proc:none", "-cp", kafka_jars() / "*", "-d", into, *_SOURCES])
    services = into / _CONNECTOR_SERVICES
    services.parent.mkdir(parents=True)
    services.write_text("LineSource\n")


@contextmanager
def application(
    main_class: str, directory: Path, settings: Mapping[str, object], *args: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Its first argument is a file of the settings. A failure shows the end of what it printed."""
    directory.mkdir(exist_ok=True)
    properties, output = directory / "settings.properties", directory / "output.txt"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    classes = built_once("streams-driver", _SOURCES, _build)
    # RocksDB unpacks its library there, and a process that is killed would leave it behind.
    command = java_command(
        main_class, classpath=[classes], options=[f"-Djava.io.tmpdir={directory}"]
    )
    with (
        output.open("ab") as printed,
        subprocess.Popen(
            [*command, properties, *args], stdin=subprocess.PIPE, stdout=printed, stderr=printed
        ) as process,
    ):
        try:
            yield process
        except Exception as error:
            error.add_note(f"{main_class} printed:\n{output.read_text('utf-8', 'replace')[-6000:]}")
            raise
        finally:
            process.kill()
