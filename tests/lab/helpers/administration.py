# SPDX-License-Identifier: GPL-2.0
"""What an administrator does to a node, and sees of it."""

import contextlib
import json
import time
import traceback

from helpers.common import events, query, wait_until

NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def run_checks(checks, *arguments):
    """Runs them all, so that one failure does not hide the next."""
    failed = []
    for check in checks:
        start = time.monotonic()
        try:
            check(*arguments)
        except Exception:
            traceback.print_exc()
            failed.append(check.__name__)
        print(f"{check.__name__}: {time.monotonic() - start:.1f} s", flush=True)
    assert not failed, f"failed: {failed}"


def has(record, **wanted):
    found = {key: record.get(key) for key in wanted}
    assert found == wanted, f"wanted {wanted} in {record}"


def refused(node, command):
    """Runs a command that must fail with status 1, and returns all that it said."""
    job = node.start(command)
    job.wait(check=False)
    assert job.status == 1, f"{command} ended with {job.status}: {job.stdout}{job.stderr}"
    return job.stdout + job.stderr


def problems(node, target="", status="failed"):
    """The messages of the checks that have this status. Each must come with a cure."""
    job = node.start(f"rdmasock doctor {target} --json")
    findings = json.loads(job.wait(check=False))
    assert job.status == any(it["status"] == "failed" for it in findings), job.stdout
    found = [it for it in findings if it["status"] == status]
    assert all(it["advice"] for it in found), found
    return {it["check"]: it["message"] for it in found}


def peer(node, name):
    return query(node, f"peer show {name}")[0]


def await_peer(node, name, **wanted):
    wait_until(lambda: wanted.items() <= peer(node, name).items(), f"{name} to have {wanted}")


def await_events(monitor, name, kinds):
    """The peer's first events, which must be of these kinds."""

    def enough():
        found = [event for event in events(monitor) if event["peer"] == name]
        return len(found) >= len(kinds) and found[: len(kinds)]

    found = wait_until(enough, f"the events {kinds} of {name}")
    assert [event["event"] for event in found] == kinds, found
    return found


def await_path(node, address, prefix=""):
    """An address gets its GID some time after it is added."""
    command = f"{prefix} rdmasock ping {address} --timeout 500ms"
    wait_until(lambda: node.run(command, check=False), f"an RDMA path to {address}")


@contextlib.contextmanager
def firewall(node, *rules, hook="input"):
    """Applies nftables rules to TCP and UDP, and so to iWARP and RoCE too."""
    lines = "".join(f"{rule}; " for rule in ("meta l4proto != { tcp, udp } accept", *rules))
    chain = f"chain {hook} {{ type filter hook {hook} priority 0; {lines}}}"
    node.run(f"nft 'table inet roce {{ {chain}; }}'")
    try:
        yield
    finally:
        node.run("nft delete table inet roce")
