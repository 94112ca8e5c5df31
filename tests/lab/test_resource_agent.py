# SPDX-License-Identifier: GPL-2.0
"""ocf:rdmasock:drain passes ocf-tester, drains as it stops, and never fails to stop."""

import shlex
from concurrent.futures import ThreadPoolExecutor

from helpers.administration import run_checks
from helpers.cluster import AGENT, install_agent
from helpers.common import query

SUCCESS, ERR_INSTALLED, ERR_CONFIGURED, NOT_RUNNING = 0, 5, 6, 7


def statuses(node, address, *actions):
    """Runs each action as Pacemaker would."""
    variables = f"OCF_RESOURCE_INSTANCE=vip OCF_RESKEY_ip={shlex.quote(address)}"
    script = f"for action in {' '.join(actions)}; do {variables} {AGENT} $action; echo $?; done"
    return list(map(int, node.run(script).split()))


def drained(node):
    return [drain["address"] for drain in query(node, "drain")]


def it_passes_ocf_tester(node, vip):
    assert "passed all tests" in node.run(f"ocf-tester -n vip -o ip={vip} {AGENT}", 300)


def a_stop_drains_and_a_start_undoes_it(node, _):
    assert statuses(node, node.address, "start", "monitor") == [SUCCESS, SUCCESS]
    assert drained(node) == []
    assert statuses(node, node.address, "stop", "monitor") == [SUCCESS, NOT_RUNNING]
    assert drained(node) == [node.address]


def a_drain_from_outside_is_seen_in_any_spelling(node, _):
    spelling = node.address6.upper().replace("::", ":0::")
    assert statuses(node, spelling, "start") == [SUCCESS]
    node.run(f"rdmasock drain {node.address6}")
    actions = "monitor", "start", "monitor"
    assert statuses(node, spelling, *actions) == [NOT_RUNNING, SUCCESS, SUCCESS]


def a_standby_is_stopped_and_can_stop(node, vip):
    assert statuses(node, vip, "monitor", "stop") == [NOT_RUNNING, SUCCESS]


def a_wrong_address_is_refused_and_stays_text(node, vip):
    for wrong in "", "192.0.2", f"{vip}/24", "1::2::3", f"{vip}\n", "--undo", "$(touch /run/ran)":
        assert statuses(node, wrong, "start", "stop") == [ERR_CONFIGURED, SUCCESS], wrong
    assert statuses(node, "oss", "validate-all", "monitor") == [ERR_CONFIGURED, NOT_RUNNING]
    node.run("test ! -e /run/ran")


def a_missing_module_fails_nothing(node, _):
    assert statuses(node, node.address, "start") == [SUCCESS]
    node.run("rmmod rdmasock")
    actions = "monitor", "stop", "monitor", "start"
    assert statuses(node, node.address, *actions) == [SUCCESS, SUCCESS, NOT_RUNNING, SUCCESS]


def a_missing_command_fails_only_a_start(node, _):
    node.run("rm /usr/local/bin/rdmasock")
    actions = "stop", "monitor", "start"
    assert statuses(node, node.address, *actions) == [SUCCESS, NOT_RUNNING, ERR_INSTALLED]


def scenario(lab):
    shares = {
        lab.oss2: [it_passes_ocf_tester],
        lab.oss1: [
            a_standby_is_stopped_and_can_stop,
            a_stop_drains_and_a_start_undoes_it,
            a_drain_from_outside_is_seen_in_any_spelling,
        ],
        lab.client: [
            a_wrong_address_is_refused_and_stays_text,
            a_missing_module_fails_nothing,
            a_missing_command_fails_only_a_start,
        ],
    }

    def run_share(node):
        install_agent(node)
        run_checks(shares[node], node, lab.vip)

    with ThreadPoolExecutor() as pool:
        list(pool.map(run_share, shares))
