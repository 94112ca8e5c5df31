# SPDX-License-Identifier: GPL-2.0
"""Makes a new address of eth0 known, without the start-up time of another program."""

import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

# The kernel fills a GID table from the front, and reading all 1,024 entries is slow.
GID_ENTRIES = 64
ETH_P_ARP = 0x0806


def _holds(port: Path, gid: str) -> bool:
    for index in range(GID_ENTRIES):
        with suppress(OSError):
            if (port / f"gids/{index}").read_text().strip() == gid:
                return True
    return False


def wait_for_gid(address: str) -> None:
    """A worker adds the GID some time after the address; until then rxe0 drops requests."""
    port = Path("/sys/class/infiniband/rxe0/ports/1")
    gid = "0000:" * 5 + "ffff:" + socket.inet_aton(address).hex(":", 2)
    deadline = time.monotonic() + 5
    while port.exists() and not _holds(port, gid):
        if time.monotonic() > deadline:
            raise TimeoutError(f"rxe0 got no GID for {address}")
        time.sleep(0.002)


def gratuitous_arp(address: str) -> None:
    ip = socket.inet_aton(address)
    broadcast = b"\xff" * 6
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
        link.bind(("eth0", 0))
        mac = link.getsockname()[4]
        ethernet_ipv4_request = struct.pack("!HHBBH", 1, 0x0800, 6, 4, 1)
        packet = ethernet_ipv4_request + mac + ip + broadcast + ip
        link.sendto(packet, ("eth0", ETH_P_ARP, 0, 0, broadcast))
