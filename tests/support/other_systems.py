"""`python -m tests.support.other_systems SYSTEM ARGUMENT...` is `wirebroker ARGUMENT...`, with
the calls that macOS or Windows lacks taken away, and with the refusals that it would give.
"""

import errno
import fcntl
import os
import resource
import select
import socket
import sys
from contextlib import suppress
from types import SimpleNamespace

import trio  # noqa: F401  It and the standard library must still see Linux.

O_BINARY = 1 << 30
F_FULLFSYNC = 51
MACOS_SOFT_LIMIT, MACOS_OPEN_MAX = 256, 10240


def take_away(module, *names):
    for name in names:
        with suppress(AttributeError):
            delattr(module, name)


def like_macos():
    take_away(os, "fdatasync", "RWF_NOWAIT")
    take_away(select, "POLLRDHUP")
    take_away(socket, "MSG_MORE")
    set_limit, control = resource.setrlimit, fcntl.fcntl
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    set_limit(resource.RLIMIT_NOFILE, (MACOS_SOFT_LIMIT, hard))

    def setrlimit(kind, limits):
        if limits[0] > MACOS_OPEN_MAX:
            raise ValueError("current limit exceeds maximum limit")
        set_limit(kind, limits)

    def full_sync(descriptor, command, *rest):
        if command != F_FULLFSYNC:
            return control(descriptor, command, *rest)
        print("full sync", flush=True)
        raise OSError(errno.ENOTSUP, "as on a network share")

    resource.setrlimit, fcntl.fcntl, fcntl.F_FULLFSYNC = setrlimit, full_sync, F_FULLFSYNC


def refuse_if_open(*paths):
    """A file under any of its names, or a directory with an open file in it."""
    for descriptor in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{descriptor}"
        for path in map(os.path.realpath, paths):
            with suppress(FileNotFoundError):
                if os.readlink(link).startswith(f"{path}/") or os.path.samefile(link, path):
                    raise PermissionError(errno.EACCES, "it is in use", path)


def like_windows():
    import shutil

    shutil._use_fd_functions = False
    if hasattr(shutil, "_rmtree_impl"):
        shutil._rmtree_impl = shutil._rmtree_unsafe
    take_away(os, "fdatasync", "RWF_NOWAIT", "O_NONBLOCK", "pread", "preadv", "sendfile", "writev")
    take_away(os, "dup")
    take_away(select, "POLLRDHUP", "poll")
    take_away(socket, "MSG_MORE")
    real_open, replace, unlink = os.open, os.replace, os.unlink

    def open_file(path, flags, *rest, **options):
        if os.path.isdir(path):
            raise PermissionError(errno.EACCES, "a directory cannot be opened", path)
        assert flags & O_BINARY or not str(path).endswith((".log", "index")), "line ends change"
        return real_open(path, flags & ~O_BINARY, *rest, **options)

    def locking(descriptor, _mode, _size):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PermissionError(errno.EACCES, "Permission denied") from None

    os.O_BINARY, os.open = O_BINARY, open_file
    os.replace = os.rename = lambda *paths: refuse_if_open(*paths) or replace(*paths)
    os.unlink = os.remove = lambda path: refuse_if_open(path) or unlink(path)
    sys.modules["fcntl"] = sys.modules["resource"] = None
    sys.modules["msvcrt"] = SimpleNamespace(LK_NBLCK=2, locking=locking)


if __name__ == "__main__":
    {"macos": like_macos, "windows": like_windows}[sys.argv[1]]()
    from wirebroker.cli.main import main

    sys.exit(main(sys.argv[2:]))
