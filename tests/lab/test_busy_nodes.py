# SPDX-License-Identifier: GPL-2.0
"""A sender that gets no processor is slow, but its kernel still sends and answers heartbeats."""

from helpers.administration import await_peer, has, peer
from helpers.common import PORT, python

SECONDS = 15
SPINNERS = "for i in $(seq 16); do (while :; do :; done) & done; wait"
LOWEST_PRIORITIES = {
    "nice 19": "os.nice(19)",
    "SCHED_IDLE": "os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))",
}


def scenario(lab):
    for node in lab.nodes:
        # An autogroup would give the sender a fair share, whatever its priority.
        node.run("sysctl --ignore kernel.sched_autogroup_enabled=0")
    for port, (name, lower) in enumerate(LOWEST_PRIORITIES.items(), PORT):
        stream_under_load(lab.client, lab.oss1, port, lower, sender=lab.oss1)
        print(f"a server at {name} kept its link")
    stream_under_load(lab.client, lab.oss2, PORT, LOWEST_PRIORITIES["nice 19"], sender=lab.client)
    print("a client at nice 19 kept its link")


def stream_under_load(client, server, port, lower, sender):
    """The sender is all but sure to be preempted in the middle of a write, and for long."""
    send = f"""
        import os
        print("up")
        {lower}
        while True:
            sock.sendall(bytes(1 << 20))
    """
    receive = f"""
        import time
        assert sock.recv(1 << 20)
        print("up")
        end = time.monotonic() + {SECONDS}
        while time.monotonic() < end:
            assert not rsock.poll(sock, select.POLLIN, 0.1) or sock.recv(1 << 20)
        print("alive")
        time.sleep(600)
    """
    accept = f"""
        import select
        listener = rsock.listen(port={port})
        print("listening")
        sock, _ = listener.accept()
    """
    connect = f"""
        import select
        sock = rsock.connect("{server.address}", {port})
    """
    serving = server.start("exec " + python(accept + (send if sender is server else receive)))
    serving.wait_for("listening")
    calling = client.start("exec " + python(connect + (send if sender is client else receive)))
    receiving = calling if sender is server else serving
    receiving.wait_for("up")
    spinners = sender.start(SPINNERS)
    receiving.wait_for("alive", 120)
    spinners.kill()
    has(peer(client, server.address), state="up", links=1, losses=0)
    serving.kill()
    calling.kill()
    # Another link would answer for the next.
    await_peer(client, server.address, links=0)
