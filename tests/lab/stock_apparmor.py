# SPDX-License-Identifier: GPL-2.0
"""AppArmor judges the socket as it does TCP's. Every other scenario runs with it on, unconfined."""

from helpers.carrying import add_rule, await_carried, echoes, serve_tcp, tcp_puppet
from helpers.common import PORT
from helpers.puppets import Puppet

PROFILES = """
abi <abi/3.0>,
profile online flags=(attach_disconnected) { file, signal, network inet stream, }
profile offline flags=(attach_disconnected) { file, signal, }
"""
ONLINE, OFFLINE = (f"aa-exec --profile {name} --" for name in ("online", "offline"))


def scenario(lab):
    client, server = lab.client, lab.oss1
    for node in client, server:
        node.write("/run/profiles", PROFILES)
        node.run("mount -t securityfs security /sys/kernel/security")
        node.run("apparmor_parser --skip-cache /run/profiles")

    Puppet(server, ONLINE).expect(None, "serve", server.name, PORT, server.address)
    caller = Puppet(client, ONLINE)
    caller.reach(server, "allowed", server.address)
    caller.expect(True, "echo", "allowed", 100_000)
    caller.expect("EACCES", "connect", "other family", server.address6, PORT)
    Puppet(client, OFFLINE).expect("EACCES", "connect", "denied", server.address, PORT)

    serve_tcp(server)
    add_rule(client, server)
    (plain := tcp_puppet(client, ONLINE)).reach(server, "carried", server.address)
    await_carried(client, server)
    echoes(client, plain, "carried", "rdma")
