# SPDX-License-Identifier: GPL-2.0
"""A client that was not running blames no server, and has its service back at once."""

import time

from helpers.administration import has, peer, run_checks
from helpers.common import wait_until
from helpers.links import await_data, established
from helpers.puppets import Puppet, serve

FROZEN = 30
# Any longer, and a hog that leaves nothing would draw the kernel's report of an RCU stall.
SPIN = "bash -c 'while ((SECONDS < 15)); do :; done'"
# The least time that the kernel keeps from real-time tasks, for all the others.
RESERVE = "/sys/kernel/debug/sched/fair_server/cpu0/runtime"
STALL_TIMEOUT = "/sys/module/rcupdate/parameters/rcu_cpu_stall_timeout"
# A soft lockup is reported after twice this many seconds.
WATCHDOG_THRESHOLD = "/proc/sys/kernel/watchdog_thresh"


def scenario(lab):
    # rxe fails a queue pair whose packet meets a qdisc that is being swapped.
    lab.oss2.run(f"tc qdisc add dev {lab.oss2.interface} root netem limit 100000")
    serve(lab.oss1, lab.oss2)
    checks = [
        a_short_freeze_marks_no_server_down,
        busy_processes_cost_no_link,
        a_real_time_hog_marks_no_server_down,
        a_real_time_hog_that_leaves_nothing_marks_no_server_down,
        a_long_freeze_marks_no_server_down,
    ]
    run_checks(checks, lab)


class Load:
    """An idle link to each server, and a busy one to the first."""

    def __init__(self, lab):
        self.client, self.servers = lab.client, (lab.oss1, lab.oss2)
        self.caller = Puppet(self.client)
        for server in self.servers:
            self.caller.reach(server, server.name, server.address)
        self.caller.reach(lab.oss1, "busy", lab.oss1.address)
        self.before = {server: peer(self.client, server.address) for server in self.servers}
        self.stream = self.caller.begin("stream", "busy")
        await_data(self.client)

    def recover(self):
        """Returns how many links were lost."""
        self.caller.stop()
        # The stream can end with an echo that had arrived before its link failed.
        busy = self.stream()
        outcomes = {(self.servers[0], "busy"): self.caller.echo("busy") if busy is True else busy}
        outcomes |= {(it, it.name): self.caller.echo(it.name) for it in self.servers}
        print(outcomes)
        assert set(outcomes.values()) <= {True, "ECONNRESET", "ETIMEDOUT"}
        lost = [link for link, outcome in outcomes.items() if outcome is not True]
        for server, name in lost:
            start = time.monotonic()
            self.caller.reach(server, name, server.address)
            print(f"{name} was back in {time.monotonic() - start:.2f} s")
            self.caller.expect(True, "echo", name, 10_000)
        after = {server: peer(self.client, server.address) for server in self.servers}
        self.caller.exit()
        for server, before in self.before.items():
            attempts = before["attempts"] + sum(it is server for it, _ in lost)
            has(after[server], state="up", losses=before["losses"], attempts=attempts)
        return len(lost)


def a_short_freeze_marks_no_server_down(lab):
    """It is longer than the client gives a server to answer."""
    load = Load(lab)
    lab.client.freeze()
    time.sleep(5)
    lab.client.thaw()
    load.recover()


def busy_processes_cost_no_link(lab):
    load = Load(lab)
    # Unlike the shell's `wait`, xargs fails if one of them does.
    lab.client.run(f"seq 8 | xargs --max-procs 8 --max-args 1 {SPIN}", timeout=180)
    assert load.recover() == 0


def a_real_time_hog_marks_no_server_down(lab):
    load = Load(lab)
    lab.client.run(f"chrt --fifo 50 {SPIN}")
    load.recover()


def a_real_time_hog_that_leaves_nothing_marks_no_server_down(lab):
    reserve = lab.client.read(RESERVE)
    lab.client.write(RESERVE, "0")
    a_real_time_hog_marks_no_server_down(lab)
    lab.client.write(RESERVE, reserve)


def a_long_freeze_marks_no_server_down(lab):
    """The client gets late what oss1 sent meanwhile, and never what oss2 did."""
    # RCU would take the freeze itself for a stall. If it finds the processor busy, the watchdog
    # would take it for a soft lockup.
    lab.client.write(WATCHDOG_THRESHOLD, str(int(lab.client.read(WATCHDOG_THRESHOLD)) + FROZEN))
    lab.client.write(STALL_TIMEOUT, str(int(lab.client.read(STALL_TIMEOUT)) + 2 * FROZEN))
    load = Load(lab)
    lab.client.freeze()
    lab.oss2.run(f"tc qdisc change dev {lab.oss2.interface} root netem limit 100000 loss 100%")
    time.sleep(FROZEN)
    wait_until(
        lambda: not any(map(established, load.servers)), "the servers to give their links up"
    )
    lab.oss2.run(f"tc qdisc change dev {lab.oss2.interface} root netem limit 100000 loss 0%")
    lab.client.thaw()
    assert load.recover() == 3
