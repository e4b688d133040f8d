"""The stream's state after each batch, in `OUTPUT/state/BATCH`: its progress and open windows."""

import uuid

from spark_examples.preflight import SetupError
from spark_examples.weblogs.progress import Progress
from spark_examples.weblogs.storage import Storage

WINDOWS, _PROGRESS = "windows", "progress.json"


class StateStore:
    def __init__(self, storage: Storage, output: str) -> None:
        self._storage = storage
        self._output = output
        self._directory = f"{output}/state"
        self._token = uuid.uuid4().hex

    def take_over(self) -> None:
        """The latest stream to start is the one that may save. A lock would outlive a crash."""
        self._storage.delete(f"{self._directory}/writer")
        self._storage.write(f"{self._directory}/writer", self._token)

    def progress(self, batch: int) -> Progress | None:
        path = f"{self._directory}/{batch}/{_PROGRESS}"
        return Progress.decode(self._storage.read(path)) if self._storage.exists(path) else None

    def windows_of(self, batch: int) -> str:
        return f"{self._directory}/{batch}/{WINDOWS}"

    def require_writer(self) -> None:
        if self._storage.read(f"{self._directory}/writer") != self._token:
            raise SetupError(f"another stream has taken over {self._output}")

    def save(self, batch: int, progress: Progress, prepared: str) -> None:
        """The directory `prepared` has its windows. It replaces an earlier attempt's."""
        self._storage.write(f"{prepared}/{_PROGRESS}", progress.encode())
        self.require_writer()
        self._storage.delete(f"{self._directory}/{batch}")
        self._storage.move(prepared, f"{self._directory}/{batch}")

    def delete_before(self, batch: int) -> None:
        for each in self._storage.find(f"{self._directory}/[0-9]*"):
            if int(each.name) < batch:
                self._storage.delete(each.path)
