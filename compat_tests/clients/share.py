"""Java's share consumers, all in one JVM."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from compat_tests.clients.client import unique
from compat_tests.harness.toolchains import built_once, java_command, kafka_jars, require, run
from compat_tests.harness.waiting import settled

_SOURCE = Path(__file__).parent.parent / "drivers" / "share" / "ShareDriver.java"


class ShareDriver:
    def __init__(self) -> None:
        def build(into: Path) -> None:
            run([require("javac"), "-proc:none", "-cp", kafka_jars() / "*", "-d", into, _SOURCE])

        classes = built_once("share-driver", [_SOURCE], build)
        command = java_command("ShareDriver", classpath=[classes])
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def call(self, *words: str, settings: Mapping[str, object] | None = None) -> list[str]:
        pairs = (f"{name}={value}" for name, value in (settings or {}).items())
        print(*words, *pairs, file=self._process.stdin, flush=True)
        status, _, rest = self._process.stdout.readline().partition(" ")
        assert status == "ok", f"{' '.join(words)}: {rest or 'the JVM has ended'}"
        return rest.split()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


class ShareConsumer:
    """It knows a record by its value, which has no spaces."""

    def __init__(self, driver: ShareDriver, topic: str, settings: Mapping[str, object]) -> None:
        self._driver = driver
        self.name = unique("member")
        self.is_open = True
        driver.call("open", self.name, topic, settings={"client.id": self.name, **settings})

    def poll(self) -> dict[str, int]:
        """The delivery count of each record."""
        pairs = (word.split("=") for word in self._driver.call("poll", self.name))
        return {value: int(count) for value, count in pairs}

    def take(self) -> dict[str, int]:
        return settled(self.poll)

    def acknowledge(self, verdicts: Mapping[str, str]) -> None:
        for value, verdict in verdicts.items():
            self._driver.call("acknowledge", self.name, value, verdict)
        self.commit()

    def commit(self) -> None:
        self._driver.call("commit", self.name)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._driver.call("close", self.name)
