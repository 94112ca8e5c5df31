# SPDX-License-Identifier: GPL-2.0
"""A client and a server, in the lab or not, made ready for traffic between them."""

import itertools
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from hosts import Host, Hosts
from rdmalab import Job, Lab, Node
from rdmalab.paths import BUILD, SCRIPTS, TOP


def tool(in_lab: bool, *command: str, text: str = "") -> str:
    """Runs a program here, at the project's top. The lab's are in its toolchain root."""
    enter = [str(SCRIPTS / "enter")] * in_lab
    return subprocess.check_output([*enter, *command], input=text, text=True, cwd=TOP)


def build(in_lab: bool, name: str) -> Path:
    """Compiles tests/bench/NAME.c."""
    program = BUILD / "bench-programs" / name
    tool(in_lab, "make", "-sC", "tests/bench", f"../../{program.relative_to(TOP)}")
    return program


@contextmanager
def started(node: Node | Host, command: str) -> Iterator[Job]:
    """A job that does not outlast the block."""
    job = node.start(command)
    try:
        yield job
    finally:
        if job.running:
            job.kill()


class Testbed(ExitStack):
    """Leaving it undoes what was done to the nodes."""

    def __init__(self, lab: Lab | Hosts) -> None:
        super().__init__()
        self.in_lab = isinstance(lab, Lab)
        self.client, self.server = self.nodes = lab.client, lab.oss1
        # A closed port stays taken for a while, so each run has its own.
        self.ports = itertools.count(17000)
        with ExitStack() as undo:
            self.folders = {}
            for node in self.nodes:
                self.folders[node] = folder = node.run("mktemp -d").strip()
                undo.callback(node.run, f"rm -r {shlex.quote(folder)}")
            self.install("find-port")
            self.devices = {
                node: node.run(f"{self.path(node, 'find-port')} {node.address}").split()
                for node in self.nodes
            }
            self.push(undo.pop_all())

    def path(self, node: Node | Host, name: str) -> str:
        """A file in the node's scratch folder, quoted for its shell."""
        return shlex.quote(f"{self.folders[node]}/{name}")

    def install(self, name: str) -> None:
        """Builds tests/bench/NAME.c, and puts it in the scratch folders."""
        program = build(self.in_lab, name)
        for node in self.nodes:
            node.put(program, f"{self.folders[node]}/{name}")

    def override(self, path: str, value: object) -> None:
        """Gives a setting's file this value on both nodes."""
        for node in self.nodes:
            if old := node.run(f"cat {path}", check=False):
                self.callback(node.write, path, old)
            else:
                folder = PurePosixPath(path).parent
                self.callback(node.run, f"rm {path} && rmdir --ignore-fail-on-non-empty {folder}")
            node.write(path, f"{value}\n")

    def device_bytes(self, node: Node | Host, direction: str) -> int:
        """What the node's RDMA port has sent ("xmit") or received ("rcv")."""
        device, port = self.devices[node]
        counter = f"/sys/class/infiniband/{device}/ports/{port}/counters/port_{direction}_data"
        return 4 * int(node.read(counter))
