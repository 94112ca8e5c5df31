# SPDX-License-Identifier: GPL-2.0
"""Each neighbour that a link depends on is followed, and a new adapter is not a new server."""

import socket
import time

from helpers.administration import await_path, await_peer, has, peer, run_checks
from helpers.carrying import add_rule, await_carried, delete_rule, serve_tcp, tcp_puppet
from helpers.common import events, monitor, query
from helpers.puppets import Puppet, serve

# The gateway, and the server behind it.
ROUTES = ("192.0.2.1", "198.51.100.12"), ("2001:db8::1", "2001:db8:5::12")
SECOND_ADDRESS = "192.0.2.30"
# Far less than the kernel takes to doubt a neighbour entry that it has just confirmed.
SOON = 12
LOST = "ETIMEDOUT", "ECONNRESET", "ENETRESET"


def scenario(lab):
    serve(lab.oss1, lab.oss2)
    # An entry stays fresh, so that only the module's own doubt can find its successor.
    for family in "ipv4", "ipv6":
        setting = f"net.{family}.neigh.{{default,{lab.client.interface}}}.base_reachable_time_ms"
        lab.client.run(f"sysctl {setting}=600000")
    checks = [
        a_gateway_that_changes_is_found,
        another_adapter_of_the_same_server_is_no_loss,
        a_move_is_found_on_each_interface,
    ]
    run_checks(checks, lab, Puppet(lab.client))


def reconnect_soon(caller, server, name, address):
    error = caller.read(name)
    assert error in LOST, error
    start = time.monotonic()
    caller.reach(server, name, address)
    print(f"{name}: {error}, and a new link {(took := time.monotonic() - start):.1f} s later")
    assert took < SOON
    caller.expect(True, "echo", name, 20_000)


def add_gateway(router, name):
    """Nothing announces it."""
    router.run(f"""set -e
        ip link add {name} link {router.interface} up type macvlan mode bridge
        ip address add {ROUTES[0][0]}/32 dev {name}
        ip address add {ROUTES[1][0]}/128 dev {name} nodad""")


def a_gateway_that_changes_is_found(lab, caller):
    client, router, server = lab.client, lab.oss1, lab.oss2
    router.run(f"""sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
            net.ipv4.conf.{{all,default,{router.interface}}}.{{send_redirects,rp_filter}}=0 \
            net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2""")
    for node in client, server:
        node.run(f"sysctl net.ipv6.conf.{node.interface}.accept_redirects=0")
    add_gateway(router, "first")
    near, back = (client.address, client.address6), (router.address, router.address6)
    for (gateway, far), source, via in zip(ROUTES, near, back, strict=True):
        server.run(f"ip address add {far} dev {server.interface} {'nodad' * (':' in far)}")
        server.run(f"ip route add {source} via {via}")
        router.run(f"ip route add {far} dev {router.interface}")
        client.run(f"ip route add {far} via {gateway}")
        await_path(client, far)
        caller.reach(server, far, far)

    router.run("ip link del first")
    add_gateway(router, "second")
    for _, far in ROUTES:
        reconnect_soon(caller, server, far, far)

    # Soft-RoCE looks the gateway up for each packet, so its links outlive an announced change.
    gateway, far = ROUTES[0]
    losses = peer(client, far)["losses"]
    router.run("ip link del second")
    add_gateway(router, "third")
    router.run(f"arping -U -c 1 -I third {gateway}")
    caller.expect(True, "echo", far, 20_000)
    time.sleep(3)
    has(peer(client, far), state="up", links=1, losses=losses)

    caller.close(*(far for _, far in ROUTES))
    for _, far in ROUTES:
        await_peer(client, far, links=0)
    server.run(f"ip route del {near[0]} && ip route del {near[1]}")


def another_adapter_of_the_same_server_is_no_loss(lab, caller):
    client, server = lab.client, lab.oss1
    serve_tcp(server)
    add_rule(client, server)
    plain, watching = tcp_puppet(client), monitor(client)
    caller.reach(server, "flux", server.address)
    plain.reach(server, "carried", server.address)
    await_carried(client, server)

    server.run(f"""ip link set {server.interface} address 52:54:00:99:99:99 &&
        arping -U -c 1 -I {server.interface} {server.address}""")
    reconnect_soon(caller, server, "flux", server.address)
    plain.expect(True, "echo", "carried", 100_000)
    await_carried(client, server)
    has(peer(client, server.address), state="up", losses=0)
    assert "down" not in (event["event"] for event in events(watching)), watching.stdout
    caller.close("flux")
    plain.exit()
    delete_rule(client, server)


def a_move_is_found_on_each_interface(lab, caller):
    client, interfaces = lab.client, (lab.client.interface, "second")
    client.delete_device()
    client.run(f"""set -e
        sysctl net.ipv4.conf.{{all,default,{client.interface}}}.rp_filter=0
        ip link add second link {client.interface} up type macvlan
        ip address add {SECOND_ADDRESS}/24 dev second metric 9
        rdma link add rxe_second type rxe netdev second""")
    client.add_device()

    def doctor_warns():
        return "arp_ignore" in client.run("rdmasock doctor", check=False)

    assert doctor_warns()
    client.run("sysctl net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2")
    assert not doctor_warns()

    for name in interfaces:
        caller.expect(None, "set", name, lab.vip, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name)
        caller.reach(lab.oss2, name, lab.vip)
    devices = {it["device"] for it in query(client, "sockets") if it["state"] == "established"}
    assert devices == {client.device, "rxe_second"}, devices
    lab.oss2.power_off()
    lab.move_vip(lab.oss1, announce=False)
    for name in interfaces:
        reconnect_soon(caller, lab.oss1, name, lab.vip)
