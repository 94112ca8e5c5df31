# SPDX-License-Identifier: GPL-2.0
"""In RDMA's shared mode, everything happens in the socket's own network namespace."""

from helpers.administration import await_events, await_path, has, refused, run_checks
from helpers.common import PORT, events, monitor, query, wait_until
from helpers.puppets import Puppet, serve


class Container:
    """A namespace with a macvlan and an rxe of its own. It runs commands as a node does."""

    def __init__(self, node, name, address):
        self.node, self.name, self.address = node, name, address
        self.write = node.write
        node.run(f"""set -e
            ip netns add {name}
            ip link add link {node.interface} name mv netns {name} type macvlan mode bridge
            ip -n {name} -batch - <<<'link set lo up
                link set mv addrgenmode none
                link set mv up
                address add {address}/24 dev mv'
            ip netns exec {name} rdma link add rxe_{name} type rxe netdev mv""")

    def start(self, command):
        return self.node.start(f"exec ip netns exec {self.name} {command.removeprefix('exec ')}")

    def run(self, command, check=True):
        return self.start(command).wait(check=check)


def doctor_sees_a_parent_device_in_the_way(lab, boxes, _):
    """rdma_cm takes the oldest device that has the address, so the parent's must be the newest."""
    red = boxes[0]
    await_path(red, lab.vip)
    said = refused(red, f"rdmasock doctor {lab.vip}")
    assert f"leave by {lab.client.device}, but their data comes back to rxe_red" in said, said
    lab.client.delete_device()
    lab.client.add_device()


def each_container_uses_its_own_device(lab, boxes, callers):
    assert "netns shared" in lab.client.run("rdma system")
    for box, caller in zip(boxes, callers, strict=True):
        await_path(box, lab.vip)
        caller.reach(lab.oss2, "out", lab.vip)
        caller.expect(True, "echo", "out", 200_000)
        (link,) = query(box, "sockets")
        has(link, device=f"rxe_{box.name}", local_address=box.address)
        box.run("rdmasock doctor")
    assert query(lab.client, "sockets") == []


def containers_listen_on_the_same_port(lab, boxes, callers):
    visitor = Puppet(lab.oss1)
    for box, caller in zip(boxes, callers, strict=True):
        caller.expect(None, "serve", box.name, PORT)
    for box in boxes:
        visitor.reach(box, box.name, box.address)
    visitor.expect("ECONNREFUSED", "connect", "parent", lab.client.address, PORT)
    visitor.exit()


def peers_and_events_stay_in_their_namespace(lab, boxes, callers):
    red, blue = boxes
    watches = [monitor(place) for place in (red, blue, lab.client)]
    red.run(f"rdmasock peer add secret {lab.vip}")
    assert [it["name"] for it in query(blue, "peer show")] == [lab.vip]
    assert query(lab.client, "peer show") == []
    assert "no peer is named" in refused(blue, "rdmasock peer abort secret")

    red.run("rdmasock peer abort secret")
    callers[0].expect("ECONNABORTED", "read", "out")
    callers[1].expect(True, "echo", "out")
    await_events(watches[0], "secret", ["aborted", "torn-down"])
    # Events arrive in order, so a monitor that has its own has passed over the other's.
    for place, watch in zip((blue, lab.client), watches[1:], strict=True):
        place.run("rdmasock peer add secret 192.0.2.50")
        place.run("rdmasock peer abort secret")
        has(await_events(watch, "secret", ["aborted"])[0], address="192.0.2.50")
        assert len(events(watch)) == 1, watch.stdout
    red.run("rdmasock peer resume secret")
    await_events(watches[0], "secret", ["aborted", "torn-down", "resumed"])
    for watch in watches:
        watch.kill()


def the_parent_finds_its_gid_behind_holes_and_others(lab, boxes, _):
    client, red = lab.client, boxes[0]

    def table():
        gids = client.run(
            f"cd /sys/class/infiniband/{client.device}/ports/1/gids; cat {{0..15}}"
        ).split()
        return [gid.replace(":", "") for gid in gids]

    def gid(number):
        return f"{0xFFFF_C000_0200 + number:032x}"

    def change(place, verb, number, interface):
        place.run(f"ip address {verb} 192.0.2.{number}/32 dev {interface}")
        wait_until(lambda: (gid(number) in table()) == (verb == "add"), "the GID table")

    client.run(f"ip address del {client.address}/24 dev {client.interface}")
    wait_until(lambda: gid(10) not in table(), "the GID to go")
    change(red, "add", 31, "mv")
    change(red, "add", 32, "mv")
    client.run(f"ip address add {client.address}/24 dev {client.interface}")
    wait_until(lambda: gid(10) in table(), "the GID to return")
    change(red, "del", 31, "mv")
    ahead = (gids := table())[: gids.index(gid(10))]
    assert "0" * 32 in ahead and gid(32) in ahead, gids

    caller = Puppet(client)
    caller.reach(lab.oss2, "out", lab.vip)
    caller.expect(True, "echo", "out", 200_000)
    has(query(client, "sockets")[0], device=client.device, local_address=client.address)
    client.run(f"rdmasock doctor {lab.vip}")
    caller.exit()


def a_namespace_is_deleted_with_sockets_open(lab, boxes, callers):
    """Its sockets keep it alive, as on TCP. A container runtime also deletes the interface."""
    client = lab.client
    for box, caller in zip(boxes, callers, strict=True):
        caller.reach(lab.oss1, "last", lab.oss1.address)
        caller.begin("connect", "waiting", "192.0.2.99", PORT)
        wait_until(lambda box=box: any(it["waiters"] for it in query(box, "")), "the connect")
    boxes[1].run("ip link delete mv")
    client.run("ip -all netns delete")
    callers[0].expect(True, "echo", "last", 100_000)
    # rxe flushes its queue pairs before it says that the device has gone.
    callers[1].expect("ENETDOWN", "read", "last")
    for caller in callers:
        caller.exit()

    def devices():
        """`rdma link` fails if a device goes between its list and its request for that device."""
        return client.run("ls /sys/class/infiniband").split()

    wait_until(lambda: devices() == [client.device], "the namespaces to end")
    client.run("rmmod rdmasock")
    assert client.run("rdma resource show cm_id").strip() == ""


def scenario(lab):
    boxes = [
        Container(lab.client, "red", "192.0.2.21"),
        Container(lab.client, "blue", "192.0.2.22"),
    ]
    callers = [Puppet(box) for box in boxes]
    serve(lab.oss1, lab.oss2)
    checks = [
        doctor_sees_a_parent_device_in_the_way,
        each_container_uses_its_own_device,
        containers_listen_on_the_same_port,
        peers_and_events_stay_in_their_namespace,
        the_parent_finds_its_gid_behind_holes_and_others,
        a_namespace_is_deleted_with_sockets_open,
    ]
    run_checks(checks, lab, boxes, callers)
