"""Read, process, write: the same job under each of Kafka's three delivery guarantees.

    python -m examples.delivery exactly-once --source words --sink shouts

`--crash-at` kills the program in the middle of one record, to show what each guarantee then does.
"""

import argparse
import os
import signal
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaException, Message, Producer


class Job:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        name = f"{options.source}-to-{options.sink}"
        connection = {"bootstrap.servers": options.bootstrap_servers}
        self.consumer = Consumer(
            {
                **connection,
                "group.id": name,
                # A static member takes over from its dead self at once, with no timeout to wait.
                "group.instance.id": name,
                "enable.auto.commit": False,
                "auto.offset.reset": "earliest",
                "isolation.level": "read_committed",
            }
        )
        self.consumer.subscribe([options.source])
        if options.guarantee == "exactly-once":
            self.producer = Producer({**connection, "transactional.id": name})
            self.producer.init_transactions()  # This aborts whatever an earlier run left open.
        else:
            self.producer = Producer({**connection, "enable.idempotence": True})

    def write_result(self, message: Message) -> None:
        """Returns once the broker has acknowledged it."""
        reports: list[Message] = []
        self.producer.produce(
            self._options.sink,
            key=message.key(),
            value=(message.value() or b"").upper(),
            on_delivery=lambda _error, report: reports.append(report),
        )
        self.producer.flush()
        if reports[0].error():
            raise KafkaException(reports[0].error())

    def crash_if_asked(self, message: Message) -> None:
        if message.offset() == self._options.crash_at:
            os.kill(os.getpid(), signal.SIGKILL)


def at_most_once(job: Job, message: Message) -> None:
    job.consumer.commit(message=message, asynchronous=False)
    job.crash_if_asked(message)  # The record counts as read, and its result is never written.
    job.write_result(message)


def at_least_once(job: Job, message: Message) -> None:
    job.write_result(message)
    job.crash_if_asked(message)  # The result is written, and the next run will write it again.
    job.consumer.commit(message=message, asynchronous=False)


def exactly_once(job: Job, message: Message) -> None:
    job.producer.begin_transaction()
    job.write_result(message)
    job.crash_if_asked(message)  # The result is written, but no read_committed reader will see it.
    positions = job.consumer.position(job.consumer.assignment())
    job.producer.send_offsets_to_transaction(positions, job.consumer.consumer_group_metadata())
    job.producer.commit_transaction()


GUARANTEES: dict[str, Callable[[Job, Message], None]] = {
    "at-most-once": at_most_once,
    "at-least-once": at_least_once,
    "exactly-once": exactly_once,
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Copy one topic to another, in upper case.")
    parser.add_argument("guarantee", choices=GUARANTEES)
    parser.add_argument("--source", required=True, metavar="TOPIC")
    parser.add_argument("--sink", required=True, metavar="TOPIC")
    parser.add_argument("--bootstrap-servers", default="localhost:9092")
    parser.add_argument("--crash-at", type=int, metavar="OFFSET", help="die during this record")
    parser.add_argument("--stop-after", type=int, metavar="OFFSET", help="end after this record")
    options = parser.parse_args()
    job = Job(options)
    try:
        while True:
            message = job.consumer.poll(1)
            if message is None:
                continue
            if message.error():
                raise SystemExit(f"cannot read {options.source}: {message.error()}")
            GUARANTEES[options.guarantee](job, message)
            if message.offset() == options.stop_after:
                break
    except KeyboardInterrupt:
        pass
    finally:
        job.consumer.close()


if __name__ == "__main__":
    main()
