# SPDX-License-Identifier: GPL-2.0
"""What one user or one program does to its own connections costs the others nothing."""

import time

from helpers.administration import NOBODY, await_peer, has, peer, run_checks
from helpers.common import PORT, program, python, query, reload, wait_until
from helpers.puppets import Puppet, serve
from helpers.wire_peer import start_peer

OTHER_PORT = PORT + 1
STUCK_PORT, STUCK_PORTS = 8000, 48
DEAF = f"import time; kept = rsock.listen(port={OTHER_PORT}); print('listening'); time.sleep(600)"
# It gives up after more than the death timeout, for all of which nothing is heard of the server.
IMPATIENT = f"""
    import errno, socket
    sock = rsock.connect("{{}}", {OTHER_PORT})
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 4000)
    with rsock.fails_with(errno.ETIMEDOUT):
        sock.sendall(bytes(16 << 20))
"""


def a_user_timeout_fails_only_its_socket(lab):
    client, server = lab.client, lab.oss1
    client.run(f"rdmasock peer add oss {server.address} --heartbeat off")
    deaf, bystander = server.start(python(DEAF)), Puppet(client)
    deaf.wait_for("listening")
    try:
        bystander.reach(server, "idle", server.address)
        client.run(python(IMPATIENT.format(server.address)))
        bystander.expect(True, "echo", "idle")
        has(peer(client, "oss"), state="up", losses=0)
    finally:
        bystander.exit()
        deaf.kill()
        client.run("rdmasock peer del oss")


def another_programs_name_for_the_server_ends_no_link(lab):
    client, server = lab.client, lab.oss2
    stranger = start_peer(server, "listen", server.address, OTHER_PORT, "send=1")
    bystander = Puppet(client)
    try:
        bystander.reach(server, "idle", server.address)
        client.run(python(f"rsock.connect('{server.address}', {OTHER_PORT}).recv(1)"))
        time.sleep(1)
        bystander.expect(True, "echo", "idle")
        has(peer(client, server.address), state="up", losses=0)
    finally:
        bystander.exit()
        stranger.kill()


def ports_that_hang_delay_only_their_user(lab):
    """With a link to the server, and with none to show that it lives."""
    client, root = lab.client, Puppet(lab.client)
    for server, linked in (lab.oss1, True), (lab.oss2, False):
        stuck = server.start(f"exec {NOBODY} {program('stuck_listener', STUCK_PORT, STUCK_PORTS)}")
        stuck.wait_for("listening")
        if linked:
            root.reach(server, "old", server.address)
        greedy = program("greedy_user", server.address, PORT, STUCK_PORT, STUCK_PORTS)
        user = client.start(f"exec {NOBODY} {greedy}")
        user.wait_for("hanging")
        time.sleep(5)
        start = time.monotonic()
        root.reach(server, server.name, server.address)
        print(f"root's connect took {(took := time.monotonic() - start):.2f} s")
        assert took < 10
        has(peer(client, server.address), state="up", losses=0)
        user.kill()
        stuck.kill()
    root.exit()


def an_address_means_one_peer(lab):
    client, server, caller = lab.client, lab.oss1, Puppet(lab.client)
    caller.reach(server, "implicit", server.address)
    client.run(f"rdmasock peer add oss 192.0.2.99 && rdmasock peer set oss {server.address}")
    caller.reach(server, "named", server.address)
    client.run("rdmasock peer del oss")
    assert [it["name"] for it in query(client, "peer")].count(server.address) == 1
    await_peer(client, server.address, links=2)
    caller.expect(True, "echo", "implicit")
    client.run(f"rdmasock peer abort {server.address}")
    caller.expect(["ECONNABORTED"] * 2, "read_all", ["implicit", "named"])
    client.run(f"rdmasock peer resume {server.address}")
    caller.exit()


def fill(puppet, server):
    """Makes links until one is refused. Returns the error."""
    for number in range(100):
        if (answer := puppet.connect(f"link{number}", server.address, PORT)) != server.name:
            return answer
    raise AssertionError("there is no limit")


def each_user_has_its_own_memory(lab):
    """The two ids are equal modulo 4,093, as a hash might take them."""
    client, server = lab.client, lab.oss1
    first, second = Puppet(client, NOBODY), Puppet(client, f"setpriv --reuid {65534 - 4093}")
    client.run("rdmasock limits set --user-memory 1MiB")
    assert fill(first, server) == "ENOBUFS"
    has(query(client, "limits"), user_memory_mb=1, user_memory_hits=1)
    assert "user 65534 would pin more than user_memory_mb" in client.run("dmesg")
    second.reach(server, "own", server.address)
    # Being root of a user namespace makes no new user.
    inner = Puppet(client, f"{NOBODY} unshare --map-root-user")
    inner.expect("ENOBUFS", "connect", "inner", server.address, PORT)
    client.run("rdmasock limits set --user-memory 64MiB")
    inner.reach(server, "inner", server.address)
    for puppet in first, second, inner:
        puppet.exit()


def one_client_leaves_a_server_room_for_others(lab):
    client, server, greedy, late = lab.client, lab.oss1, Puppet(lab.client), Puppet(lab.oss2)
    wait_until(lambda: len(query(server, "sockets")) == 1, "the old links to go")
    server.run("rdmasock limits set --listener-memory 2MiB")
    client.run(f"rdmasock peer add oss {server.address} --connect-timeout 3s")
    assert fill(greedy, server) == "ETIMEDOUT"
    assert query(server, "limits")["listener_memory_hits"] > 0
    late.reach(server, "late", server.address)
    late.expect(True, "echo", "late", 100_000)
    server.run("rdmasock limits set --listener-memory auto")
    greedy.reach(server, "more", server.address)
    for puppet in greedy, late:
        puppet.exit()
    wait_until(lambda: not query(client, "sockets"), "the links to go")


def each_user_has_its_own_implicit_peers(lab):
    client = lab.client
    reload(client, "max_implicit_peers=1")
    user, root = Puppet(client, NOBODY), Puppet(client)
    user.reach(lab.oss1, "first", lab.oss1.address)
    user.expect("ENOBUFS", "connect", "second", lab.oss2.address, PORT)
    assert "user 65534 has all the implicit peers" in client.run("dmesg")
    root.reach(lab.oss2, "own", lab.oss2.address)
    user.reach(lab.oss2, "second", lab.oss2.address)
    # A peer that is given a name is no longer its maker's.
    client.run(f"rdmasock peer add oss {lab.oss1.address}")
    user.reach(lab.oss1, "third", lab.oss1.address6)


CHECKS = (
    a_user_timeout_fails_only_its_socket,
    another_programs_name_for_the_server_ends_no_link,
    ports_that_hang_delay_only_their_user,
    an_address_means_one_peer,
    each_user_has_its_own_memory,
    one_client_leaves_a_server_room_for_others,
    each_user_has_its_own_implicit_peers,
)


def scenario(lab):
    serve(lab.oss1, lab.oss2)
    run_checks(CHECKS, lab)
