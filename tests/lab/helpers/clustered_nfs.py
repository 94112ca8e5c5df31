# SPDX-License-Identifier: GPL-2.0
"""The NFS server of Documentation/clusters.md, and a client that writes while it moves."""

import contextlib
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from helpers import manual, nfs
from helpers.carrying import add_rule, await_carried
from helpers.cluster import install_agent, install_examples, told_of_drain
from helpers.common import RoceMeter, monitor, program, query, reload, wait_until
from helpers.power_cut import print_timeline
from helpers.shared_disk import SHARE
from helpers.systemd import PATIENCE, Systemd

PAGE = "clusters.md"
MOUNT = "/mnt/nfs"
BLOCK = 8192


class TcpStates:
    """The kernel's record of when a node's NFS sockets change state."""

    def __init__(self, node):
        self.node, self.clock = node, node.clock()
        node.run("""set -e; cd /sys/kernel/tracing
            echo mono >trace_clock
            cd events/sock/inet_sock_set_state
            echo 'family == 2 && (sport == 2049 || dport == 2049)' >filter
            echo 1 >enable""")

    def times(self, old, new, since):
        pattern = rf"([\d.]+): inet_sock_set_state: .* oldstate=TCP_{old} newstate=TCP_{new}$"
        found = re.findall(pattern, self.node.read("/sys/kernel/tracing/trace"), re.M)
        times = (self.clock.from_monotonic(float(seconds)) for seconds in found)
        return [when for when in times if when > since]


class Server(Systemd):
    """A server with the packages' files, on which the cluster manager has yet to start."""

    def __init__(self, lab, node):
        install_agent(node)
        install_examples(node)
        super().__init__(node)
        self.vip, self.states = lab.vip, TcpStates(node)
        self.addresses = node.start("exec chrt --fifo 1 ip -oneline -4 monitor address")
        # The units that would load it are left out in a container.
        node.run("modprobe nfsd")
        self.run(manual.commands(PAGE, "An NFS server")[1])

    def await_vip(self, since):
        """Returns the time at which it came."""
        added = self.addresses.wait_for(f"inet {self.vip}/", PATIENCE)
        while added.time < since or "Deleted" in added.text:
            added = self.addresses.wait_for(f"inet {self.vip}/", PATIENCE)
        return added.time

    def listened(self, since):
        return self.states.times("CLOSE", "LISTEN", since)[-1]

    def left(self, since):
        """When the VIP went, and when the server ceased to listen."""
        (removed,) = (
            line.time
            for line in self.addresses.lines
            if line.time > since and "Deleted" in line.text
        )
        return removed, self.states.times("LISTEN", "CLOSE", since)[0]

    def assert_standing_by(self):
        assert not self.run(f"ip -oneline address show to {self.vip}")
        assert not self.run(f"findmnt {SHARE}", check=False)
        assert not self.run("ss --no-header --listening --tcp sport = 2049")
        assert query(self.node, "drain") == [], "the drain outlived the VIP"


@contextlib.contextmanager
def servers(lab):
    """Formats the disk, and gives oss1 and oss2. Shows their journals if anything fails."""
    lab.drop_vip()
    format_disk = manual.commands(PAGE, "An NFS server")[0]
    lab.oss2.run(format_disk, PATIENCE)
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda node: Server(lab, node), (lab.oss1, lab.oss2)))
    try:
        yield both
    except Exception:
        for server in both:
            server.print_journal()
        raise


class Client:
    def __init__(self, lab, holder):
        self.node = node = lab.client
        # The client's root is nobody there.
        holder.run(f"chmod 1777 {SHARE}")
        reload(node, f"connect_ms={PATIENCE * 1000}")
        add_rule(node, rule="nfs")
        self.monitor, self.states = monitor(node), TcpStates(node)
        nfs.mount(lab, "4.1", MOUNT)
        self.writer = node.start(f"exec {program('steady_writer', f'{MOUNT}/data')}")
        self.await_carried_writes(holder)

    def _writes(self):
        assert self.writer.running, f"the writer ended: {self.writer.stderr}"
        times = re.findall(r"^wrote (\S+)\n", self.writer.stdout, re.M)
        return [self.states.clock.from_monotonic(float(seconds)) for seconds in times]

    def _await_writes(self, count):
        since = time.monotonic()

        def enough():
            return sum(when > since for when in self._writes()) >= count

        wait_until(enough, f"{count} writes", PATIENCE)

    def await_carried_writes(self, server):
        self._await_writes(1)
        await_carried(self.node, server.node)
        meter = RoceMeter(self.node)
        self._await_writes(11)
        assert meter.bytes()[0] >= 10 * BLOCK, "the writes do not cross RDMA"

    def _failed_connects(self):
        names, values = re.findall(r"^Tcp: (.*)", self.node.read("/proc/net/snmp"), re.M)
        return int(values.split()[names.split().index("AttemptFails")])

    def through_a_move(self, old, new, move):
        """`move` is to have the cluster hand the service from the old server to the new."""
        print(f"A planned move from {old.node} to {new.node}")
        failed, begun = self._failed_connects(), time.monotonic()
        move()
        added = self._follow(new, begun)
        removed, closed = old.left(begun)
        moments = {f"the VIP leaves {old.node}": removed, f"{old.node} stops listening": closed}
        self._report(new, begun, min(removed, closed), added, moments)
        told = told_of_drain(self.monitor, self.states.clock, begun)
        print(f"  The client was told {min(removed, closed) - told:.2f} s before the service went")
        assert told < min(removed, closed), "the drain came too late"
        assert self._failed_connects() == failed, "a connect was refused"
        old.assert_standing_by()

    def through_a_crash(self, old, new):
        print(f"A crash of {old.node}")
        cut = old.node.power_off()
        added = self._follow(new, cut)
        self._report(new, cut, cut, added, {f"{old.node} loses its power": cut})

    def _follow(self, server, since):
        added = server.await_vip(since)
        self.await_carried_writes(server)
        return added

    def _report(self, server, begun, gone, added, moments):
        listened = server.listened(begun)
        back = max(added, listened)
        connected = self.states.times("SYN_SENT", "ESTABLISHED", gone)[0]
        last, resumed = next(pair for pair in pairwise(self._writes()) if pair[1] > back)
        moments |= {
            "the last write before the stall": last,
            f"{server.node} has the VIP": added,
            f"{server.node} listens": listened,
            "the client has connected": connected,
            "the next write has completed": resumed,
        }
        print_timeline(gone, moments)
        print(f"  The stall was {resumed - last:.2f} s, and the cluster's time {back - gone:.2f} s")
        print(f"  The client connected {connected - back:.2f} s after that", end=", ")
        print(f"and had written {resumed - back:.2f} s after it")

    def verify(self):
        self.writer.kill(signal.SIGTERM)
        print(f"No error; {self.writer.wait(PATIENCE).splitlines()[-1]} blocks")
