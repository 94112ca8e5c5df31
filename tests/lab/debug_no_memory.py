# SPDX-License-Identifier: GPL-2.0
"""With every allocation of the module failing, links move data, and a connect waits for memory.

A carried connection needs memory for its packets, as on any interface. It waits too.
"""

from helpers.administration import has, peer
from helpers.carrying import add_rule, await_carried, serve_tcp, tcp_puppet
from helpers.common import PORT, python, reload, wait_until
from helpers.puppets import Puppet, serve

# Pages are what a link's buffers are made of, and the slab is for all else.
PAGES, SLAB = "fail_page_alloc", "failslab"
AIM = f"""
    from failing_allocations import Injector
    for allocator in "{PAGES}", "{SLAB}":
        Injector(allocator).aim_at_all("[rdmasock]")
"""


def fail(allocator, percent, *nodes):
    for node in nodes:
        node.write(f"/sys/kernel/debug/{allocator}/probability", str(percent))


def scenario(lab):
    client, server = lab.client, lab.oss1
    # Looking at the stack of every allocation slows a node down enough to miss a heartbeat.
    for node in client, server:
        reload(node, "heartbeat_ms=0 death_ms=8000")
    client.run(f"rdmasock peer add oss {server.address} --connect-timeout 5min")
    serve(server)
    serve_tcp(server)
    add_rule(client, server)
    caller, plain = Puppet(client), tcp_puppet(client)
    caller.reach(server, "live", server.address)
    plain.reach(server, "carried", server.address)
    await_carried(client, server)
    caller.open("new")

    for job in [node.start(python(AIM)) for node in (client, server)]:
        job.wait(timeout=300)
    before = peer(client, "oss")["attempts"]

    fail(PAGES, 100, client, server)
    connect = caller.begin("connect", "new", server.address, PORT)
    # With no slab the call itself would give ENOMEM.
    wait_until(lambda: caller.is_connecting("new"), "the connect to begin")
    carried = plain.begin("echo", "carried", 50_000)
    fail(SLAB, 100, client, server)
    caller.expect(True, "echo", "live", 100_000)
    caller.expect(True, "is_connecting", "new")
    for allocator in PAGES, SLAB:
        fail(allocator, 0, client, server)
    assert carried(timeout=300) is True
    await_carried(client, server)
    answer = connect()
    assert answer == server.name, answer
    caller.expect(True, "echo", "new", 100_000)
    has(peer(client, "oss"), state="up", losses=0)
    assert peer(client, "oss")["attempts"] > before + 1
