"""The options that all the examples share."""

import argparse
from pathlib import Path


def add_broker_option(
    parser: argparse.ArgumentParser, default: str | None = "localhost:9092"
) -> None:
    parser.add_argument(
        "--bootstrap-servers",
        default=default,
        metavar="HOST:PORT",
        help=f"the brokers, with commas between (default: {default or 'start one'})",
    )


def add_spark_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--master", metavar="URL", help="Spark's master (default: local[*])")
    parser.add_argument(
        "--jars", type=Path, metavar="DIR", help="take the Kafka connector from here, offline"
    )
