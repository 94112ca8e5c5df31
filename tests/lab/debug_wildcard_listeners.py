# SPDX-License-Identifier: GPL-2.0
"""A listener of both families closes safely among requests, and follows the arrival of iWARP."""

from helpers.administration import run_checks
from helpers.common import PORT, program, python, wait_until
from helpers.puppets import Puppet

ROUNDS = 2000


def scenario(lab):
    lab.oss2.power_off()
    checks = [
        closing_among_requests_frees_nothing_in_use,
        both_families_are_served_before_and_after_iwarp_comes,
    ]
    run_checks(checks, lab.client, lab.oss1)


def closing_among_requests_frees_nothing_in_use(client, server):
    """KASAN is the judge."""
    flood = program("request_flood", server.address6, PORT)
    floods = [client.start(f"exec {flood}") for _ in range(3)]
    for job in floods:
        job.wait_for("flooding")
    # At its priority it closes in the middle of whatever the kernel does.
    closer = python(f"""
        import os, random, time

        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        for _ in range({ROUNDS}):
            with rsock.listen("::", {PORT}):
                time.sleep(random.uniform(0.002, 0.012))
        """)
    server.run(closer, timeout=300)
    for job in floods:
        job.kill()
        job.wait(check=False)
    requests = int(server.read(f"/sys/class/infiniband/{server.device}/ports/1/cm_rx_msgs/req"))
    print(f"{requests} requests met {ROUNDS} listeners")
    assert requests > ROUNDS // 4


def both_families_are_served_before_and_after_iwarp_comes(client, server):
    caller, listener, port = Puppet(client), Puppet(server), PORT + 1
    listener.expect(None, "serve", server.name, port, "::")

    def reach_both():
        for address in server.address, server.address6:
            wait_until(lambda to=address: caller.connect(to, to, port) == server.name, address)
            caller.expect(True, "echo", address, 10_000)
            caller.close(address)

    reach_both()
    for node in client, server:
        node.delete_device()
        node.run(f"rdma link add siw0 type siw netdev {node.interface}")
    reach_both()
