"""The script of the child process that runs protoc: one JSON request a line, until end of input."""

import faulthandler
import json
import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    sys.path.append(sys.argv[1])
    from grpc_tools import protoc

    for line in sys.stdin:
        directory, arguments, seconds, end_marker = json.loads(line)
        os.chdir(directory)
        # This timer needs neither signals nor the GIL, so it ends native code on every system.
        faulthandler.dump_traceback_later(seconds, exit=True)
        status = protoc.main(["protoc", *arguments])
        faulthandler.cancel_dump_traceback_later()
        os.chdir(os.sep)  # Windows cannot delete a working directory.
        print(f"\n{end_marker}{status}", flush=True)


if __name__ == "__main__":
    main()
