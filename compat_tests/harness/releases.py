"""Earlier releases of the Spark examples, from this repository's history."""

import shutil
from pathlib import Path

from compat_tests.harness.toolchains import built_once, require, run

FIRST_RELEASE = "19d801c"


def first_spark_examples() -> Path:
    """A directory to run `python -m spark_examples...` in."""

    def unpack(into: Path) -> None:
        archive = into / "source.tar"
        command = [require("git"), "archive", "-o", str(archive), FIRST_RELEASE, "spark_examples"]
        run(command, cwd=Path(__file__).parents[2])
        shutil.unpack_archive(archive, into)

    return built_once(f"spark-examples-{FIRST_RELEASE}", [], unpack)
