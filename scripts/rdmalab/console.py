# SPDX-License-Identifier: GPL-2.0
"""A node's console log, which spans all its power cycles."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .channel import Channel
from .errors import KernelReport, Timeout

FLUSH_TIMEOUT = 20
REPORT_LINES = 40

REPORT = re.compile(
    r"WARNING:|\bBUG\b|\bOops\b|Kernel panic|rust_kernel: panicked|general protection fault, "
    r"|-\[ cut here \]-|Call Trace:|blocked (in I/O wait )?for more than \d+ seconds"
    r"|detected (expedited )?stall|(soft|hard) (lockup|LOCKUP)|\b(KASAN|KCSAN|KFENCE|UBSAN):"
    r"|refcount_t:|list_(add|del) corruption|suspected memory leaks"
    r"|unregister_netdevice: waiting for"
)


class Console:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_bytes(b"")

    def read(self) -> str:
        return self.path.read_text(errors="replace")

    def flush(self, channel: Channel) -> None:
        """Waits for all that the kernel has logged, since a thread of its own prints it."""
        marker = f"lab: flushed {uuid.uuid4().hex[:8]}"
        channel.call("log", data=marker.encode(), timeout=FLUSH_TIMEOUT)
        deadline = time.monotonic() + FLUSH_TIMEOUT
        while marker not in self.read():
            if time.monotonic() > deadline:
                raise Timeout(f"{self.path} is stuck")
            time.sleep(0.005)

    def first_report(self) -> str | None:
        text = self.read()
        if not (found := REPORT.search(text)):
            return None
        lines = text[text.rfind("\n", 0, found.start()) + 1 :].splitlines()
        return "\n".join([f"the kernel of {self.path.stem} reported:", *lines[:REPORT_LINES]])


@contextmanager
def checked(consoles: list[Console]) -> Iterator[None]:
    """Raises the kernels' reports at the end, on top of any error that they may explain."""
    try:
        yield
    finally:
        if reports := [report for console in consoles if (report := console.first_report())]:
            raise KernelReport("\n".join(reports))
