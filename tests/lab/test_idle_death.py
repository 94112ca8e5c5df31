# SPDX-License-Identifier: GPL-2.0
"""What callers see when the server of idle links dies. tests/guest/idle_death.py has the calls."""

import json
import signal

from administration import await_peer
from common import PORT, program, reload, start_echo, wait_until

DEADLINE = 3


def scenario(lab):
    client = lab.client
    reload(client, f"connect_ms={DEADLINE * 1000}")
    start_echo(lab.oss1, lab.oss2)
    callers = client.start("exec " + program("idle_death", lab.vip, PORT, DEADLINE))
    callers.wait_for("idle")
    assert len(links(client)) == 10, "five CM ids and five queue pairs"

    cut = lab.oss2.power_off()
    print(f"the sleepers woke {callers.wait_for('woken').time - cut:.2f} s after the cut")
    await_peer(client, lab.vip, state="down", cause="heartbeat")
    wait_until(lambda: not links(client), "a teardown that no caller helps with")
    callers.kill(signal.SIGUSR1)
    print(callers.wait_for("connect gave up").text)

    callers.wait_for("connecting")
    await_peer(client, lab.vip, state="down", waiters=4)
    moved = lab.move_vip(lab.oss1)
    print(f"4 connects returned {callers.wait_for('connected').time - moved:.2f} s after the move")
    callers.wait()


def links(node):
    """The CM ids and connected queue pairs that the RDMA core knows of."""
    ids, pairs = (json.loads(node.run(f"rdma -j resource show {it}")) for it in ("cm_id", "qp"))
    return ids + [pair for pair in pairs if pair["type"] == "RC"]
