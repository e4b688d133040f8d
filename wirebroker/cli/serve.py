"""`wirebroker serve`: from flags to settings, then a broker until a signal stops it."""

import argparse
import gc
import logging
import os
import signal
from contextlib import ExitStack
from typing import TYPE_CHECKING

from wirebroker.cli import http
from wirebroker.cli.supervision import ReadyFile, stop_when_parent_exits
from wirebroker.config.per_broker import MAX_BROKERS, settings_of_brokers
from wirebroker.config.settings import SettingError
from wirebroker.config.sources import load_settings
from wirebroker.config.supported import refuse_unknown
from wirebroker.host.real.system import STOP_SIGNALS, raise_descriptor_limit
from wirebroker.server.broker_logging import BrokerNameFormatter

if TYPE_CHECKING:
    from wirebroker.devtools.seed import Seed
    from wirebroker.server.process import OnReady

logger = logging.getLogger("wirebroker")

_DIRECTORY_SETTINGS = ("log.dirs", "log.dir", "metadata.log.dir")
# Imports make many objects and little garbage: collecting them would take 7% of the start.
_GC_THRESHOLD_UNTIL_READY = 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Run a broker. --override goes over the flags, and they over the file."
    parser.add_argument(
        "properties", nargs="?", metavar="server.properties", help="settings, under Kafka's names"
    )
    parser.add_argument(
        "--port",
        type=http.port_number,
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
    parser.add_argument(
        "--seed", metavar="FILE", help="topics and records for a new data directory: YAML or TOML"
    )
    parser.add_argument(
        "--snapshot", metavar="FILE", help="what `snapshot save` wrote, for a new data directory"
    )
    parser.add_argument(
        "--ready-file", metavar="FILE", help="once ready, write the addresses and pid there as JSON"
    )
    parser.add_argument(
        "--exit-with-parent", action="store_true", help="stop when the parent process ends"
    )
    parser.add_argument(
        "--exit-with-pid", type=_process_id, metavar="PID", help="stop when that process ends"
    )
    parser.add_argument(
        "--strict-settings", action="store_true", help="refuse an unknown setting, rather than warn"
    )
    parser.add_argument(
        "--ephemeral", action="store_true", help="keep nothing: data goes when the broker stops"
    )
    parser.add_argument("--log-requests", action="store_true", help="log a line for each request")
    parser.add_argument(
        "--chaos",
        type=_seed,
        metavar="SEED",
        help="every two seconds or so, cause a fault that a healthy cluster may cause",
    )
    parser.add_argument(
        "--no-diagnostics",
        action="store_true",
        help="with --http-port, keep no group history and look for no findings",
    )
    http.add_arguments(parser)
    parser.set_defaults(run=run)


def _broker_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_BROKERS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 1 to {MAX_BROKERS}")
    return int(text)


def _seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of up to 18 digits")
    return int(text)


def _process_id(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a process id")
    return int(text)


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    return key.strip(), value


def run(options: argparse.Namespace, on_ready: "OnReady | None" = None) -> str | None:
    """Returns the line to print if the broker could not start, or could not go on."""
    cleanup = ExitStack()
    # Until the broker is ready and takes these over, all that it does is safe to cut short.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: _quit(cleanup))
    to_stderr = logging.StreamHandler()
    to_stderr.setFormatter(BrokerNameFormatter())
    logging.basicConfig(handlers=[to_stderr], level=logging.INFO)
    with cleanup:
        try:
            failure = _serve(options, on_ready, cleanup)
        except SettingError as error:
            return str(error)
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C must not spoil the exit status.
    return failure


def _quit(cleanup: ExitStack) -> None:
    try:
        cleanup.close()
    finally:
        os._exit(0)


def _serve(
    options: argparse.Namespace, on_ready: "OnReady | None", cleanup: ExitStack
) -> str | None:
    has_http = options.http_port is not None or options.registry_port is not None
    if options.http_host is not None and not has_http:
        raise SettingError("--http-host needs --http-port or --registry-port")
    if options.exit_with_parent or options.exit_with_pid:
        stop_when_parent_exits(options.exit_with_pid)
    ready_file = None if options.ready_file is None else ReadyFile(options.ready_file, cleanup)
    seed, topics = _seeds(options)
    given = _given_settings(options, seed.settings if seed else {})
    if options.strict_settings:
        refuse_unknown(given)
    if options.ephemeral:
        given = _ephemeral(given, options, cleanup)
    if options.snapshot is not None and given.get("zookeeper.connect"):
        raise SettingError("--snapshot needs every broker in this process, so not ZooKeeper")
    settings = settings_of_brokers(given, options.brokers)
    raise_descriptor_limit()
    gc.set_threshold(_GC_THRESHOLD_UNTIL_READY)

    from wirebroker.server.process import serve_until_signalled  # Not needed for --help.

    before_ready = ready_file.write if ready_file else None
    intercepts = options.log_requests or has_http or options.chaos is not None
    if not (options.ephemeral or intercepts or options.snapshot is not None or seed or topics):
        return serve_until_signalled(settings, None, before_ready, on_ready)

    from wirebroker.cli.serve_with_devtools import run_with_devtools

    return serve_until_signalled(
        settings,
        lambda tasks: tasks.start(run_with_devtools, settings, options, seed, topics, ready_file),
        before_ready,
        on_ready,
    )


def _seeds(options: argparse.Namespace) -> tuple["Seed | None", "Seed | None"]:
    """That of --seed, and that of KAFKA_CREATE_TOPICS."""
    listed = os.environ.get("KAFKA_CREATE_TOPICS", "").strip()
    if options.seed is None and not listed:
        return None, None

    from wirebroker.devtools.seed import parse_create_topics, read_seed

    separator = os.environ.get("KAFKA_CREATE_TOPICS_SEPARATOR") or ","
    seed = None if options.seed is None else read_seed(options.seed)
    return seed, parse_create_topics(listed, separator) if listed else None


def _ephemeral(
    given: dict[str, str], options: argparse.Namespace, cleanup: ExitStack
) -> dict[str, str]:
    from tempfile import TemporaryDirectory

    if options.data_dir is not None:
        raise SettingError("--ephemeral keeps nothing, so it takes no --data-dir")
    if given.get("zookeeper.connect"):
        raise SettingError("--ephemeral keeps nothing, and ZooKeeper would: use one or the other")
    if unused := [name for name in _DIRECTORY_SETTINGS if name in given]:
        logger.info("--ephemeral does not use %s", " or ".join(unused))
    kept = {name: value for name, value in given.items() if name not in unused}
    directory = TemporaryDirectory(prefix="wirebroker-", ignore_cleanup_errors=True)
    return kept | {"log.dirs": cleanup.enter_context(directory)}


def _given_settings(options: argparse.Namespace, seeded: dict[str, str]) -> dict[str, str]:
    overrides = dict(options.override)
    if options.data_dir is not None and "log.dir" not in overrides:
        if "," in options.data_dir:
            raise SettingError("--data-dir takes one directory; for several, set log.dirs")
        overrides.setdefault("log.dirs", options.data_dir)
    at_port = {} if options.port is None else {"listeners": f"PLAINTEXT://localhost:{options.port}"}
    given = load_settings(options.properties, os.environ, overrides, at_port | seeded)
    if at_port and given["listeners"] != at_port["listeners"]:
        logger.info("--port is not used, since `listeners` replaces the default listener")
    return given
