# SPDX-License-Identifier: GPL-2.0
"""A path that is too narrow, missing or changed gives a telling error, and no lasting harm."""

import json

from helpers.administration import await_path, firewall, has, peer, run_checks
from helpers.common import PORT, python, query, wait_until
from helpers.links import established, queue_pairs
from helpers.puppets import Puppet, serve

# A switch whose MTU is less than the nodes'.
LARGE = "meta length gt 1500 drop"
RETRY_EXCEEDED, ADDR_CHANGE = 12, 14
REMOVED = "this node's address was removed"


def scenario(lab):
    caller = Puppet(lab.client)
    serve(lab.oss1, lab.oss2)
    checks = [
        large_sends_that_die_fail_their_own_link_alone,
        the_only_link_names_its_sends_too_and_the_backoff_keeps_growing,
        an_address_with_no_route_or_no_device_fails_at_the_first_attempt,
        a_removed_source_address_gives_way_to_another,
        a_port_that_goes_down_and_up_gets_a_fresh_link,
        a_send_that_finds_its_gid_gone_blames_this_node,
        a_bond_that_fails_over_gets_fresh_links,
    ]
    run_checks(checks, lab, caller)


def torn_down(node):
    """The one socket whose link has failed, once nothing is left of the link."""
    (found,) = wait_until(
        lambda: [it for it in query(node, "sockets") if it["state"] == "closed"], "the teardown"
    )
    has(found, device=None, memory=0)
    print(found["reason"])
    return found


def blames_the_sends(socket):
    return socket["cause"] == "stalled" or socket.get("wc_status") == RETRY_EXCEEDED


def large_sends_that_die_fail_their_own_link_alone(lab, caller):
    client, server = lab.client, lab.oss1
    with firewall(server, LARGE):
        for name in "small", "large":
            caller.reach(server, name, server.address)
            caller.expect(True, "echo", name, 100)
        caller.expect("ETIMEDOUT", "echo", "large", 10_000)
        failed = torn_down(client)
        caller.expect(True, "echo", "small", 100)
    has(peer(client, server.address), losses=0)
    caller.reach(server, "large", server.address)
    caller.expect(True, "echo", "large", 10_000)
    caller.close("small", "large")
    assert blames_the_sends(failed), failed


def the_only_link_names_its_sends_too_and_the_backoff_keeps_growing(lab, _):
    client, server = lab.client, lab.oss2
    settings = "--heartbeat 100ms --death-timeout 1s --backoff-min 250ms --backoff-max 60s"
    client.run(f"rdmasock peer add narrow {server.address} {settings}")
    retries = python(f"""
        import errno, json, time
        from listing import sockets

        pauses, kept = [], []
        for turn in range(6):
            start = time.monotonic()
            kept.append(sock := rsock.connect("{server.address}", {PORT}))
            pauses.append(time.monotonic() - start)
            if turn < 5:
                sock.sendall(bytes(10_000))
                with rsock.fails_with(errno.ETIMEDOUT):
                    rsock.receive_exactly(sock, 10_000)
        rsock.say(json.dumps([pauses[1:], [it for it in sockets() if "cause" in it]]))
        """)
    with firewall(server, LARGE):
        pauses, failed = json.loads(client.run(retries, timeout=180))
    print("the reconnects took", ", ".join(f"{pause:.2f}" for pause in pauses), "s")
    # The fifth pause is at least half of 8 times the least. One that had not grown is 250 ms.
    assert pauses[-1] > 0.6, pauses
    assert len(failed) == 5 and all(map(blames_the_sends, failed)), failed


def an_address_with_no_route_or_no_device_fails_at_the_first_attempt(lab, caller):
    client = lab.client
    client.run("""set -e
        ip link add plain up type dummy
        ip address add 203.0.113.1/28 dev plain
        ip address add 2001:db8:1::1/64 dev plain nodad
        ip route add unreachable 203.0.113.101
        ip route add prohibit 203.0.113.102""")
    # The errors for routes are TCP's.
    wanted = {
        "203.0.113.2": "ENODEV",
        "2001:db8:1::2": "ENODEV",
        "203.0.113.100": "ENETUNREACH",
        "2001:db8:2::2": "ENETUNREACH",
        "203.0.113.101": "EHOSTUNREACH",
        "203.0.113.102": "EACCES",
    }
    answers = {address: caller.begin("connect", address, address, PORT) for address in wanted}
    got = {address: answer() for address, answer in answers.items()}
    caller.close(*wanted)
    assert got == wanted, got
    for address in wanted:
        has(peer(client, address), attempts=1, losses=0)


def a_removed_source_address_gives_way_to_another(lab, caller):
    client, server, address = lab.client, lab.oss1, "198.51.100.11"
    server.run(f"ip address add {address}/24 dev {server.interface}")
    client.run(f"ip address add 198.51.100.10/24 dev {client.interface}")
    await_path(client, address)
    caller.reach(server, "source", address)
    client.run(f"ip address del 198.51.100.10/24 dev {client.interface}")
    error = caller.read("source")
    has(torn_down(client), local_address="198.51.100.10")
    client.run(f"ip address add 198.51.100.20/24 dev {client.interface}")
    await_path(client, address)
    caller.reach(server, "source", address)
    assert established(client, local_address="198.51.100.20", remote_address=address)
    caller.close("source")
    assert error == "ENETRESET", error
    has(peer(client, address), losses=0)


def a_port_that_goes_down_and_up_gets_a_fresh_link(lab, caller):
    client, server = lab.client, lab.oss1
    caller.reach(server, "port", server.address)
    client.run(f"ip link set {client.interface} down")
    error = caller.read("port")
    has(torn_down(client), cause="local")
    client.run(f"ip link set {client.interface} up")
    # A disconnect request that has no route leaves rxe's management queue pair failed for good.
    client.delete_device()
    client.add_device()
    caller.reach(server, "port", server.address)
    caller.expect(True, "echo", "port", 10_000)
    caller.close("port")
    assert error == "ENETDOWN", error
    has(peer(client, server.address), losses=0)


def a_send_that_finds_its_gid_gone_blames_this_node(lab, caller):
    """A bond's failover begins with the same change, but then soon raises an event."""
    client, server = lab.client, lab.oss1
    caller.reach(server, "gid", server.address)
    client.run(f"ip link set {client.interface} address 52:54:00:99:99:99")
    error = caller.read("gid")
    # Anything that is sent before the GIDs are back could break rxe.
    client.delete_device()
    client.run(f"ip link set {client.interface} address {client.mac}")
    client.add_device()
    caller.close("gid")
    assert error == "ENETRESET", error
    has(peer(client, server.address), losses=0)


def a_bond_that_fails_over_gets_fresh_links(lab, caller):
    client, server = lab.client, lab.oss1
    client.delete_device()
    # Until it has seen that its slave is gone a bond refuses packets, which would break rxe.
    # Behind a queue they are lost silently, as an adapter's are.
    client.run(f"""set -e
        ip address flush dev {client.interface}
        sysctl net.ipv4.conf.{client.interface}.arp_ignore=8
        ip link add pair type bond mode active-backup fail_over_mac active miimon 100
        for slave in left right; do
            ip link add $slave link {client.interface} type macvlan
            ip link set $slave master pair
        done
        tc qdisc add dev pair root pfifo limit 1000
        ip link set pair mtu 4200 up
        ip address add {client.address}/24 dev pair
        arping -U -c 1 -I pair {client.address}
        rdma link add {client.device} type rxe netdev pair""")
    await_path(client, server.address)
    caller.expect(None, "serve", client.name, PORT, client.address)
    visitor = Puppet(server)
    visitor.reach(client, "in", client.address)
    caller.reach(server, "bond", server.address)

    def active_slave():
        return client.read("/sys/class/net/pair/bonding/active_slave").strip()

    assert active_slave() == "left"
    client.run("ip link set left down")
    caller.expect("ENETRESET", "read", "bond")
    assert active_slave() == "right"
    (failed,) = (it for it in query(client, "sockets") if it.get("remote_port") == PORT)
    # The GID goes before the event comes, and a heartbeat can fall between the two.
    assert failed.get("cm_event") == ADDR_CHANGE or failed["reason"] == REMOVED, failed
    assert visitor.read("in") in ("ECONNRESET", "ETIMEDOUT")
    caller.reach(server, "bond", server.address)
    caller.expect(True, "echo", "bond", 100_000)
    wait_until(
        lambda: visitor.connect("in", client.address, PORT) == client.name,
        "the listener that is bound to the bond's address",
    )
    visitor.close("in")
    wait_until(lambda: len(queue_pairs(client)) == 1, "the visitor's link to go")

    # With its last slave the port loses its carrier, and keeps its routes.
    client.run("ip link set right down")
    error = caller.read("bond")
    wait_until(lambda: not queue_pairs(client), "the teardown")
    # As the carrier returns, the server's ARP can make its entry valid before the interface
    # takes packets again. This holds that moment.
    client.run(f"ip neighbour replace {server.address} lladdr {server.mac} dev pair")
    before = peer(client, server.address)["attempts"]
    waiter = caller.begin("connect", "bond", server.address, PORT)
    wait_until(lambda: peer(client, server.address)["attempts"] >= before + 2, "a lost attempt")
    client.run("ip link set right up")
    answer = waiter()
    # rxe logs nothing when the connection manager's queue pair fails.
    assert answer == server.name, (answer, client.run("rdma resource show qp; ip neighbour"))
    assert error == "ENETDOWN", error
