"""What a process may ask of its operating system, where Linux, macOS and Windows differ."""

import signal
from contextlib import suppress

# Windows sends no SIGTERM. Ctrl-Break is what another program can send there.
STOP_SIGNALS: tuple[signal.Signals, ...] = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)
)
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup
    STOP_SIGNALS += (signal.SIGHUP,)

_PLENTY_OF_DESCRIPTORS = 2**20
_DESCRIPTORS_ON_MACOS = 10240  # OPEN_MAX, which it grants though it refuses its own hard limit.
_DESCRIPTORS_ON_WINDOWS = 8192  # The most that its C library hands out.


def descriptor_limit() -> int:
    try:
        import resource
    except ImportError:
        return _DESCRIPTORS_ON_WINDOWS
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _PLENTY_OF_DESCRIPTORS if limit == resource.RLIM_INFINITY else limit


def raise_descriptor_limit() -> None:
    """The usual soft limit of 1,024 is only there for programs that call select()."""
    try:
        import resource
    except ImportError:
        return
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, max(descriptor_limit(), _DESCRIPTORS_ON_MACOS)):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
