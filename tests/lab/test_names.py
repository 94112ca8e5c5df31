# SPDX-License-Identifier: GPL-2.0
"""Names work in place of addresses, and the module tells its version and its parameters."""

import json
import re
import tomllib
from pathlib import Path

from helpers.administration import NOBODY, has, peer, refused, run_checks
from helpers.common import python, query
from helpers.puppets import Puppet, serve

WORKSPACE = tomllib.loads((Path(__file__).parents[2] / "Cargo.toml").read_text())["workspace"]
VERSION = WORKSPACE["package"]["version"]
SYSFS = "/sys/module/rdmasock"
MODULE = "/opt/rdmasock/rdmasock.ko"
# The name `oss` is a peer's too, and nothing answers at the host's address.
HOSTS = """\
127.0.1.1 debian
192.0.2.10 client
2001:db8::11 oss1
192.0.2.11 oss1
192.0.2.100 vip
192.0.2.77 oss
192.0.2.12 pool
192.0.2.11 pool
"""
FILE = """\
[access]
allow = ["oss", "pool"]

[[peer]]
name = "oss"
addresses = ["vip", "oss1"]
source = "client"
"""


def a_host_name_is_one_address_of_a_peer(lab):
    client = lab.client
    said = client.run("rdmasock peer add oss vip oss1 --source client 2>&1")
    assert f"taken as {lab.oss1.address}; the peer does not cover {lab.oss1.address6}" in said, said
    for arguments, words in {
        "vip pool": "has several addresses (192.0.2.11,192.0.2.12)",
        "vip absent": '"absent" does not resolve',
        "--source debian": "resolves to 127.0.1.1, and RDMA cannot use a loopback address",
    }.items():
        said = refused(client, f"rdmasock peer set oss {arguments}")
        assert words in said, said
    has(peer(client, "oss"), addresses=[lab.vip, lab.oss1.address], source=client.address)


def peers_and_addresses_stand_for_each_other(lab):
    client, vip, fallback = lab.client, lab.vip, lab.oss1.address
    (server,) = serve(lab.oss2)
    caller = Puppet(client)
    caller.reach(lab.oss2, "link", vip)
    for option in "--address oss", "--address vip", "--peer vip", f"--peer {vip}":
        assert len(query(client, f"sockets {option}")) == 1, option
    for option in "--address oss1", "--peer client":
        assert query(client, f"sockets {option}") == [], option
    assert "does not resolve" in refused(client, "rdmasock sockets --peer absent --kill")
    caller.expect(True, "echo", "link")

    has(query(client, "ping oss --timeout 5s"), address=vip)
    client.run("rdmasock peer failover vip")
    has(query(client, "ping oss --timeout 5s"), address=fallback)
    routes = [it["message"] for it in query(client, "doctor oss") if it["check"] == "route"]
    assert [message.split()[0] for message in routes] == [fallback, vip], routes
    assert 'no peer is named "absent"' in refused(client, "rdmasock doctor absent")

    client.run("rdmasock peer abort oss1")
    has(peer(client, fallback), name="oss", state="aborted")
    client.run(f"rdmasock peer resume {vip} && rdmasock peer add twin 192.0.2.60 oss1")
    assert "any of the peers oss, twin" in refused(client, "rdmasock peer abort oss1")
    client.run("rdmasock peer set twin oss1")
    has(peer(client, "oss1"), name="twin")
    for puppet in caller, server:
        puppet.exit()


def a_name_is_all_its_addresses_in_a_network(lab):
    lab.client.run("rdmasock carry add nfs --net oss1 && rdmasock access set --allow oss")
    has(query(lab.client, "carry")[0], nets=["192.0.2.11/32", "2001:db8::11/128"])
    has(query(lab.client, "access"), allow=["192.0.2.11/32", "192.0.2.100/32"])


def a_boot_with_no_names_gets_the_last_good_addresses(lab):
    client, apply = lab.client, "rdmasock apply /run/names.toml"
    client.write("/run/names.toml", FILE)
    client.run(f"{apply} --service start")
    client.write("/etc/hosts", "".join(reversed(HOSTS.splitlines(keepends=True))))
    assert client.run(f"{apply} --dry-run") == ""

    client.write("/etc/hosts", "")
    client.run("echo 'peer = []' | rdmasock apply /dev/stdin")
    assert 'names.toml:6: addresses: "vip" does not resolve' in refused(client, apply)
    assert query(client, "peer show") == []
    # Before the network is up the file itself is applied, with an edit that was never reloaded.
    client.write("/run/edited.toml", f"{FILE}\n[[carry]]\nname = 'smb'\n")
    client.run("rdmasock apply /run/edited.toml --service early")
    assert len(query(client, "access")["allow"]) == 3 and "smb" in client.run("rdmasock carry")
    client.run("echo 'peer = []' | rdmasock apply /dev/stdin")
    assert "are in use" in refused(client, f"{apply} --service start")
    has(peer(client, "oss"), addresses=[lab.vip, lab.oss1.address], source=client.address)
    has(query(client, "access"), allow=["192.0.2.11/32", "192.0.2.12/32", "192.0.2.100/32"])


def finding(node, check):
    """As a user sees it whose PATH has no sbin."""
    found = node.run(f"{NOBODY} env PATH=/usr/local/bin:/usr/bin rdmasock doctor --json")
    return next(it for it in json.loads(found) if it["check"] == check)


def the_version_and_the_parameters_can_be_read(lab):
    node = lab.oss1
    node.run("rmmod rdmasock && modprobe rdmasock death_ms=1234 protocol=260")
    assert node.read(f"{SYSFS}/version") == f"{VERSION}\n"
    lines = node.run(f"cd {SYSFS}/parameters && {NOBODY} grep . *").split()
    values = dict(line.split(":") for line in lines)
    declared = re.findall(r"^(\w+):", node.run(f"modinfo -F parm {MODULE}"), re.MULTILINE)
    assert sorted(values) == sorted(declared), (values, declared)
    has(values, death_ms="1234", protocol="260", heartbeat_ms="500")
    node.run(f"! echo 300 >{SYSFS}/parameters/death_ms")
    assert "death_ms=1234" in finding(node, "parameters")["message"]
    assert f'rdmasock_build_info{{version="{VERSION}",' in node.run("rdmasock metrics")


def doctor_compares_the_loaded_module_with_the_installed_one(lab):
    node = lab.oss1
    folder = f"/lib/modules/{node.run('uname -r').strip()}"

    def altered(path, old, new):
        """The module's strings keep their length, so the copy is a module still."""
        node.run(
            python(f"""
module = open("{MODULE}", "rb").read()
assert {old.encode()} in module
open("{path}", "wb").write(module.replace({old.encode()}, {new.encode()}))
""")
        )

    def expect(status, words):
        found = finding(node, "version")
        assert found["status"] == status and words in found["message"], found
        assert status == "ok" or "modprobe -r rdmasock" in found["advice"], found

    expect("ok", "not compared")
    # In place of the kernel's thousands of modules, which depmod would take minutes to read.
    node.run(f"mount -t tmpfs -o mode=755 none {folder} && cp {MODULE} {folder} && depmod")
    expect("ok", f"(version {VERSION}) is the installed one")
    digest = node.read(f"{SYSFS}/srcversion").strip()
    altered(f"{folder}/rdmasock.ko", digest, "0" * len(digest))
    expect("warning", "is a different build")
    later = "9" + VERSION[1:]
    altered(f"{folder}/rdmasock.ko", f"version={VERSION}", f"version={later}")
    expect("warning", f"is older than the installed one (version {later})")
    altered("/run/old.ko", f"version={VERSION}", f"nothing={VERSION}")
    node.run("rmmod rdmasock && insmod /run/old.ko")
    expect("warning", "(no version) is older")
    node.run(f"umount {folder}")


def scenario(lab):
    lab.client.write("/etc/hosts", HOSTS)
    lab.client.run("sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf")
    checks = [
        a_host_name_is_one_address_of_a_peer,
        peers_and_addresses_stand_for_each_other,
        a_name_is_all_its_addresses_in_a_network,
        a_boot_with_no_names_gets_the_last_good_addresses,
        the_version_and_the_parameters_can_be_read,
        doctor_compares_the_loaded_module_with_the_installed_one,
    ]
    run_checks(checks, lab)
