"""`python -m wirebroker.container NAME ARGUMENT...` does what the script called NAME would."""

import sys
from importlib import import_module

# Each is imported only when it is run: a health check comes every few seconds.
_TOOLS = {
    "run": "start.start",
    "launch": "start.start",
    "wirebroker-start": "start.start",
    "wirebroker-health": "health.check",
    "zookeeper-server-start": "start.skip_zookeeper",
    "cub": "tools.cub",
    "kafka-broker-api-versions": "tools.broker_api_versions",
    "kafka-cluster": "tools.cluster",
    "kafka-console-consumer": "console_consumer.run",
    "kafka-console-producer": "console_producer.run",
    "kafka-topics": "topics.run",
}
_INSTEAD = {
    "kafka-consumer-groups": "wirebroker groups",
    "kafka-metadata-quorum": "wirebroker ping",
    "kafka-storage": "a data directory as it is, for it needs no formatting",
}


def main(name: str, *arguments: str) -> str | None:
    """Returns why it failed, if it did."""
    name = name.removesuffix(".sh")
    if name not in _TOOLS:
        instead = _INSTEAD.get(name, "Kafka's own from another container")
        return f"{name} needs a JVM, which this image lacks: use {instead}."
    module, function = _TOOLS[name].split(".")
    failure = getattr(import_module(f"wirebroker.container.{module}"), function)(arguments)
    return f"{name if module != 'start' else 'wirebroker'}: {failure}" if failure else None


sys.exit(main(*sys.argv[1:]))
