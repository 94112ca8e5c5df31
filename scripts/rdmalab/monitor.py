# SPDX-License-Identifier: GPL-2.0
"""A running QEMU's human monitor, for pulling its cables."""

import socket
import threading

from .errors import LabError

PROMPT = b"(qemu) "


class Monitor:
    def __init__(self) -> None:
        self._socket, self.far_end = socket.socketpair()
        self._lock = threading.Lock()
        self._greeted = False

    @property
    def options(self) -> list[str]:
        """Those of a QEMU that inherits `far_end`."""
        chardev = f"socket,id=cables,fd={self.far_end.fileno()}"
        return ["-chardev", chardev, "-mon", "chardev=cables,mode=readline"]

    def set_link(self, name: str, up: bool) -> None:
        """A network card loses its carrier. Anything else drops its packets without a word."""
        with self._lock:
            if not self._greeted:
                self._read_answer()
                self._greeted = True
            self._socket.sendall(f"set_link {name} {'on' if up else 'off'}\n".encode())
            if b"Error" in (answer := self._read_answer()):
                raise LabError(f"QEMU could not set the link {name}: {answer!r}")

    def _read_answer(self) -> bytes:
        answer = b""
        while not answer.endswith(PROMPT):
            if not (more := self._socket.recv(4096)):
                raise LabError("QEMU has ended")
            answer += more
        return answer

    def close(self) -> None:
        self._socket.close()
