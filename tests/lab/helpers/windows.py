# SPDX-License-Identifier: GPL-2.0
"""How many bytes a steady stream has in flight, also where memory is hard to get."""

import contextlib
import itertools

from helpers.common import PORT, python

CGROUP = "/sys/fs/cgroup/cache"
CGROUP_MIB = 64
ports = itertools.count(PORT + 500)


@contextlib.contextmanager
def fragmented(*nodes):
    for node in nodes:
        node.run("echo 1 >/proc/sys/vm/drop_caches; insmod /opt/rdmasock/test_fragment.ko", 300)
    yield ""
    for node in nodes:
        node.run("rmmod test_fragment", 300)


@contextlib.contextmanager
def full_cgroup(*nodes):
    """Gives the code with which a program joins it, and keeps it full of page cache."""
    for node in nodes:
        node.run(f"echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir -p {CGROUP}")
        node.write(f"{CGROUP}/memory.max", f"{CGROUP_MIB}M")
    yield f"bulk.fill_cgroup({CGROUP!r}, {2 * CGROUP_MIB} << 20)"


def in_flight(client, server, prelude="", seconds=3):
    """The most bytes that were posted and not acknowledged, after a write."""
    place = f'"{server.address}", {next(ports)}'
    reader = server.start(
        python(f"""
            import bulk
            {prelude}
            listener = rsock.listen({place})
            rsock.say("listening")
            bulk.read(listener.accept()[0], 0, 1 << 40)
        """)
    )
    reader.wait_for("listening", 200)
    writer = python(f"""
        import bulk
        {prelude}
        rsock.say(bulk.most_in_flight(rsock.connect({place}), {seconds}))
    """)
    most = int(client.run(writer, 300))
    reader.wait()
    return most
