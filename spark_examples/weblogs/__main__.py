"""`wirebroker-weblogs`, `python -m spark_examples.weblogs`, and the script for spark-submit."""

import logging
import signal
import sys
from collections.abc import Sequence

from spark_examples.preflight import SetupError

_PACKAGES = {"confluent_kafka", "javaproperties", "matplotlib", "pyspark", "rich"}


def main(arguments: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("spark_examples").setLevel(logging.INFO)
    try:
        _run(arguments)
    except ModuleNotFoundError as error:
        if error.name not in _PACKAGES:
            raise
        complaint = f"{error.name} is not installed: run `pip install {error.name}`"
    except (SetupError, OSError) as error:
        complaint = str(error)
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(f"weblogs: {complaint}", file=sys.stderr)
    return 1


def _run(arguments: Sequence[str] | None) -> None:
    from confluent_kafka import KafkaException

    from spark_examples.weblogs import commands
    from spark_examples.weblogs.options import parse_options

    options = parse_options(arguments)
    try:
        getattr(commands, options.command)(options)
    except KafkaException as error:
        raise SetupError(error.args[0].str()) from error


def command() -> int:
    """`main`, for a process of its own."""
    for ending in (signal.SIGTERM, signal.SIGHUP):  # As Ctrl-C, so that children are stopped too.
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    return main()


if __name__ == "__main__":
    sys.exit(command())
