# SPDX-License-Identifier: GPL-2.0
"""One of the guests' networks: an Ethernet hub, in a QEMU of its own so any node may die."""

import socket
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .monitor import Monitor
from .qemu import Qemu


class Hub:
    def __init__(self, ports: Sequence[str], log: Path) -> None:
        # Abstract sockets leave no file behind, however the lab ends.
        self._prefix = f"rdmasock-lab-{uuid.uuid4().hex}"
        self._monitor = Monitor()
        options = ["-machine", "none", *self._monitor.options]
        fds = [self._monitor.far_end.fileno()]
        with self._monitor.far_end, ExitStack() as listeners:
            for port in ports:
                listener = listeners.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(f"\0{self._prefix}-{port}")
                listener.listen()
                fds.append(listener.fileno())
                options += [
                    "-netdev",
                    f"stream,id={port},server=on,addr.type=fd,addr.str={listener.fileno()}",
                    "-netdev",
                    f"hubport,id={port}-port,hubid=0,netdev={port}",
                ]
            self._qemu = Qemu(options, fds, log)

    def cable(self, port: str) -> str:
        """The -netdev backend that plugs into a port."""
        return f"stream,addr.type=unix,addr.abstract=on,addr.path={self._prefix}-{port}"

    def set_port(self, port: str, up: bool) -> None:
        """A port that is not up drops every packet, and its node cannot tell."""
        self._monitor.set_link(f"{port}-port", up)

    def close(self) -> None:
        self._qemu.kill()
        self._monitor.close()
