# SPDX-License-Identifier: GPL-2.0
"""Saved machines. Restoring one takes a fraction of the time of a boot.

One is saved after its boot, and saved again once it has the build's payload.
"""

import fcntl
import hashlib
import socket
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .channel import Channel
from .console import Console, checked
from .errors import LabError
from .machine import BOOT_TIMEOUT, Machine, blank_disk, hardware
from .paths import BUILD, SCRIPTS, TOP
from .payload import unpack
from .variant import Variant

FOLDER = BUILD / "lab/snapshots"
# A lab that is running may still need the one before.
KEPT = 3

# Every power-on runs these, so have them in the page cache.
WARM_UP = """
tar --version; ip -V; rdma -V; mount -V; python3 -c 'import json, socket'
find /lib/modules/*/kernel/drivers/infiniband/core -type f | xargs -r cksum
"""


def restore_options(cpus: int, rails: int, variant: Variant, payload: bytes) -> list[str]:
    """QEMU's options to start from a machine that has the payload."""
    board, kind = hardware(cpus, rails, variant), f"{variant.kernel}-{cpus}x{rails}"
    machine = partial(Machine, board=board, cables=[f"hubport,hubid={n}" for n in range(rails)])
    inputs = [
        *board,
        *(stamp.read_text() for stamp in variant.stamps),
        # The guest has measured the rate of this host's time-stamp counter.
        Path("/proc/sys/kernel/random/boot_id").read_text(),
    ]
    key = repr(inputs).encode()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        booted = _saved(kind, key, machine, [], _warm_up)
        return _saved(f"loaded-{kind}", key + payload, machine, booted, partial(unpack, payload))


def _warm_up(channel: Channel) -> None:
    print(f"lab: booting the machine to be copied; console: {FOLDER}/boot.log", file=sys.stderr)
    channel.start(WARM_UP).wait(BOOT_TIMEOUT)


def _saved(
    kind: str,
    key: bytes,
    start: Callable[..., Machine],
    origin: list[str],
    prepare: Callable[[Channel], None],
) -> list[str]:
    """The options to restore a machine that was started with `origin` and then prepared."""
    path = FOLDER / f"{kind}-{hashlib.sha256(key).hexdigest()[:16]}"
    if not path.exists():
        older = sorted(FOLDER.glob(f"{kind}-*"), key=lambda it: -it.stat().st_mtime)
        for stale in older[KEPT - 1 :]:
            stale.unlink()
        _prepare_and_save(start, origin, prepare, FOLDER / "partial")
        (FOLDER / "partial").rename(path)
    path.touch()
    return ["-incoming", f"file:{path.relative_to(TOP)}"]


def _prepare_and_save(
    start: Callable[..., Machine], origin: list[str], prepare: Callable[[Channel], None], path: Path
) -> None:
    console = Console(FOLDER / "boot.log")
    monitor, far = socket.socketpair()
    with checked([console]), monitor, blank_disk() as disk:
        with far:
            machine = start(
                "the machine to be copied",
                disk=disk,
                console=console.path,
                options=[
                    *("-chardev", f"socket,id=monitor,fd={far.fileno()}"),
                    *("-mon", "chardev=monitor,mode=control"),
                    *origin,
                ],
                fds=[far.fileno()],
            )
        try:
            prepare(machine.channel)
            console.flush(machine.channel)
            _save(monitor, path)
        finally:
            machine.kill()


def _save(monitor: socket.socket, path: Path) -> None:
    """The lab needs only Python's own library on the host, so QEMU's is used where QEMU is."""
    fd = monitor.fileno()
    command = [SCRIPTS / "enter", "scripts/save-machine", str(fd), path.relative_to(TOP)]
    saved = subprocess.run(
        list(map(str, command)), pass_fds=[fd], timeout=BOOT_TIMEOUT, capture_output=True, text=True
    )
    if saved.returncode:
        raise LabError(f"QEMU could not save the machine: {saved.stderr}")
