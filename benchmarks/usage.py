"""What a process has used, as Linux counts it."""

import os
import re
import time
from pathlib import Path

_SCHEDULER_CLOCK = 2


def cpu_seconds(pid: int) -> float:
    """Of all its threads, in user and kernel mode, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | _SCHEDULER_CLOCK)  # As clock_getcpuclockid() makes it.


def age_seconds(pid: int) -> float:
    """Up to a clock tick too much."""
    started_ticks = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started_ticks / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    return _status_mb(pid, "VmRSS")


def peak_resident_mb(pid: int) -> float:
    return _status_mb(pid, "VmHWM")


def _status_mb(pid: int, field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def open_descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
