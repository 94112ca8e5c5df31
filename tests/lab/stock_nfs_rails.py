# SPDX-License-Identifier: GPL-2.0
"""fio writes to an NFS mount through the loss of either cable, on the same connections."""

import time
from itertools import pairwise

from helpers import shared_disk
from helpers.carrying import await_carried, counter, ends
from helpers.common import wait_until
from helpers.nfs import NCONNECT, Nfs
from helpers.power_cut import running
from helpers.rails import await_links, await_spread, links_by_device
from helpers.writers import MIB, Fio

RAILS = 2


def connections(client):
    return {end["local_port"] for end in ends(client)}


def scenario(lab):
    client, filesystem = lab.client, Nfs(lab, "4.1")
    with running(filesystem):
        await_spread(client, NCONNECT)
        before = connections(client)
        for rail, carrier in (0, True), (1, False):
            wait_until(lambda: len(links_by_device(client)) == RAILS, "links on both rails")
            name, clock = f"data{rail}", client.clock()
            writer = Fio(client, f"{filesystem.mountpoint}/{name}")
            wait_until(lambda it=name: shared_disk.stored(lab.oss2, it) > 8 * MIB, "writes")
            print(f"Pulling the client's cable on rail {rail}" + ", unnoticed" * (not carrier))
            client.cut(rail, carrier)
            cut = time.monotonic()
            await_links(client, *(NCONNECT * (it != rail) for it in range(RAILS)))
            writes = sorted(map(clock.from_monotonic, writer.finish()))
            assert cut < writes[-1], "the cable was pulled after the last write"
            pause = max(
                second - first for first, second in pairwise([cut, *writes]) if second > cut
            )
            print(f"The longest pause between two writes after that was {pause:.2f} s")
            client.mend(rail)
        await_carried(client, count=NCONNECT)
        assert connections(client) == before, "the mount has connected again"
        assert counter(client, "resets") == counter(client, "fallbacks") == 0
