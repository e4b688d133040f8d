"""What can be wrong with a stored log, and what `recovery` will do about it."""

from enum import Enum
from typing import NamedTuple

from wirebroker.log.checkpoint import CHECKPOINT_FILE


class RecoveryAction(Enum):
    CUT = "At its next start the broker cuts the log here, and moves the rest to set-aside/."
    TRIMMED = "At its next start the broker moves the rest of this file to set-aside/."
    BEYOND_CUT = "This goes to set-aside/ with the damage before it."
    UNREAD = (
        "The broker does not read this part at start, so consumers meet the damage. To have the "
        f"log cut here instead, stop the broker and remove {CHECKPOINT_FILE}."
    )
    SERVED = "The broker serves the batch as it is, and consumers may fail on it."
    REBUILT = "The broker rebuilds it from the log."
    REREAD = "At its next start the broker reads the whole log, and rebuilds what it needs."
    SHORTENED = "At its next start the broker reads the whole log, and reports the lost offsets."
    ADVANCED = "At its next start the broker moves the log's start up to here."
    BELIEVED = f"The broker believes it. To have it rebuilt, stop it and remove {CHECKPOINT_FILE}."
    FORGOTTEN = "Should the broker need it, it forgets the producers that wrote only before it."
    MISLEADING = "The broker may believe it. Stop the broker and remove the file."
    REWRITTEN = "At its next start the broker writes it again."
    NO_START = "The broker does not start on this directory."
    OFFLINE = "If the broker meets the same error, it takes the directory offline."


class Problem(NamedTuple):
    path: str
    position: int
    what: str
    fate: RecoveryAction
