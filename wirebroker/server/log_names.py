"""Where brokers share a process, each line of its log says whose it is."""

import logging
from contextvars import ContextVar

_speaker: ContextVar[str] = ContextVar("speaker", default="")


def speak_as(node_id: int) -> None:
    """For this task, and those that it starts."""
    _speaker.set(f"[broker {node_id}] ")


class BrokerNameFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(speaker)s%(message)s")

    def format(self, record: logging.LogRecord) -> str:
        record.speaker = _speaker.get()
        return super().format(record)
