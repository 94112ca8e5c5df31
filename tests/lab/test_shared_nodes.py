# SPDX-License-Identifier: GPL-2.0
"""What one user or one program does to its own connections costs the others nothing."""

import time

from helpers.administration import NOBODY, has, peer, run_checks
from helpers.common import PORT, python, reload
from helpers.puppets import Puppet, serve
from helpers.wire_peer import start_peer

OTHER_PORT = PORT + 1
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
    each_user_has_its_own_implicit_peers,
)


def scenario(lab):
    serve(lab.oss1, lab.oss2)
    run_checks(CHECKS, lab)
