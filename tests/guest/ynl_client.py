# SPDX-License-Identifier: GPL-2.0
"""ynl_client.py CHECK... : drives the family with the kernel's pyynl and the spec alone."""

import errno
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from rsock import port_names

YNL = "/usr/share/ynl"
SPEC = "/opt/rdmasock/Documentation/netlink/specs/rdmasock.yaml"
HEADER = Path("/opt/rdmasock/include/uapi/linux/rdmasock.h")
SERVER, SERVER6, SELF, PORT = "192.0.2.11", "2001:db8::11", "192.0.2.10", 7000
_, DEVICE = port_names()


def family(spec=SPEC):
    sys.path.insert(0, YNL)
    from pyynl.lib import YnlFamily

    # The scenario checks the spec against its schema once; that is slow.
    return YnlFamily(spec, schema="")


def refusal(call, *arguments):
    """The errno, and the attribute that the extended ack blames or misses."""
    from pyynl.lib import NlError

    try:
        call(*arguments)
    except NlError as error:
        ack = error.nl_msg.extack or {}
        blamed = ack.get("bad-attr", ack.get("miss-type"))
        assert not blamed or ack.get("msg"), ack
        return error.error, blamed
    return None


def the_module_agrees_with_spec_and_header(ynl):
    header = HEADER.read_text()
    defines = dict(re.findall(r'#define (\w+)\s+"?(\w+)', header))
    name = defines["RDMASOCK_FAMILY_NAME"]
    running = family(f"{YNL}/specs/nlctrl.yaml").do("getfamily", {"family-name": name})
    assert ynl.name == name
    assert running["version"] == int(defines["RDMASOCK_FAMILY_VERSION"])
    assert ynl.do("info-get", {})["protocol"] == int(defines["IPPROTO_RDMASOCK"])

    def entries(array):
        return [entry for indexed in array for entry in indexed.values()]

    groups = [group["name"] for group in entries(running["mcast-groups"])]
    assert groups == list(ynl.mcast_groups) == [defines["RDMASOCK_MCGRP_EVENTS"]]

    words = {"cmd-cap-do": "do", "cmd-cap-dump": "dump", "uns-admin-perm": "CAP_NET_ADMIN"}
    words["admin-perm"] = "global CAP_NET_ADMIN"
    in_module = {
        op["id"]: {words[flag] for flag in op["flags"] - {"cmd-cap-haspol"}}
        for op in entries(running["ops"])
    }
    in_spec = {
        op.req_value: {mode for mode in ("do", "dump") if mode in op}
        | {words[flag] for flag in op.yaml.get("flags", [])}
        for op in ynl.ops.values()
    }
    remarks = re.findall(r"^\tRDMASOCK_CMD_\w+(?: = 1)?,\s*/\* (.*) \*/", header, re.MULTILINE)
    in_header = {
        number: set(remark.split(", "))
        for number, remark in enumerate(remarks, 1)
        if remark != "multicast"
    }
    assert in_module == in_spec == in_header, (in_module, in_spec, in_header)


def the_policies_agree_with_the_spec(ynl):
    def policy(attribute):
        kind, checks = attribute["type"], attribute.yaml.get("checks", {})
        if kind == "string":
            most = checks["max-len"]
            most = ynl.consts[most]["value"] if isinstance(most, str) else most
            return {"type": "nul-string", "max-length": most}
        if kind == "binary":
            least, most = (
                checks.get(f"{end}-len") or checks["exact-len"] for end in ("min", "max")
            )
            return {"type": kind, "min-length": least, "max-length": most}
        if kind == "flag":
            return {"type": kind}
        greatest = 2 ** int(kind[1:]) - 1
        if "enum" in attribute.yaml:
            greatest = max(ynl.consts[attribute["enum"]].entries_by_val)
        greatest = checks.get("max", greatest)
        return {"type": kind, "min-value": checks.get("min", 0), "max-value": greatest}

    for name, op in ynl.ops.items():
        for mode in {"do", "dump"} & op.yaml.keys():
            attributes = op[mode].get("request", {}).get("attributes", [])
            wanted = {attribute: policy(op.attr_set[attribute]) for attribute in attributes}
            found = ynl.get_policy(name, mode)
            assert (found.to_dict() if found else {}) == wanted, (name, mode, found, wanted)


def peers_are_added_changed_and_deleted(ynl):
    defaults = ynl.do("info-get", {})["defaults"]
    assert defaults.keys() == set(ynl.attr_sets["defaults"]), defaults
    wire = {"dialect": "native", "buffers": 70, "buffer-size": 8192, "rails": "auto"}
    assert defaults.items() >= wire.items(), defaults
    name = {"name": "oss"}
    wanted = name | {"address": [SERVER, SERVER6]}
    ynl.do("peer-add", wanted)
    assert ynl.do("peer-get", name).items() >= (defaults | wanted).items()
    for change in [
        {"heartbeat-ms": 0, "death-ms": 300, "connect-ms": 100, "failback-ms": 86400000},
        {"backoff-min-ms": 7, "backoff-max-ms": 7, "source": SELF, "tos": 255},
        {"dialect": "beegfs", "buffers": 3, "buffer-size": 4 << 20},
        {"dialect": "native", "buffers": 8192, "buffer-size": 16384},
        {"dialect": "auto", "buffer-size": 4097},
        {"rails": "listed", "rail": ["eth1", "a" * 15, "eth0"]},
        {"address": [f"192.0.2.{number}" for number in range(50, 58)]},
    ]:
        ynl.do("peer-set", name | change)
        wanted |= change
        assert ynl.do("peer-get", name).items() >= wanted.items()
    ynl.do("peer-set", name | {"source": "0.0.0.0", "address": [f"::ffff:{SERVER}"]})
    (found,) = ynl.dump("peer-get", {})
    assert found["address"] == [SERVER] and "source" not in found, found
    ynl.do("peer-del", name)
    assert ynl.dump("peer-get", {}) == []


def a_refusal_names_the_attribute(ynl):
    ynl.do("peer-add", {"name": "taken", "address": [SERVER], "buffer-size": 1 << 20})
    before = ynl.dump("peer-get", {})
    good = {"name": "new", "address": ["192.0.2.50"]}
    wrong_values = {
        errno.EINVAL: {
            "name": ["", "-a", "a b", "192.0.2.1", "a" * 64],
            "address": [
                *(["127.0.0.1"], ["0.0.0.0"], ["224.0.0.1"], ["fe80::1"], [bytes(5)]),
                ["192.0.2.50"] * 2,
                [f"192.0.2.{number}" for number in range(50, 59)],
            ],
            "source": ["::1"],
            "implicit": [True],
            "links": [1],
            "resumptions": [1],
        },
        errno.ERANGE: {
            "address": [[bytes(3)], [bytes(17)]],
            "heartbeat-ms": [49, 60001],
            "death-ms": [299, 600001],
            "connect-ms": [99, 3600001],
            "backoff-min-ms": [0, 1001],
            "backoff-max-ms": [19, 60001],
            "failback-ms": [99, 86400001],
            "dialect": [3],
            "rails": [3],
            "buffers": [0, 2, 8193],
            # The last is too much only with the default of 70 buffers.
            "buffer-size": [0, 4095, (4 << 20) + 1, 2 << 20],
        },
        errno.EEXIST: {"name": ["taken"], "address": [[SERVER]]},
    }
    cases = [
        (ynl.do, "peer-add", good | {key: value}, number, f".{key}")
        for number, attributes in wrong_values.items()
        for key, values in attributes.items()
        for value in values
    ]
    for verb in "set", "del", "get", "failover", "abort", "resume":
        cases.append((ynl.do, f"peer-{verb}", {"name": "absent"}, errno.ENOENT, ".name"))
        cases.append((ynl.do, f"peer-{verb}", {}, errno.EINVAL, "name"))
    half_right = {"name": "taken", "tos": 8, "heartbeat-ms": 1}
    cases += [
        (ynl.do, "peer-add", {"name": "new"}, errno.EINVAL, "address"),
        (ynl.do, "peer-set", half_right, errno.ERANGE, ".heartbeat-ms"),
        (ynl.do, "peer-set", {"name": "taken", "buffers": 129}, errno.ERANGE, ".buffers"),
        (ynl.do, "peer-del", {"name": "taken", "tos": 8}, errno.EINVAL, ".tos"),
        (ynl.do, "info-get", {"protocol": 1}, errno.EINVAL, ".protocol"),
        (ynl.do, "ping", {}, errno.EINVAL, "address"),
        (ynl.do, "ping", {"address": SERVER, "timeout-ms": 0}, errno.ERANGE, ".timeout-ms"),
        (ynl.do, "ping", {"address": SERVER, "device": DEVICE}, errno.EINVAL, ".device"),
        (ynl.do, "socket-get", {}, errno.EOPNOTSUPP, None),
        (ynl.dump, "peer-get", {"name": "taken"}, errno.EINVAL, ".name"),
        (ynl.dump, "socket-get", {"id": 1}, errno.EINVAL, ".id"),
    ]
    wrong = [
        f"{command} {request}: {found}, not {wanted}"
        for call, command, request, *wanted in cases
        if (found := refusal(call, command, request)) != tuple(wanted)
    ]
    assert not wrong, "\n".join(wrong)
    for rails in [
        {"rails": "listed"},
        {"rail": ["eth0"]},
        {"rails": "auto", "rail": ["eth0"]},
        {"rails": "listed", "rail": ["eth0", "eth0"]},
        {"rails": "listed", "rail": [""]},
        {"rails": "listed", "rail": ["a" * 16]},
        {"rails": "listed", "rail": [f"eth{number}" for number in range(9)]},
    ]:
        found = refusal(ynl.do, "peer-set", {"name": "taken"} | rails)
        assert found and found[1] in (".rail", ".rails", "rail", "rails"), (rails, found)
    assert ynl.dump("peer-get", {}) == before
    ynl.do("peer-del", {"name": "taken"})
    print(f"{len(cases)} wrong requests were refused")


def ping_reports_the_path(ynl):
    reply = ynl.do("ping", {"address": SERVER, "port": PORT, "timeout-ms": 5000})
    assert reply.keys() == set(ynl.ops["ping"]["do"]["reply"]["attributes"]), reply
    path = {"source": SELF, "device": DEVICE, "device-port": 1, "gid": f"::ffff:{SELF}"}
    assert reply.items() >= path.items() and reply["round-trip-us"] > 0, reply
    assert "listening" not in ynl.do("ping", {"address": SERVER6, "timeout-ms": 5000})


def a_checkup_reports_a_drain(ynl):
    ynl.do("drain-add", {"address": SELF})
    assert ynl.dump("drain-get", {}) == [{"address": SELF}]
    assert ynl.do("ping", {"address": SELF, "port": ynl.consts["knock-port"]["value"]})["listening"]
    while "LISTEN" not in subprocess.getoutput("rdma resource show cm_id src-port 258"):
        pass
    report = ynl.do("checkup", {"address": SELF})
    assert report == {"address": SELF, "draining": True, "listeners": 0}, report
    ynl.do("drain-del", {"address": SELF})
    assert refusal(ynl.do, "drain-add", {"address": SERVER}) == (errno.EADDRNOTAVAIL, None)
    assert ynl.dump("drain-get", {}) == []


def connect_to_server(ynl):
    sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, ynl.do("info-get", {})["protocol"])
    sock.connect((SERVER, PORT))
    return sock


def a_beegfs_socket_reports_its_buffers(ynl):
    wanted = {"dialect": "beegfs", "buffers": 5, "buffer-size": 5000}
    ynl.do("peer-add", {"name": "beegfs", "address": [SERVER]} | wanted)
    with connect_to_server(ynl) as sock:
        inode = os.fstat(sock.fileno()).st_ino
        (found,) = [it for it in ynl.dump("socket-get", {}) if it.get("inode") == inode]
    assert found.items() >= wanted.items(), found


def orders_show_in_sockets_and_events(ynl):
    name = {"name": "oss"}
    ynl.do("peer-add", name | {"address": [SERVER, SERVER6]})
    listener = family()
    listener.ntf_subscribe("events")
    stream, last = listener.poll_ntf(duration=60), time.monotonic_ns()

    def expect(kind, address):
        nonlocal last
        event = next(stream)["msg"]
        assert (event["kind"], event["peer"], event["address"]) == (kind, "oss", address), event
        assert last <= event["time-ns"] <= time.monotonic_ns(), event
        last = event["time-ns"]
        return event

    sock = connect_to_server(ynl)
    assert "outage-ms" not in expect("up", SERVER)
    sock.sendall(b"abc")
    assert sock.recv(8, socket.MSG_PEEK | socket.MSG_WAITALL) == b"oss1\nabc"
    (found,) = ynl.dump("socket-get", {})
    reported = set(ynl.ops["socket-get"]["dump"]["reply"]["attributes"])
    absent = {
        "kernel",
        "cause",
        "buffers",
        "buffer-size",
        "rule",
        "reason",
        "reason-text",
        "shortage",
        "path-local",
        "path-remote",
    }
    assert found.keys() == reported - absent, found
    wanted = {
        "transport": "rdma",
        "state": "established",
        "inode": os.fstat(sock.fileno()).st_ino,
        "local-address": SELF,
        "local-port": sock.getsockname()[1],
        "remote-address": SERVER,
        "remote-port": PORT,
        "peer": "oss",
        "device": DEVICE,
        "dialect": "native",
        "uid": 0,
        "pid": os.getpid(),
        "command": "python3",
        "receive-queue": 8,
        "bytes-received": 8,
    }
    assert found.items() >= wanted.items(), found

    ynl.do("peer-failover", name)
    cause = expect("down", SERVER)["cause"]
    assert (cause["kind"], cause["errno"]) == ("failover", errno.ECONNRESET), cause
    expect("torn-down", SERVER)
    assert ynl.dump("socket-get", {})[0]["cause"] == ynl.do("peer-get", name)["cause"] == cause
    sock.connect((SERVER, PORT))
    assert expect("up", SERVER6)["outage-ms"] == ynl.do("peer-get", name)["outage-ms"]

    ynl.do("peer-abort", name)
    assert expect("aborted", SERVER6)["cause"]["kind"] == "abort"
    expect("torn-down", SERVER6)
    assert refusal(ynl.do, "peer-failover", name) == (errno.EBUSY, None)
    ynl.do("peer-resume", name)
    expect("resumed", SERVER6)
    ynl.do("peer-del", name)


def a_long_dump_has_each_peer_once(ynl):
    """The scenario has added them."""
    names = [peer["name"] for peer in ynl.dump("peer-get", {})]
    assert sorted(names) == sorted(f"p{number}" for number in range(10_000)), len(names)


def main(*checks):
    ynl = family()
    for check in checks:
        globals()[check](ynl)
        print(f"passed: {check}")


if __name__ == "__main__":
    main(*sys.argv[1:])
