"""Operations that save a snapshot. What they need is imported on first use."""

import logging
import tempfile
from contextlib import ExitStack

from wirebroker.devtools.control.operation import Download, OperationContext, operation
from wirebroker.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger("wirebroker.snapshot")


@operation("GET", "/api/snapshot")
async def download_snapshot(context: OperationContext, topics: str = "") -> Download:
    """A snapshot file, for `serve --snapshot`.

    `topics` has names with commas between, in which * is any text. Without it, the file has every
    topic but the internal ones.
    """
    from wirebroker.devtools.snapshot.saving import Observer, write_snapshot

    try:
        with ExitStack() as on_failure:
            # Whole before the reply begins, so that a failure is a refusal and not a short file.
            file = on_failure.enter_context(tempfile.TemporaryFile())
            await write_snapshot(context.client, file, [topics], Observer(logger.warning))
            on_failure.pop_all()
    except OSError as error:
        message = f"Cannot write the snapshot in {tempfile.gettempdir()}: {error.strerror}."
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message) from None
    return Download("wirebroker.snapshot", file)


async def snapshot(context: OperationContext, path: str, patterns: list[str]) -> None:
    """Save a snapshot. It has no HTTP route, since a caller must not choose a file to write."""
    from wirebroker.devtools.snapshot.saving import Observer, save_snapshot

    in_thread = context.controls.host.run_in_thread
    await save_snapshot(context.client, path, patterns, Observer(logger.warning), in_thread)
