"""Operations that save a snapshot. What they need is imported on first use."""

import logging
import tempfile
from contextlib import ExitStack
from typing import TYPE_CHECKING

from wirebroker.devtools.control.operation import Download, OperationContext, operation
from wirebroker.protocol.errors import ApiError, ErrorCode

if TYPE_CHECKING:
    from wirebroker.schema_registry.client.client import RegistryClient

logger = logging.getLogger("wirebroker.snapshot")


@operation("GET", "/api/snapshot")
async def download_snapshot(context: OperationContext, topics: str = "") -> Download:
    """A snapshot file, for `serve --snapshot`.

    `topics` has names with commas between, in which * is any text. Without it, the file has every
    topic but the internal ones. It also has the registered schemas that its records name.
    """
    from wirebroker.devtools.snapshot.saving import Observer, write_snapshot

    try:
        with ExitStack() as on_failure:
            # Whole before the reply begins, so that a failure is a refusal and not a short file.
            file = on_failure.enter_context(tempfile.TemporaryFile())
            observer = Observer(logger.warning)
            await write_snapshot(context.client, file, [topics], observer, _registry(context))
            on_failure.pop_all()
    except OSError as error:
        message = f"Cannot write the snapshot in {tempfile.gettempdir()}: {error.strerror}."
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message) from None
    return Download("wirebroker.snapshot", file)


async def snapshot(context: OperationContext, path: str, patterns: list[str]) -> None:
    """Save a snapshot. It has no HTTP route, since a caller must not choose a file to write."""
    from wirebroker.devtools.snapshot.saving import Observer, save_snapshot

    in_thread = context.controls.host.run_in_thread
    observer = Observer(logger.warning)
    await save_snapshot(context.client, path, patterns, observer, _registry(context), in_thread)


def _registry(context: OperationContext) -> "RegistryClient | None":
    return context.controls.registry.client if context.controls.registry else None
