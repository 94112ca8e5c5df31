# SPDX-License-Identifier: GPL-2.0
"""Streams use both rails, and go on with no error and no wrong byte when one is lost."""

import time

from helpers.administration import run_checks
from helpers.common import wait_until
from helpers.links import resources
from helpers.rails import Duplex, await_links, endings

RAILS = 2
STREAMS = 4


def lose_a_rail(lab, node, rail, carrier):
    with Duplex(lab, lab.oss2, STREAMS, passing=1) as traffic:
        await_links(lab.client, STREAMS // 2, STREAMS // 2)


def cut_cables_cost_no_error(lab):
    with Duplex(lab, lab.oss2, STREAMS) as traffic:
        for node, rail, carrier in [
            (lab.client, 0, True),
            (lab.client, 1, False),
            (lab.oss2, 1, True),
            (lab.oss2, 0, False),
            (lab.client, 1, True),
        ]:
            await_links(lab.client, STREAMS // 2, STREAMS // 2)
            traffic.roll_call()
            node.cut(rail, carrier)
            await_links(lab.client, *(STREAMS * (it != rail) for it in range(RAILS)))
            stall = traffic.roll_call()["stall"]
            print(f"{node} lost rail {rail}, carrier={carrier}: a stall of {stall:.2f} s")
            node.mend(rail)
        await_links(lab.client, STREAMS // 2, STREAMS // 2)
        traffic.roll_call()


def scenario(lab):
    run_checks([cut_cables_cost_no_error], lab)
