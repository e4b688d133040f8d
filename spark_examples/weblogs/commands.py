"""What each command does. Imports are local, so that a web server can ship without Spark."""

import gzip
import logging
import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from spark_examples.connector import launch_settings, output_to, start_session
from spark_examples.preflight import SetupError
from spark_examples.stopping import stop_requests
from spark_examples.weblogs.embedded import embedded_broker
from spark_examples.weblogs.formats.dialect import Dialect
from spark_examples.weblogs.formats.log_format import OWN_FORMAT
from spark_examples.weblogs.generator import Traffic
from spark_examples.weblogs.jvm import tuned
from spark_examples.weblogs.rotation import require_files
from spark_examples.weblogs.shipper import Shipper
from spark_examples.weblogs.topics import Topics
from spark_examples.weblogs.waiting import saying_while_busy

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    settings = launch_settings(options.master, options.jars)
    require_files(options.logs)
    local = Path("data", options.name) if "://" in options.output else Path(options.output)
    with ExitStack() as running:
        own_data = None
        if options.bootstrap_servers is None:
            own_data = local / "broker" / "data"
            options.bootstrap_servers = running.enter_context(embedded_broker(local / "broker"))
            log.info("started a broker on %s", options.bootstrap_servers)
        where = _topics(options)
        where.create()
        logs = options.logs or [str(local / "access.log")]
        if not options.logs and not Path(logs[0]).exists():
            _generate(Traffic(options.lines, timedelta(hours=6), datetime.now(UTC)), Path(logs[0]))
        shipper = Shipper(where, logs, partition=0, lines_per_commit=50_000)
        if not _ship(shipper, follow=False):
            raise KeyboardInterrupt
        # A few batches, so that there is progress to show and a watermark that moves.
        options.lines_per_batch = options.lines_per_batch or max(50_000, shipper.shipped // 8)
        spark = running.enter_context(_spark(settings, local / "spark.log"))
        if not _stream(spark, where, options, interval=None):
            raise KeyboardInterrupt
        _report(where, 10, local / "traffic.png")
        log.info("the events are in %s/events", options.output)
        _reconcile(spark, where, options, own_data)


def generate(options: Namespace) -> None:
    now, lateness = datetime.now(UTC), options.max_lateness
    traffic = Traffic(options.lines, options.span, now, options.format, options.seed, lateness)
    _generate(traffic, options.file)


def topics(options: Namespace) -> None:
    where = _topics(options)
    where.create(options.partitions, options.replication_factor)
    for topic, retention in (
        (where.windows, options.window_retention),
        (where.dead_letters, options.dead_letter_retention),
    ):
        if retention:
            where.set_retention(topic, retention)
            log.info("retention of %s: %s", topic, retention)
    log.info("partitions of %s: %d", where.lines, where.partition_count(where.lines))


def ship(options: Namespace) -> None:
    require_files(options.logs)
    where = _topics(options)
    where.create()
    shipper = Shipper(where, options.logs, options.partition, options.lines_per_commit)
    if not _ship(shipper, follow=options.follow) and not options.follow:
        raise KeyboardInterrupt


def stream(options: Namespace) -> None:
    settings, where = launch_settings(options.master, options.jars), _topics(options)
    where.create()
    with _spark(settings) as spark:
        interval = None if options.once else options.interval
        if not _stream(spark, where, options, interval) and options.once:
            raise KeyboardInterrupt


def backfill(options: Namespace) -> None:
    settings = launch_settings(options.master, options.jars)
    from spark_examples.weblogs.backfill import Backfill

    which = dict(options.offsets), options.since, options.until
    job = Backfill(_topics(options), _dialect(options), options.window, *which, options.by_host)
    job.check()
    with _spark(settings) as spark:
        for table, rows in job.write(spark, options.into).items():
            print(f"{rows:>13,}  rows in {options.into}/{table}")


def recount(options: Namespace) -> None:
    settings, where = launch_settings(options.master, options.jars), _topics(options)
    from spark_examples.weblogs.backfill import recount

    where.partition_count(where.windows)
    with _spark(settings) as spark:
        recount(spark, where, options.output, options.window, by_host=options.by_host)
    log.info("published every window to %s", where.windows)


def report(options: Namespace) -> None:
    chart = options.chart or Path("data", options.name, "traffic.png")
    _report(_topics(options), options.top, chart)


def reconcile(options: Namespace) -> None:
    settings, where = launch_settings(options.master, options.jars), _topics(options)
    where.partition_count(where.positions)
    with _spark(settings) as spark:
        _reconcile(spark, where, options)


def _topics(options: Namespace) -> Topics:
    for_connector = getattr(options, "connector_config", {})
    return Topics(options.bootstrap_servers, options.name, options.client_config, for_connector)


def _dialect(options: Namespace) -> Dialect:
    own = tuple(options.log_format), dict(options.json_key)
    return Dialect(options.time_zone, options.latency_unit, *own)


@contextmanager
def _spark(settings: Mapping[str, str], log_path: Path | None = None) -> Iterator["SparkSession"]:
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    from spark_examples.weblogs.tables import configure

    log.info("starting Spark%s", f", which logs to {log_path}" if log_path else "")
    download = ", and at first downloads its Kafka connector" * ("spark.jars.packages" in settings)
    with (
        saying_while_busy(f"Spark is starting{download}"),
        output_to(log_path) if log_path else nullcontext(),
    ):
        spark = start_session("weblogs", tuned(settings))
    with spark:
        try:
            yield configure(spark)
        except (PySparkException, Py4JJavaError) as error:
            cause = getattr(error, "java_exception", error)
            raise SetupError(f"Spark stopped: {str(cause).splitlines()[0]}") from error


def _generate(traffic: Traffic, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "xt", 6) if path.suffix == ".gz" else path.open("x") as out:
        traffic.write(out)
    log.info("wrote %s lines to %s", f"{traffic.lines:,}", path)


def _ship(shipper: Shipper, *, follow: bool) -> bool:
    with stop_requests() as stop:
        shipper.run(stop, follow=follow)
    log.info("shipped %s new lines", f"{shipper.shipped:,}")
    if shipper.unreadable:
        names = sorted(map(str, shipper.unreadable))
        raise SetupError(f"not all was shipped of {', '.join(names)}")
    return not stop.is_set()


def _stream(
    spark: "SparkSession", where: Topics, options: Namespace, interval: timedelta | None
) -> bool:
    from spark_examples.weblogs.stream import Stream

    timing = options.window, options.watermark, options.lines_per_batch, interval
    extras = options.by_host, options.idle_timeout, getattr(options, "compact", False)
    log.info("Spark has started, and reads %s", where.lines)
    return Stream(where, options.output, _dialect(options), *timing, *extras).run(spark)


def _report(where: Topics, top: int, chart: Path) -> None:
    from rich.console import Console

    from spark_examples.weblogs.report import save_chart, table
    from spark_examples.weblogs.results import stored_windows

    with stored_windows(where) as windows:
        if not any(windows):
            log.info("%s holds no window", where.windows)
            return
        Console().print(table(windows, top))
        save_chart(windows, chart)
    log.info("the chart is in %s", chart)


def _reconcile(
    spark: "SparkSession", where: Topics, options: Namespace, own_data: Path | None = None
) -> None:
    """`own_data` is that of a broker which stops with this command."""
    from spark_examples.weblogs.reconcile import reconcile

    with saying_while_busy("reconciling"):
        outcome = reconcile(spark, where, options.output, options.max_rejects)
    print(*outcome.rows(), sep="\n")
    if getattr(options, "log_format", None) and OWN_FORMAT not in outcome.formats:
        print("No line fits --log-format.")
    serve = [["wirebroker", "serve", "--data-dir", str(own_data)]] if own_data else []
    servers = "localhost:9092" if own_data else where.bootstrap_servers
    if outcome.late_events > 0:
        same = ["--bootstrap-servers", servers, "--name", where.name, "--output", options.output]
        recount = ["wirebroker-weblogs", "recount", *same]
        _print_steps("To count the late events (add any --window and --by-host)", *serve, recount)
    if outcome.dead_letters:
        read = ["wirebroker", "consume", where.dead_letters, "--bootstrap-server", servers]
        _print_steps("To read the dead letters", *serve, read)
    print(outcome.verdict, flush=True)
    if outcome.fault or outcome.has_too_many_rejects:
        raise SystemExit(1)


def _print_steps(purpose: str, *commands: list[str]) -> None:
    print(f"{purpose}:", *(f"    {shlex.join(each)}" for each in commands), sep="\n")
