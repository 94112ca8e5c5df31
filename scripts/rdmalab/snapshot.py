# SPDX-License-Identifier: GPL-2.0
"""A booted machine, saved once. Restoring it takes a fraction of the time of a boot."""

import fcntl
import hashlib
import json
import socket
import sys
import time
from pathlib import Path
from typing import Any

from .console import Console, checked
from .errors import LabError
from .machine import Machine, blank_disk, hardware
from .paths import BUILD, TOP
from .variant import Variant

FOLDER = BUILD / "lab/snapshots"
BOOT_TIMEOUT = 300


def restore_options(cpus: int, variant: Variant) -> list[str]:
    """QEMU's options to start from the snapshot, which is made if there is none."""
    board, kind = hardware(cpus, variant), f"{variant.kernel}-{cpus}"
    inputs = [
        *board,
        *(stamp.read_text() for stamp in variant.stamps),
        # The guest has measured the rate of this host's time-stamp counter.
        Path("/proc/sys/kernel/random/boot_id").read_text(),
    ]
    path = FOLDER / f"{kind}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            for stale in FOLDER.glob(f"{kind}-*"):
                stale.unlink()
            _boot_and_save(board, FOLDER / "partial")
            (FOLDER / "partial").rename(path)
    return ["-incoming", f"file:{path.relative_to(TOP)}"]


def _boot_and_save(board: list[str], path: Path) -> None:
    console = Console(FOLDER / "boot.log")
    print(f"lab: booting the machine to be copied; console: {console.path}", file=sys.stderr)
    monitor, far = socket.socketpair()
    with checked([console]), monitor, blank_disk() as disk:
        with far:
            machine = Machine(
                "the first boot",
                board=board,
                cable="hubport,hubid=0",
                disk=disk,
                console=console.path,
                options=[
                    *("-chardev", f"socket,id=monitor,fd={far.fileno()}"),
                    *("-mon", "chardev=monitor,mode=control"),
                ],
                fds=[far.fileno()],
            )
        try:
            # Every power-on runs these, so have them in the page cache.
            warm = "tar --version; ip -V; rdma -V; mount -V; python3 -c 'import json, socket'"
            warm += "; find /lib/modules/*/kernel/drivers/infiniband/core -type f | xargs -r cksum"
            machine.channel.start(warm).wait(BOOT_TIMEOUT)
            console.flush(machine.channel)
            _save(monitor, path)
        finally:
            machine.kill()


def _save(monitor: socket.socket, path: Path) -> None:
    monitor.settimeout(BOOT_TIMEOUT)
    replies = map(json.loads, monitor.makefile())

    def execute(command: str, arguments: dict[str, object]) -> Any:
        monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        reply = next(reply for reply in replies if reply.keys() & {"return", "error"})
        if "error" in reply:
            raise LabError(f"QEMU refused {command}: {reply['error']}")
        return reply["return"]

    execute("qmp_capabilities", {})
    execute("migrate-set-parameters", {"max-bandwidth": 1 << 40})
    execute("migrate", {"uri": f"file:{path.relative_to(TOP)}"})
    while (progress := execute("query-migrate", {}))["status"] != "completed":
        if progress["status"] == "failed":
            raise LabError(f"QEMU could not save the machine: {progress}")
        time.sleep(0.05)
