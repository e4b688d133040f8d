"""`wirebroker serve`: from flags to settings, then a broker until a signal stops it."""

import argparse
import logging
import os
import signal

from wirebroker.config.layout import MAX_BROKERS, settings_of_brokers
from wirebroker.config.settings import SettingError
from wirebroker.config.sources import gather_settings
from wirebroker.server.log_names import SpeakerFormatter
from wirebroker.server.system import STOP_SIGNALS, raise_descriptor_limit

logger = logging.getLogger("wirebroker")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Run a broker. --override goes over the flags, and they over the file."
    parser.add_argument(
        "properties", nargs="?", metavar="server.properties", help="settings, under Kafka's names"
    )
    parser.add_argument(
        "--port",
        type=_port,
        metavar="N",
        help="the default listener's port; 0 picks a free one (default: 9092)",
    )
    parser.add_argument("--data-dir", metavar="DIR", help="where logs are kept (default: ./data)")
    parser.add_argument(
        "--brokers",
        type=_broker_count,
        default=1,
        metavar="N",
        help="run a cluster of N brokers, on consecutive ports (default: 1)",
    )
    parser.add_argument(
        "--override",
        type=_pair,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting; may be repeated",
    )
    parser.set_defaults(run=run)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _broker_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_BROKERS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 1 to {MAX_BROKERS}")
    return int(text)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    return key.strip(), value


def run(options: argparse.Namespace) -> str | None:
    """Returns the line to print if the broker could not start, or could not go on."""
    # Until the broker is ready and takes these over, all that it does is safe to cut short.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    to_stderr = logging.StreamHandler()
    to_stderr.setFormatter(SpeakerFormatter())
    logging.basicConfig(handlers=[to_stderr], level=logging.INFO)
    try:
        settings = settings_of_brokers(_given_settings(options), options.brokers)
    except SettingError as error:
        return str(error)
    raise_descriptor_limit()

    from wirebroker.server.process import serve_until_signalled  # Not needed for --help.

    failure = serve_until_signalled(settings)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not spoil the exit status.
    return failure


def _given_settings(options: argparse.Namespace) -> dict[str, str]:
    overrides = dict(options.override)
    if options.data_dir is not None and "log.dir" not in overrides:
        if "," in options.data_dir:
            raise SettingError("--data-dir takes one directory; for several, set log.dirs")
        overrides.setdefault("log.dirs", options.data_dir)
    given = gather_settings(options.properties, os.environ, overrides)
    if options.port is not None and "listeners" in given:
        logger.info("--port is not used, since `listeners` replaces the default listener")
    elif options.port is not None:
        given["listeners"] = f"PLAINTEXT://localhost:{options.port}"
    return given
