# SPDX-License-Identifier: GPL-2.0
"""The benchmark's failover: oss2 holds the VIP and loses power, and oss1 stands by."""

import time

from rdmalab import Lab

MOVE_DELAY = 1


def forget_client(lab: Lab) -> None:
    """A standby has had no reason to know the client's hardware address."""
    lab.oss1.run(f"ip neighbour flush to {lab.client.address}")


def cut_and_wait(lab: Lab, delay: float) -> float:
    """Returns the time of the cut, once a move is due."""
    cut = lab.oss2.power_off()
    start = time.monotonic()
    forget_client(lab)
    now = time.monotonic()
    # A move runs one such command too, so it must begin that much sooner.
    time.sleep(max(0, cut + delay - (now - start) - now))
    return cut


def cut_and_move(lab: Lab, announce: bool = True) -> tuple[float, float]:
    """Returns the time of the cut, and that of the VIP's answering again."""
    return cut_and_wait(lab, MOVE_DELAY), lab.move_vip(lab.oss1, announce)
