# SPDX-License-Identifier: GPL-2.0
"""A fast stream is given regions for RDMA WRITE, which no peer can misuse, and gives them back."""

import signal

from helpers.administration import run_checks
from helpers.common import python, query, wait_until
from helpers.regions import pair, ports, regions
from helpers.wire_peer import reports, start_peer

BROKEN = {"EIO", "ECONNRESET"}
# What the reader gets after the good bytes, and what the writer's adapter says.
PLAYS = {
    "rest": ({"fin"}, {"success"}),
    "write-after-use": (BROKEN, {"remote access error"}),
    "write-past-the-end": (BROKEN, {"remote access error"}),
    "read": (BROKEN, {"remote access error", "remote invalid request error"}),
    "key-left-valid": ({"EPROTO"}, {"success"}),
    "not-said-to-be-placed": ({"EPROTO"}, {"success"}),
    "too-long": ({"EPROTO"}, {"success"}),
    "unasked-surrender": ({"EPROTO"}, {"success"}),
    "too-many-offers": ({"EPROTO"}, {"success"}),
}


def pinned(node):
    return max(it["memory"] for it in query(node, "sockets"))


def regions_come_with_bulk_and_go_with_idleness(lab):
    server, client = pair(
        lab,
        "bulk.read(sock, 0, 30 * bulk.PERIOD)\nrsock.say('resting')\nsock.recv(1)\n"
        "assert bulk.read(sock, 0, 1 << 30) == 30 * bulk.PERIOD",
        "bulk.write(sock, 30 * bulk.PERIOD)\nsignal.signal(signal.SIGUSR1, print)\nsignal.pause()\n"
        "sock.send(b'!')\nbulk.write_from_file(sock, 30 * bulk.PERIOD)",
    )
    server.wait_for("resting")
    (link,) = (it for it in query(lab.oss1, "sockets") if it["state"] == "established")
    assert len(regions(lab.oss1)) >= 2 and not regions(lab.client)
    print(f"  {link['messages_received']} messages for 30 MiB")
    wait_until(lambda: not regions(lab.oss1), "the regions to be freed")
    for node in lab.oss1, lab.client:
        wait_until(lambda node=node: pinned(node) <= 112 << 10, f"the link of {node} to shrink")
    client.kill(signal.SIGUSR1)
    client.wait(120)
    server.wait(120)


def a_reader_that_wants_more_than_the_regions_hold_is_woken(lab):
    server, client = pair(
        lab,
        """done = bulk.read(sock, 0, 20 << 20)
sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 64 << 20)
assert rsock.poll(sock, select.POLLIN, rsock.PATIENCE)
seen = sock.recv(64 << 20, socket.MSG_PEEK | socket.MSG_WAITALL)
assert len(seen) > 128 << 10 and seen[: 1 << 20] == bulk.expected(done, min(len(seen), 1 << 20))
sock.send(b'!')
bulk.read(sock, done, 1 << 30)""",
        "bulk.write(sock)\nsock.recv(1)",
    )
    server.wait(120)
    client.wait()


def regions_pass_both_ways_although_packets_are_lost(lab):
    """Soft-RoCE would repeat a registration that is queued behind a lost packet."""
    duplex = """writer = threading.Thread(target=bulk.write, args=(sock, 40 << 20))
writer.start()
done = bulk.read(sock, 0, 10 << 20)
rsock.say('flowing')
assert bulk.read(sock, done, 30 << 20) == 40 << 20
writer.join()"""
    # Soft-RoCE fails a queue pair whose packet meets an interface between two queueing disciplines.
    for node in lab.client, lab.oss1:
        node.run(f"tc qdisc add dev {node.interface} root netem")
    server, client = pair(lab, duplex, duplex)
    server.wait_for("flowing")
    assert regions(lab.oss1)
    for node in lab.client, lab.oss1:
        node.run(f"tc qdisc change dev {node.interface} root netem loss 0.1%")
    try:
        wait_until(lambda: not (server.running or client.running), "both ends", 300)
        assert (server.status, client.status) == (0, 0), server.stderr + client.stderr
    finally:
        for node in lab.client, lab.oss1:
            node.run(f"tc qdisc del dev {node.interface} root")


def the_independent_peer_fills_regions_and_cannot_misuse_them(lab):
    port = next(ports)
    reader = lab.oss1.start(
        python(f"""
            import bulk, json, sys
            listener = rsock.listen("{lab.oss1.address}", {port})
            print("listening", file=sys.stderr)
            for _ in range({len(PLAYS)}):
                with listener.accept()[0] as sock:
                    rsock.say(json.dumps(bulk.count_letters(sock)))
        """)
    )
    reader.wait_for("listening")
    plans = [f"regions={name}" for name in PLAYS]
    peer = start_peer(lab.client, "connect", lab.oss1.address, port, *plans)
    peer.wait(180)
    reader.wait()
    for name, wrote, read in zip(PLAYS, reports(peer), reports(reader), strict=True):
        ends, completions = PLAYS[name]
        assert wrote["completion"] in completions and read["end"] in ends, (name, wrote, read)
        assert (read["size"], read["others"]) == (wrote["good"], ""), (name, wrote, read)
    wait_until(lambda: not regions(lab.oss1), "the regions to be freed")


def scenario(lab):
    checks = [
        regions_come_with_bulk_and_go_with_idleness,
        a_reader_that_wants_more_than_the_regions_hold_is_woken,
    ]
    # Only in some runs is a registration queued behind a lost packet.
    checks += [regions_pass_both_ways_although_packets_are_lost] * (1 if lab.debug else 8)
    # On iWARP a send completes before it has arrived, so the writer learns of no fault.
    checks += [the_independent_peer_fills_regions_and_cannot_misuse_them] * (lab.driver == "rxe")
    run_checks(checks, lab)
