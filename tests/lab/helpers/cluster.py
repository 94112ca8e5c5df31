# SPDX-License-Identifier: GPL-2.0
"""What the scenarios with a cluster manager share."""

from pathlib import Path

from helpers.common import events, wait_until

SHIPPED = Path(__file__).parents[3] / "system/cluster"
CONFIGURATION = Path(__file__).parents[1] / "pacemaker"
AGENT = "/usr/lib/ocf/resource.d/rdmasock/drain"


def install_agent(node):
    node.put(SHIPPED / "pacemaker/drain", AGENT)


def install_examples(node):
    for path in SHIPPED.glob("*/*"):
        node.put(path, f"/usr/share/rdmasock/{path.relative_to(SHIPPED)}")


def configure_corosync(node, token_ms):
    template = (CONFIGURATION / "corosync.conf").read_text()
    node.write("/etc/corosync/corosync.conf", template.replace("@TOKEN@", str(token_ms)))


def await_members(member, timeout):
    """Until both have joined, each has its own configuration, and Pacemaker will drop one."""
    online = "Online: [ oss1 oss2 ]"
    wait_until(
        lambda: online in member.run("crm_mon --one-shot", check=False), "both members", timeout
    )


def told_of_drain(monitor, clock, since):
    """When the monitor's node first heard of a drain after that time. It must have."""
    for event in events(monitor):
        when = clock.from_monotonic(event["time_ns"] / 1e9)
        if when > since and event["event"] == "draining":
            return when
    raise AssertionError(f"the client was not told of the drain:\n{monitor.stdout}")
