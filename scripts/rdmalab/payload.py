# SPDX-License-Identifier: GPL-2.0
"""What the build made, packed for the guests. It changes too often to be in their image."""

import io
import subprocess
import tarfile
import tempfile
from pathlib import Path

from .channel import Channel
from .errors import LabError
from .machine import BOOT_TIMEOUT
from .paths import BUILD, SCRIPTS, TOP
from .variant import Variant

HOME = "opt/rdmasock"
FOLDERS = ("tests/guest", "include", "Documentation/netlink")

# The root must stay as the image has it.
UNPACK = """
set -e
mount -t tmpfs -o mode=755 payload /opt
mount -t tmpfs -o mode=755 payload /usr/local
tar -C / --no-same-owner --touch -xf /run/payload.tar
rm /run/payload.tar
"""


def _stripped(module: Path) -> bytes:
    """Debug information is most of the file, and the kernel does not read it."""
    if not module.exists():
        raise LabError(f"{module} has not been built: run this without --no-build")
    # When objcopy fails it deletes its output, so that must not be /dev/stdout.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        output = Path(folder, module.name)
        files = module.relative_to(TOP), output.relative_to(TOP)
        subprocess.run([SCRIPTS / "enter", "objcopy", "--strip-debug", *files], check=True)
        return output.read_bytes()


def pack(variant: Variant) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(
        fileobj=packed, mode="w", dereference=True, format=tarfile.GNU_FORMAT
    ) as archive:
        for module in variant.modules:
            stripped = _stripped(module)
            # It has no time, since the same build must give the same bytes: they name a snapshot.
            entry = tarfile.TarInfo(f"{HOME}/{module.name}")
            entry.size = len(stripped)
            archive.addfile(entry, io.BytesIO(stripped))
        archive.add(BUILD / "target/release/rdmasock", "usr/local/bin/rdmasock")
        archive.add(BUILD / "peer/wire-peer", "usr/local/bin/wire-peer")
        for folder in FOLDERS:
            if (TOP / folder).exists():
                archive.add(TOP / folder, f"{HOME}/{folder}")
    return packed.getvalue()


def unpack(payload: bytes, channel: Channel) -> None:
    channel.call("write", "/run/payload.tar", 0o600, data=payload, timeout=BOOT_TIMEOUT)
    channel.start(UNPACK).wait(BOOT_TIMEOUT)
