# SPDX-License-Identifier: GPL-2.0
"""The host's end of tests/guest/stopwatch.py."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any, Self

from helpers.common import PORT, query, wait_until
from helpers.puppets import Puppet
from hosts import Host
from rdmalab import Lab, Node
from rdmalab.paths import TOP

OSS1_MARK, OSS2_MARK = 1, 2
# It only turns a hang into a failure.
PATIENCE = 300
# A real host has no copy of tests/guest.
PROGRAM = "stopwatch", "puppet", "dialect", "echo", "kernel_memory", "rsock"


class Stopwatch(Puppet):
    """An order that fails raises. With a `mark`, it serves at once."""

    def __init__(self, node: Node | Host, mark: int | None = None) -> None:
        self._home = f"/run/stopwatch-{uuid.uuid4()}"
        for name in PROGRAM:
            node.put(TOP / f"tests/guest/{name}.py", f"{self._home}/{name}.py")
        super().__init__(node, command=f"python3 -u {self._home}/stopwatch.py")
        self.node = node
        if mark is not None:
            self.serve(PORT, mark)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.exit()
        # The puppets of a node share the parent of their folders, so the last one removes it.
        parent = f"rmdir --ignore-fail-on-non-empty {PurePosixPath(self._folder).parent}"
        self.node.run(f"rm -r {self._home} {self._folder} && {parent}")

    def begin(self, *order: object) -> Callable[[], Any]:
        wait = super().begin(*order)

        def answer() -> Any:
            value = wait(PATIENCE)
            assert not isinstance(value, str), f"{self.node}: {order} gave {value}"
            return value

        return answer

    def since(self, moment: float, reading: float) -> float:
        """The seconds from a time of the host to a recent one of this node, whose clock drifts."""
        assert isinstance(self.node, Node)
        return self.node.clock().from_monotonic(reading) - moment

    def sockets(self) -> list[dict[str, Any]]:
        return [it for it in query(self.node, "sockets") if it["state"] != "listening"]


def await_links(count: int, *ends: Stopwatch) -> None:
    """Waits until the links that were closed or lost have been destroyed."""
    for end in ends:
        wait_until(lambda it=end: len(it.sockets()) == count, f"{count} sockets", PATIENCE)


def warm_up(client: Stopwatch, server: Stopwatch, address: str) -> None:
    """Takes the costs that come once: an emulator's translation, a network driver's pages."""
    client.connect(address, PORT, 4)
    client.exchange(256 << 10)
    client.close(4)
    await_links(0, client, server)


@contextmanager
def client_of_both_servers(lab: Lab) -> Iterator[Stopwatch]:
    """A client that is warmed up with each server, for moves of the VIP between them."""
    with (
        Stopwatch(lab.client) as client,
        Stopwatch(lab.oss1, OSS1_MARK) as first,
        Stopwatch(lab.oss2, OSS2_MARK) as second,
    ):
        warm_up(client, first, lab.oss1.address)
        warm_up(client, second, lab.vip)
        yield client
