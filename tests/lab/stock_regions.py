# SPDX-License-Identifier: GPL-2.0
"""Regions where their pages are kept by others, or are hard to get.

The debug kernel is too slow for a carried connection, or a window, to grow so far.
"""

import signal

from helpers.administration import run_checks
from helpers.carrying import add_rule, delete_rule
from helpers.regions import MIB, pair, regions
from helpers.windows import fragmented, full_cgroup, in_flight


def pages_that_a_pipe_keeps_are_not_written_again(lab):
    """A carried connection lends a region's pages to TCP, and splice keeps them beyond that."""
    add_rule(lab.client, lab.oss1, rule=f"regions --net {lab.oss1.address} --require")
    server, client = pair(
        lab,
        """done, kept = bulk.read(sock, 0, 20 << 20), []
for _ in range(24):
    out, into = os.pipe()
    size = os.splice(sock.fileno(), into, 60_000)
    kept.append((out, done, size))
    done = bulk.read(sock, done + size, 1 << 20)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
rsock.say('kept')
signal.sigwait([signal.SIGUSR1])
sock.send(b'!')
for out, offset, size in kept:
    assert os.read(out, size) == bulk.expected(offset, size), offset
bulk.read(sock, done, 1 << 30)""",
        "bulk.write(sock)\nsock.recv(1)",
        protocol=6,
    )
    server.wait_for("kept", 120)
    # The regions go with the link, as soon as the client has been told to stop.
    held = sum(regions(lab.oss1))
    server.kill(signal.SIGUSR1)
    print(f"  {held >> 20} MiB of regions")
    assert 2 * MIB < held <= 16 * MIB
    server.wait(120)
    client.wait()
    delete_rule(lab.client, lab.oss1, name="regions")


def a_mebibyte_is_in_flight_where_memory_is_hard_to_get(lab):
    for condition in full_cgroup, fragmented:
        with condition(lab.client, lab.oss1) as prelude:
            most = in_flight(lab.client, lab.oss1, prelude)
        print(f"  {condition.__name__}: {most >> 10} KiB")
        assert most >= MIB


def scenario(lab):
    checks = (
        pages_that_a_pipe_keeps_are_not_written_again,
        a_mebibyte_is_in_flight_where_memory_is_hard_to_get,
    )
    run_checks(checks, lab)
