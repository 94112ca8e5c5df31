# SPDX-License-Identifier: GPL-2.0
"""`doctor` and `ping` fail, each time in words of their own, when a mount would not work."""

from helpers.administration import NOBODY, await_path, firewall, problems, refused, run_checks
from helpers.carrying import add_rule, delete_rule
from helpers.common import PORT, wait_until
from helpers.links import resources
from helpers.puppets import Puppet, serve

VMAC_VIP = "192.0.2.101"


def both_fail(node, target, check, words):
    found = problems(node, target)
    assert found.keys() == {check} and words in found[check], found
    said = refused(node, f"rdmasock ping {target}")
    assert words in said, said
    print(" ", said.splitlines()[-1])


def both_pass(node, target):
    assert problems(node, target) == {}
    node.run(f"rdmasock ping {target}")


def a_server_that_serves_nothing_is_only_a_warning(lab):
    client, server = lab.client, lab.oss1
    both_pass(client, server.address)
    assert "serves nothing" in problems(client, server.address6, "warning")["rule"]
    # A checkup leaves no peer, no client and, after a moment, no listener.
    assert client.run("rdmasock -j").strip() == server.run("rdmasock -j clients").strip() == "[]"
    wait_until(lambda: not resources(server) and not resources(client), "all to be freed")


def a_server_with_no_rdmasock(lab):
    lab.oss1.run(f"rdmasock ping {lab.oss1.address} && rmmod rdmasock")
    both_fail(lab.client, lab.oss1.address, "server", "has no rdmasock")
    lab.oss1.run("modprobe rdmasock")
    both_pass(lab.client, lab.oss1.address)


def a_rule_at_one_end_only(lab):
    client, server = lab.client, lab.oss1
    add_rule(client, rule="nfs")
    assert "no rule for the ports of rule nfs" in problems(client, server.address)["rule"]
    add_rule(server, rule=f"nfs --net {lab.vip}")
    assert "no rule for the ports of rule nfs" in problems(client, server.address)["rule"]
    server.run("rdmasock carry set nfs")
    assert problems(client, server.address) == problems(client, server.address, "warning") == {}
    delete_rule(client, name="nfs")
    assert "would carry ports 2049" in problems(client, server.address)["rule"]
    delete_rule(server, name="nfs")


def a_source_that_is_not_local(lab):
    lab.client.run(f"rdmasock peer add oss {lab.oss1.address} --source 192.0.2.77")
    both_fail(lab.client, "oss", "route", "source is not an address of this node")
    assert problems(lab.client).keys() == {"route"}
    lab.client.run(f"rdmasock peer set oss --source {lab.client.address}")
    both_pass(lab.client, "oss")
    lab.client.run("rdmasock peer del oss")


def a_path_that_drops_large_packets(lab):
    client, server = lab.client, lab.oss1
    for receiver in server, client:
        with firewall(receiver, "meta length > 1500 drop"):
            both_fail(client, server.address, "mtu", "drops large ones")
    # Ends that differ agree on the smaller size.
    server.run(f"ip link set {server.interface} mtu 1500")
    both_pass(client, server.address)
    server.run(f"ip link set {server.interface} mtu 4200")


def an_allow_list_that_lacks_the_client(lab):
    lab.oss1.run("rdmasock access set --allow 198.51.100.0/24")
    both_fail(lab.client, lab.oss1.address, "access", "allow-list lacks this node")
    lab.oss1.run("rdmasock access set")


def a_server_at_its_users_memory_limit(lab):
    client, server = lab.client, lab.oss1
    server.run("rdmasock limits set --user-memory 1MiB")
    client.run(f"rdmasock peer add oss {server.address} --connect-timeout 1s")
    service, caller = Puppet(server, NOBODY), Puppet(client)
    service.expect(None, "serve", server.name, PORT)
    both_pass(client, "oss")
    assert any(caller.connect(str(n), server.address, PORT) != server.name for n in range(100))
    both_fail(client, "oss", "room", "user_memory_mb")
    assert "user_memory_mb" in refused(client, f"rdmasock ping oss --port {PORT}")
    assert "user_memory_mb" in problems(server)["room"]
    assert "user_memory_mb" in server.run("dmesg")
    server.run("rdmasock limits set --user-memory 256MiB")
    both_pass(client, "oss")
    assert problems(server) == {}
    for puppet in caller, service:
        puppet.exit()
    client.run("rdmasock peer del oss")


def a_vip_on_a_macvlan_with_no_route_back(lab):
    client, server = lab.client, lab.oss1
    serve(server)
    server.run(f"""set -e
        ip link add vmac link {server.interface} type macvlan mode bridge
        sysctl -q net.ipv4.conf.all.arp_ignore=1
        ip link set vmac up
        ip address add {VMAC_VIP}/32 dev vmac
        rdma link add rxe_vmac type rxe netdev vmac""")
    server.delete_device()
    server.add_device()
    await_path(client, VMAC_VIP)
    both_fail(client, VMAC_VIP, "return-route", "before any listener sees them")
    assert "no route back" in refused(client, f"rdmasock ping {VMAC_VIP} --port {PORT}")
    server.run("ip route append 192.0.2.0/24 dev vmac")
    both_pass(client, VMAC_VIP)
    Puppet(client).reach(server, "cured", VMAC_VIP)


def a_failed_management_queue_pair(lab):
    """Soft-RoCE fails it when one of its packets is refused."""
    client, server = lab.client, lab.oss2
    with firewall(server, "udp dport 4791 drop", hook="output"):
        refused(client, f"rdmasock ping {lab.vip} --timeout 500ms")
    assert "does not answer over RDMA" in problems(client, lab.vip)["route"]
    assert server.device in problems(server)["management"]
    assert "management queue pair" in refused(server, f"rdmasock ping {client.address}")
    server.delete_device()
    server.add_device()
    assert problems(server) == {}
    await_path(client, lab.vip)
    both_pass(client, lab.vip)


def scenario(lab):
    checks = [
        a_server_that_serves_nothing_is_only_a_warning,
        a_server_with_no_rdmasock,
        a_rule_at_one_end_only,
        a_source_that_is_not_local,
        a_path_that_drops_large_packets,
        an_allow_list_that_lacks_the_client,
        a_server_at_its_users_memory_limit,
        a_vip_on_a_macvlan_with_no_route_back,
        a_failed_management_queue_pair,
    ]
    run_checks(checks, lab)
