# SPDX-License-Identifier: GPL-2.0
"""The host's end of the serial port that scripts/guest/lab-agent serves."""

import json
import socket
import struct
import threading
from contextlib import suppress
from typing import Any

from .errors import NodeDown, Timeout
from .job import Job

PATIENCE = 60


class Channel:
    def __init__(self, name: str, port: socket.socket) -> None:
        self._name = name
        self._port = port
        self._jobs: list[Job] = []
        self._sending = threading.Lock()
        self.open = True
        # Not settimeout(), which would bound the reader's wait too.
        port.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", PATIENCE, 0))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def start(self, command: str) -> Job:
        return self._request(f"`{command}`", "start", (), command.encode())

    def call(
        self, method: str, *arguments: object, data: bytes = b"", timeout: float = PATIENCE
    ) -> Any:
        return self._request(f"{method}{arguments}", method, arguments, data).result(timeout)

    def close(self) -> None:
        """Once QEMU is dead, waits until every job knows."""
        self._reader.join()
        self._port.close()

    def _request(self, title: str, method: str, arguments: tuple[object, ...], data: bytes) -> Job:
        with self._sending:
            number = len(self._jobs)
            job = Job(f"{self._name}: {title}", lambda signal: self._kill(number, signal))
            self._jobs.append(job)
            header = {"id": number, "method": method, "arguments": arguments, "size": len(data)}
            try:
                self._port.sendall(json.dumps(header).encode() + b"\n" + data)
            except BlockingIOError:
                raise Timeout(f"{self._name} took no input for {PATIENCE} s") from None
            except OSError:
                raise NodeDown(f"{self._name} is down, and cannot run {title}") from None
        return job

    def _kill(self, number: int, signal: int) -> None:
        with suppress(NodeDown):
            self._request("kill", "kill", (number, signal), b"")

    def _read(self) -> None:
        with suppress(ConnectionError), self._port.makefile("rb") as stream:
            while (line := stream.readline()).endswith(b"\n"):
                header = json.loads(line)
                data = stream.read(header["size"])
                self._jobs[header["id"]].deliver(header["kind"], header["value"], data)
        self.open = False
        with self._sending:
            for job in self._jobs:
                job.deliver("down")
