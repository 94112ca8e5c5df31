# SPDX-License-Identifier: GPL-2.0
"""every_state.py CHECK SERVER BUSY SPARE: does something to sockets in every state.

No deadline of the module is near, so a call that waited for the other end would hang.
"""

import errno
import os
import select
import signal
import subprocess
import sys
import time

import rsock
from held_states import (
    Holder,
    await_sleep,
    await_states,
    jammed,
    lingering,
    overfill,
    replies_dropped,
    shell,
)
from listing import sockets

INTERFACE, DEVICE = rsock.port_names()
DELETE = f"rdma link delete {DEVICE}"
# What a call gets when the device goes. The others sleep on.
WITHOUT_DEVICE = {
    "backoff": "ENODEV",
    "resolving-addr": "ENODEV",
    "resolving-route": "ENODEV",
    "connecting": "ENODEV",
    "established": "ENETDOWN",
    "closing": None,
}


def await_the_servers_death():
    rsock.say("ready for the death")
    rsock.wait_until(lambda: os.path.exists("/run/server-is-dead"), "the server's death")


def end(signalled, killed):
    """Some callers get a signal and then close; the others get SIGKILL."""
    await_sleep(signalled + killed)
    closers = [caller for caller in signalled if caller.state != "closing"]
    times = [timed(caller.interrupt) for caller in signalled]
    times += [timed(caller.kill) for caller in killed]
    await_states(closers)
    for caller in closers:
        caller.order("close")
        times.append(timed(caller.expect, None))
    for caller in signalled:
        caller.kill()
    states = ", ".join(sorted({caller.state for caller in signalled}))
    rsock.say(f"{states}: the slowest took {max(times) * 1000:.0f} ms")


def timed(function, *arguments):
    start = time.monotonic()
    function(*arguments)
    return time.monotonic() - start


def callers_leave(holder, spare, meanwhile=lambda: None):
    with holder.connected():
        lasting = holder.lasting(), holder.lasting()
        # As on TCP, an exit does not wait out SO_LINGER.
        lasting[1].append(holder.caller("established", lingering(holder.connected()), overfill))
        accepting = holder.accepting(), holder.accepting()
        await_sleep([*lasting[0], *lasting[1], *accepting[0], *accepting[1]])
        meanwhile()
        end(*accepting)
        end(*lasting)
        with replies_dropped():
            end(holder.unanswered(), holder.unanswered())
        with jammed(spare):
            end(holder.tearing_down(), holder.tearing_down())
            end(holder.resolving_route(), holder.resolving_route())
    rsock.wait_until(
        lambda: {it["state"] for it in sockets()} == {"closing"}, "all but the orphans to go"
    )


def callers_leave_a_dead_server(holder, spare):
    callers_leave(holder, spare, await_the_servers_death)


def recover(holder, callers):
    """The callers hear of the deletion, and then the device is added again."""
    for caller in callers:
        if caller.state in WITHOUT_DEVICE:
            caller.expect(WITHOUT_DEVICE[caller.state])
        elif caller.state in ("idle", "tearing-down", "closed"):
            caller.interrupt()
    with rsock.fails_with(errno.ENODEV):
        holder.connected()

    shell(f"rdma link add {DEVICE} type rxe netdev {INTERFACE}")
    ping = f"rdmasock ping {holder.server} --timeout 500ms 2>/dev/null || true"
    rsock.wait_until(lambda: shell(ping), "an RDMA path")
    served = [caller for caller in callers if caller.state != "closing"]
    for caller in served:
        if caller.state in ("listening", "accepting"):
            holder.ask_server("visit", caller.port)
        else:
            caller.order("connect")
    for caller in served:
        caller.expect(None)
    for caller in callers:
        caller.kill()


def the_device_goes_and_returns(holder, spare):
    callers = holder.lasting() + holder.accepting()
    with replies_dropped():
        callers += holder.unanswered()
        await_sleep(callers)
        rsock.say(f"the deletion took {timed(shell, DELETE):.2f} s")
    recover(holder, callers)

    with holder.connected() as witness, jammed(spare):
        callers = holder.tearing_down() + holder.resolving_route()
        await_sleep(callers)
        # It cannot end before the jam does.
        deletion = subprocess.Popen(DELETE.split())
        assert rsock.poll(witness, select.POLLERR, rsock.PATIENCE), "the deletion did not begin"
    assert deletion.wait(rsock.PATIENCE) == 0
    recover(holder, callers)


def callers_wait_for_a_dead_server(holder, _):
    callers = holder.lasting()
    await_sleep(callers)
    await_the_servers_death()
    await_sleep(callers + holder.unanswered())
    rsock.say("holding")
    signal.pause()


if __name__ == "__main__":
    check, server, busy, spare = sys.argv[1:]
    globals()[check](Holder(server, busy), spare)
