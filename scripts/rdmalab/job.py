# SPDX-License-Identifier: GPL-2.0
"""A command on a node, as the host sees it."""

import signal
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .errors import CommandFailed, LabError, NodeDown, Timeout

SHOWN_OUTPUT = 8000


class Line(NamedTuple):
    time: float
    """The host's time.monotonic() when the line arrived."""
    text: str
    stream: str


class Job:
    def __init__(self, title: str, send_signal: Callable[[int], None]) -> None:
        self._title = title
        self._send_signal = send_signal
        self._changed = threading.Condition()
        self._output = {"stdout": bytearray(), "stderr": bytearray()}
        self._unfinished = {"stdout": b"", "stderr": b""}
        self._lines: list[Line] = []
        self._searched = 0
        self._end: tuple[str, Any] | None = None

    @property
    def stdout(self) -> str:
        return self._output["stdout"].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._output["stderr"].decode(errors="replace")

    @property
    def lines(self) -> list[Line]:
        return list(self._lines)

    @property
    def running(self) -> bool:
        return self._end is None

    @property
    def status(self) -> int | None:
        """The exit status, or minus the signal; None if the command has not exited."""
        return self._end[1] if self._end and self._end[0] == "result" else None

    def wait(self, timeout: float = 60, check: bool = True) -> str:
        """Returns stdout. After a timeout the command goes on."""
        status = self.result(timeout)
        if check and status != 0:
            message = self._describe(f"ended with status {status}")
            raise CommandFailed(message, status, self.stdout, self.stderr)
        return self.stdout

    def wait_or_kill(self, timeout: float, check: bool) -> str:
        """As `wait`, but a command that overruns is not left running."""
        try:
            return self.wait(timeout, check)
        except Timeout:
            self.kill()
            raise

    def wait_for(self, text: str, timeout: float = 60) -> Line:
        """Returns the next line with the text, after the one that the last call returned."""
        deadline = time.monotonic() + timeout
        with self._changed:
            index = self._searched
            while True:
                for line in self._lines[index:]:
                    index += 1
                    if text in line.text:
                        self._searched = index
                        return line
                if not self.running:
                    ending = f"ended with status {self.result(0)} and did not print {text!r}"
                    raise LabError(self._describe(ending))
                if not self._changed.wait(deadline - time.monotonic()):
                    raise Timeout(self._describe(f"did not print {text!r} in {timeout} s"))

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signals the command's process group."""
        self._send_signal(number)

    def result(self, timeout: float) -> Any:
        with self._changed:
            end = self._changed.wait_for(lambda: self._end, timeout)
        if end is None:
            raise Timeout(self._describe(f"did not end in {timeout} s"))
        kind, value = end
        if kind == "down":
            raise NodeDown(self._describe("was cut short: the node is down"))
        if kind == "error":
            raise LabError(self._describe(f"failed: {value}"))
        return value

    def deliver(self, kind: str, value: object = None, data: bytes = b"") -> None:
        """Takes one message from the guest."""
        with self._changed:
            if kind in self._output:
                self._output[kind] += data
                *whole, self._unfinished[kind] = (self._unfinished[kind] + data).split(b"\n")
                self._add_lines(kind, whole)
            elif self._end is None:
                for stream, rest in self._unfinished.items():
                    self._add_lines(stream, [rest] if rest else [])
                self._end = kind, value
            self._changed.notify_all()

    def _add_lines(self, stream: str, lines: list[bytes]) -> None:
        now = time.monotonic()
        self._lines += [Line(now, line.decode(errors="replace"), stream) for line in lines]

    def _describe(self, what: str) -> str:
        parts = [f"{self._title} {what}"]
        for name, text in ("stdout", self.stdout), ("stderr", self.stderr):
            if text:
                parts.append(f"--- {name}\n{text[-SHOWN_OUTPUT:].rstrip()}")
        return "\n".join(parts)
