"""The stream's state after each batch, in `OUTPUT/state/BATCH`: its progress and open windows."""

from pyspark.sql import DataFrame, SparkSession

from spark_examples.weblogs import tables
from spark_examples.weblogs.progress import Progress
from spark_examples.weblogs.storage import Storage
from spark_examples.weblogs.windows import Windowing

WINDOWS, _PROGRESS = "windows", "progress.json"


class StateStore:
    def __init__(self, spark: SparkSession, storage: Storage, output: str) -> None:
        self._spark = spark
        self._storage = storage
        self._directory = f"{output}/state"

    def progress(self, batch: int) -> Progress | None:
        path = f"{self._directory}/{batch}/{_PROGRESS}"
        return Progress.decode(self._storage.read(path)) if self._storage.exists(path) else None

    def windows(self, batch: int, windowing: Windowing) -> DataFrame:
        path = f"{self._directory}/{batch}/{WINDOWS}"
        return tables.read_files(self._spark, [path], windowing.columns)

    def save(self, batch: int, progress: Progress, prepared: str) -> None:
        """The directory `prepared` has its windows. It replaces an earlier attempt's."""
        self._storage.write(f"{prepared}/{_PROGRESS}", progress.encode())
        self._storage.delete(f"{self._directory}/{batch}")
        self._storage.move(prepared, f"{self._directory}/{batch}")

    def delete_before(self, batch: int) -> None:
        for each in self._storage.find(f"{self._directory}/[0-9]*"):
            if int(each.name) < batch:
                self._storage.delete(each.path)
