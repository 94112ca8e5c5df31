# SPDX-License-Identifier: GPL-2.0
"""Random cuts of cables give no error and no wrong byte, while streams move, open and close.

A cut lasts until the streams have resumed, or ends at any moment before. The next follows at once
or after the rail is in use again. RAILS_CUTS sets their number, and RAILS_SEED repeats a run's.
"""

import os
import random
import statistics
import time
from collections import defaultdict

from helpers.common import wait_until
from helpers.links import queue_pairs
from helpers.rails import Duplex, await_spread, links_by_device

RAILS = 2
CUTS = int(os.environ.get("RAILS_CUTS") or 200)
SEED = int(os.environ.get("RAILS_SEED") or random.randrange(1 << 32))
STREAMS = 4
TIMEOUT = 300 + 20 * CUTS


def scenario(lab):
    print(f"RAILS_SEED={SEED} RAILS_CUTS={CUTS}", flush=True)
    chance, stalls = random.Random(SEED), defaultdict(list)
    pace = 16384, 0.2 if lab.debug else 0.03
    with Duplex(lab, STREAMS, passing=2, client_pace=pace, server_pace=pace) as traffic:
        wait_until(lambda: len(links_by_device(lab.client)) == RAILS, "links on both rails")
        for _ in range(CUTS):
            node, rail = chance.choice([lab.client, lab.oss2]), chance.randrange(RAILS)
            carrier, is_brief, rests = (chance.random() < share for share in (0.5, 0.3, 0.5))
            kind = f"{node} loses its carrier" if carrier else f"{node}'s cable falls silent"
            node.cut(rail, carrier)
            time.sleep(chance.uniform(0, 2) if is_brief else 0.1)
            if is_brief:
                node.mend(rail)
            try:
                stalls[kind].append(traffic.roll_call()["stall"])
            except AssertionError:
                print(f"after cut {sum(map(len, stalls.values())) + 1}: {kind}, on rail {rail}")
                raise
            node.mend(rail)
            time.sleep(chance.uniform(0, 3 if rests else 0.3))
        totals = traffic.roll_call()
    wait_until(lambda: not queue_pairs(lab.client) + queue_pairs(lab.oss2), "the links to go")
    with Duplex(lab, STREAMS):
        await_spread(lab.client, STREAMS)
    print(f"{CUTS} cuts; {totals['received'] >> 20} MiB checked; {totals['finished'] // 2} closes")
    for kind, seconds in sorted(stalls.items()):
        median, longest = statistics.median(seconds), max(seconds)
        print(f"{kind}, {len(seconds)} times: median stall {median:.2f} s, longest {longest:.2f} s")
