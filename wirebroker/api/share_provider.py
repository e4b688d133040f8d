"""How handlers reach the code of share groups, which is loaded only when it is first needed."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from wirebroker.share.service import ShareService


class ShareProvider(Protocol):
    @property
    def room(self) -> "ShareService": ...

    def has_left(self, caller: object) -> bool:
        """Whether that caller's connection has closed, which ends the sessions that it opened."""

    def note_clock_jump(self) -> None: ...
