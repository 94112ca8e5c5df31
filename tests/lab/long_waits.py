# SPDX-License-Identifier: GPL-2.0
"""One server is gone for five minutes, while the other's application reads nothing for one."""

import json
import re
import signal
import time

from helpers.administration import await_peer, has, peer
from helpers.common import PORT, program, query, start_echo, wait_until
from helpers.links import established, resources
from helpers.puppets import Puppet

OUTAGE = 300
STALL = 60
# `make test-full` runs this on both kernels. The debug one finds a single leak, so it needs only
# each path: a stall that outlasts a link's own heartbeat and its deadline, and an outage that
# outlasts a connect's deadline.
DEBUG_OUTAGE, DEBUG_STALL = 60, 25
# However long the stall took, the memory has this many readings to compare.
LEAST_READINGS = 6
MIB = 1 << 20
# The callers give up thousands of times, so this finds a leak of a few hundred bytes in each.
MOST_GROWTH_KIB = 1024


def scenario(lab):
    client, slow, dead = lab.client, lab.oss1, lab.oss2
    caller = Puppet(client)
    reader, _ = start_echo(slow, dead)
    # Nobody answers for the VIP. The other address resolves, as if behind a router, so each
    # attempt at it makes a queue pair and sends a request.
    addresses = lab.vip, dead.address
    entry = f"{dead.address} lladdr {dead.mac} dev {client.interface}"
    client.run(f"ip neighbour replace {entry} nud permanent")
    for address in addresses:
        caller.reach(dead, address, address)
    cut = dead.power_off()
    caller.expect(["ETIMEDOUT"] * 2, "read_all", addresses)
    callers = client.start(program("impatient", PORT, *addresses))
    count = int(callers.wait_for("calling").text.split()[1])

    outage, stall = (DEBUG_OUTAGE, DEBUG_STALL) if lab.debug else (OUTAGE, STALL)
    a_server_that_reads_nothing_holds_its_writer_back(lab, caller, reader, stall)
    nothing_fills_up(lab, addresses, count, until=cut + outage)
    every_caller_is_served_afterwards(lab, caller, callers, addresses)


def a_server_that_reads_nothing_holds_its_writer_back(lab, caller, reader, stall):
    client, server = lab.client, lab.oss1
    caller.reach(server, "slow", server.address)
    reader.kill(signal.SIGSTOP)
    echo = caller.begin("echo", "slow", 8 * MIB)
    wait_until(lambda: established(client, send_credits=0), "the window to fill")
    time.sleep(stall)
    (link,) = established(client, send_credits=0)
    print(f"after {stall} s, {link['bytes_sent']} bytes had gone and {link['send_queue']} waited")
    assert link["bytes_sent"] + link["send_queue"] < 4 * MIB, link

    reader.kill(signal.SIGCONT)
    assert echo(300) is True
    has(peer(client, server.address), state="up", losses=0, attempts=1)
    caller.close("slow")
    wait_until(lambda: not established(client), "the link to close")


def kernel_memory(node):
    """In KiB."""
    return int(re.search(r"SUnreclaim: *(\d+)", node.read("/proc/meminfo"))[1])


def nothing_fills_up(lab, addresses, callers, until):
    client, memory = lab.client, []
    client.run("dmesg --clear")
    start, before = time.monotonic(), [peer(client, it)["attempts"] for it in addresses]
    while time.monotonic() < until or len(memory) < LEAST_READINGS:
        # A caller's last socket may still be closing, and the puppet has one for each address.
        assert len(sockets := query(client, "sockets")) <= 2 * callers + len(addresses), sockets
        # Each address has its probe and the one before it, with an id and a queue pair each.
        assert len(held := resources(client)) <= 4 * len(addresses), held
        memory.append(kernel_memory(client))
        time.sleep(5)
    elapsed = time.monotonic() - start
    for address, attempts in zip(addresses, before, strict=True):
        has(now := peer(client, address), state="down", losses=1)
        print(f"{address}: {now['attempts'] - attempts} attempts in {elapsed:.0f} s")
        assert now["attempts"] > attempts
    assert "rdmasock" not in (log := client.run("dmesg")), log

    third = len(memory) // 3
    growth = min(memory[-third:]) - min(memory[:third])
    print(f"the kernel's own memory grew by {growth} KiB")
    # The sanitizer holds freed memory back. That kernel has a leak detector instead.
    assert lab.debug or growth < MOST_GROWTH_KIB, memory


def every_caller_is_served_afterwards(lab, caller, callers, addresses):
    client, returned = lab.client, lab.oss2
    # The lab's hub holds up bulk traffic while a node starts, so the VIP's callers come second.
    returned.power_on()
    start_echo(returned)
    moved = lab.move_vip(lab.oss1)
    await_peer(client, lab.vip, state="up")
    print(f"the VIP was found within {time.monotonic() - moved:.2f} s of its move")
    gave_up = json.loads(callers.wait(timeout=300).splitlines()[-1])
    print(f"the callers had given up {sum(gave_up.values())} times: {gave_up}")
    assert all(gave_up.values())

    for server, address in zip((lab.oss1, returned), addresses, strict=True):
        caller.reach(server, address, address)
        caller.expect(True, "echo", address, MIB)
        has(peer(client, address), state="up", losses=1, waiters=0)
    caller.close(*addresses)
    wait_until(lambda: not (resources(client) or query(client, "sockets")), "all to be freed")
