# SPDX-License-Identifier: GPL-2.0
"""A monitor is told of an event for which the kernel had no memory."""

from helpers.administration import await_events
from helpers.common import events, monitor, python


def scenario(lab):
    client = lab.client
    client.run(f"rdmasock peer add oss {lab.vip}")
    watch = monitor(client)
    # An abort allocates nothing in the module but the buffer for its event. The command would
    # first list the peers.
    client.run(
        python("""
        from failing_allocations import Injector
        from ynl_client import family

        ynl = family()

        def abort():
            ynl.do("peer-abort", {"name": "oss"})

        assert Injector("failslab").fail_first("[rdmasock]", abort), "nothing failed"
        """)
    )
    watch.wait_for("events were lost")
    client.run("rdmasock peer resume oss")
    await_events(watch, "oss", ["resumed"])
    assert len(events(watch)) == 1, watch.stdout
