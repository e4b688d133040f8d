"""Process signals and descriptor limits, which differ between Linux, macOS and Windows."""

import signal
from contextlib import suppress

# Windows has no SIGTERM. Another program can send Ctrl-Break (SIGBREAK) instead.
STOP_SIGNALS: tuple[signal.Signals, ...] = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)
)
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup
    STOP_SIGNALS += (signal.SIGHUP,)

_DESCRIPTORS_IF_UNLIMITED = 2**20
_DESCRIPTORS_ON_MACOS = 10240  # OPEN_MAX. macOS allows this, but rejects its own hard limit.
_DESCRIPTORS_ON_WINDOWS = 8192  # The limit of the Windows C runtime.


def descriptor_limit() -> int:
    try:
        import resource
    except ImportError:
        return _DESCRIPTORS_ON_WINDOWS
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _DESCRIPTORS_IF_UNLIMITED if limit == resource.RLIM_INFINITY else limit


def raise_descriptor_limit() -> None:
    """Raise the soft limit. The usual 1,024 exists only for programs that call select()."""
    try:
        import resource
    except ImportError:
        return
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, max(descriptor_limit(), _DESCRIPTORS_ON_MACOS)):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return
