"""The command line."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from spark_examples.flags import add_broker_option, add_spark_options
from spark_examples.weblogs import option_types as kind
from spark_examples.weblogs.contract import MAX_REJECT_SHARE

_LOGS = "files, or patterns in quotes; plain or gzip; of any common server or proxy"


def parse_options(arguments: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(
        prog="wirebroker-weblogs",
        description="Web server logs through Kafka and Spark, exactly once.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, *groups: Callable[[ArgumentParser], None]
    ) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        for add_group in groups:
            add_group(added)
        return added

    run = command(
        "run",
        "ship, stream, report and reconcile, in one go",
        *(add_spark_options, _output, _dialect, _window, _watermark, _rejects),
    )
    _cluster(run, broker=None, name=f"weblogs-{datetime.now():%Y%m%d-%H%M%S}")
    source = run.add_mutually_exclusive_group()
    source.add_argument("logs", nargs="*", default=[], metavar="LOG", help=_LOGS)
    _number(source.add_argument, "--lines", 200_000, "how many to make up, if no log is named")
    _number(run.add_argument, "--lines-per-batch", None, "the most in a micro-batch")

    generate = command("generate", "write made-up traffic, with late and broken lines")
    generate.add_argument("file", type=Path, help="a new file; gzip if its name ends in .gz")
    generate.add_argument("--format", choices=("combined", "common", "json"), default="combined")
    _number(generate.add_argument, "--lines", 200_000, "how many")
    _duration(generate, "--span", "6h", "the time that they cover, up to now")
    _duration(generate, "--max-lateness", "3h", "how far out of order a line may be")
    generate.add_argument("--seed", type=int, default=0, help="picks other traffic")

    topics = command("topics", "make the topics, add partitions, or set retention", _cluster)
    _number(topics.add_argument, "--partitions", 1, "one for each shipper")
    _number(topics.add_argument, "--replication-factor", None, "of new topics; 3 if it can be")
    for flag, what in (
        ("--window-retention", "windows"),
        ("--dead-letter-retention", "dead letters"),
    ):
        topics.add_argument(
            flag,
            type=kind.duration,
            metavar="DURATION",
            help=f"delete {what} this long after they were last written (default: keep them)",
        )

    ship = command("ship", "send the lines that have not been sent yet", _cluster)
    ship.add_argument("logs", nargs="+", metavar="LOG", help=_LOGS)
    ship.add_argument("--follow", action="store_true", help="go on as the files grow and rotate")
    ship.add_argument(
        "--partition", type=kind.whole_number, default=0, help="this shipper's own (default: 0)"
    )
    _number(ship.add_argument, "--lines-per-commit", 50_000, "the most in a transaction")

    job = (_cluster, add_spark_options)
    stream = command(
        "stream",
        "turn lines into events, dead letters and windows",
        *(*job, _output, _dialect, _window, _watermark),
    )
    pace = stream.add_mutually_exclusive_group()
    pace.add_argument("--once", action="store_true", help="stop at the topic's present end")
    pace.add_argument(
        "--interval", type=kind.duration, default="10s", help="between batches (default: 10s)"
    )
    # A batch has a fixed cost of seconds, which counts in a backlog.
    _number(stream.add_argument, "--lines-per-batch", 4_000_000, "the most in a micro-batch")
    stream.add_argument(
        "--compact", action="store_true", help="merge small Parquet files in every tenth batch"
    )

    backfill = command("backfill", "process a range as a batch job", *job, _dialect, _window)
    backfill.add_argument("into", type=kind.location, help="a new directory for its three tables")
    backfill.add_argument(
        "--offsets",
        type=kind.offset_range,
        action="append",
        default=[],
        metavar="PARTITION:FROM-TO",
        help="TO is left out; give it once for each partition (default: the whole topic)",
    )
    backfill.add_argument("--since", type=kind.moment, metavar="TIME", help="events from this time")
    backfill.add_argument("--until", type=kind.moment, metavar="TIME", help="and before this one")

    command("recount", "publish all windows again, late events included", *job, _output, _window)

    report = command("report", "show the busiest paths, and draw a chart", _cluster)
    _number(report.add_argument, "--top", 10, "how many paths")
    report.add_argument(
        "--chart", type=kind.chart_path, metavar="FILE", help="default: data/NAME/traffic.png"
    )

    command("reconcile", "check that lines in = events + dead letters", *job, _output, _rejects)

    options = parser.parse_args(arguments)
    if "output" in options and options.output is None:
        options.output = kind.location(f"data/{options.name}")
    if "offsets" in options and len(dict(options.offsets)) < len(options.offsets):
        backfill.error("--offsets names a partition twice")
    return options


def _cluster(
    parser: ArgumentParser, broker: str | None = "localhost:9092", name: str = "weblogs"
) -> None:
    add_broker_option(parser, broker)
    parser.add_argument(
        "--name",
        type=kind.pipeline_name,
        default=name,
        help="what the topics' names start with (default: %(default)s)",
    )
    parser.add_argument(
        "--client-config",
        type=kind.properties,
        default={},
        metavar="FILE",
        help="librdkafka's properties, such as those for TLS and SASL",
    )


def _output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        type=kind.location,
        metavar="DIR",
        help="a path or URI for the events and checkpoints (default: data/NAME)",
    )


def _dialect(parser: ArgumentParser) -> None:
    """What the jobs that read lines need to know."""
    parser.add_argument(
        "--time-zone", type=kind.time_zone, metavar="ZONE", help="of times that name none"
    )
    parser.add_argument(
        "--log-format",
        type=kind.log_format,
        action="append",
        default=[],
        metavar="FORMAT",
        help="your nginx log_format or Apache LogFormat; give it once for each",
    )
    parser.add_argument(
        "--json-key",
        type=kind.json_key,
        action="append",
        default=[],
        metavar="FIELD=KEY",
        help="where JSON lines have a field, as status=http.code or latency_ms=took",
    )
    parser.add_argument(
        "--latency-unit",
        choices=("s", "ms", "us"),
        help="take a whole number at a line's end as its latency; Apache's %%D is in us",
    )


def _window(parser: ArgumentParser) -> None:
    """What the jobs that compute windows, and so use the connector, need to know."""
    _duration(parser, "--window", "1m", "the length of a window")
    parser.add_argument("--by-host", action="store_true", help="keep each site's windows apart")
    parser.add_argument(
        "--connector-config",
        type=kind.properties,
        default={},
        metavar="FILE",
        help="the Java client's properties, for Spark",
    )


def _watermark(parser: ArgumentParser) -> None:
    _duration(parser, "--watermark", "10m", "how late an event may be, and still be in its window")
    parser.add_argument(
        "--idle-timeout",
        type=kind.duration,
        metavar="DURATION",
        help="stop waiting for a partition that has been silent this long (default: wait for ever)",
    )


def _rejects(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-rejects",
        type=kind.share,
        default=MAX_REJECT_SHARE,
        metavar="PERCENT",
        help=f"fail if more lines than this cannot be read (default: {MAX_REJECT_SHARE:.0%}%)",
    )


def _duration(parser: ArgumentParser, flag: str, default: str, meaning: str) -> None:
    parser.add_argument(
        flag, type=kind.duration, default=default, help=f"{meaning} (default: {default})"
    )


def _number(add: Callable[..., object], flag: str, default: int | None, meaning: str) -> None:
    shown = meaning if default is None else f"{meaning} (default: {default})"
    add(flag, type=kind.positive_number, default=default, metavar="N", help=shown)
