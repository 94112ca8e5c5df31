# SPDX-License-Identifier: GPL-2.0
"""What a drained move costs a client, beyond the time that the cluster itself takes.

The holder drains the VIP and loses it. After a pause the standby, which serves, takes it.
"""

import random
import time

from helpers.common import PORT
from rdmalab import Lab
from results import REPEATS, Results
from stopwatches import OSS1_MARK, OSS2_MARK, await_links, client_of_both_servers

ALLOWED_MS = 300
# The pause is within this, so that the move finds the client at any point of its timers.
LONGEST_PAUSE = 4


def measure(lab: Lab, results: Results) -> None:
    with client_of_both_servers(lab) as client:
        turns = [(lab.oss2, lab.oss1, OSS1_MARK), (lab.oss1, lab.oss2, OSS2_MARK)] * REPEATS
        for how, announce in ("announced", True), ("unannounced", False):
            stalls = []
            for holder, standby, mark in turns:
                client.connect(lab.vip, PORT, 1)
                recovered = client.begin("recover")
                holder.run(f"rdmasock drain {lab.vip}")
                lab.drop_vip()
                time.sleep(random.uniform(0, LONGEST_PAUSE))
                moved = lab.move_vip(standby, announce)
                stalls.append(client.since(moved, recovered()) * 1000)
                assert client.exchange(1) == [mark]
                client.close(1)
                await_links(0, client)
            name = f"A drained move, {how}: from the VIP answering to reconnected"
            results.figure(name, "rdmasock", stalls, "ms")
            worst = [max(stalls) / ALLOWED_MS]
            results.ratio(f"{name}, at worst", f"{ALLOWED_MS} ms", worst, at_most=1)
