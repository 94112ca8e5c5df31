# SPDX-License-Identifier: GPL-2.0
"""The lab's two rails are separate networks, whose cables can be cut one at a time."""

from helpers.administration import has
from helpers.common import wait_until
from helpers.links import established
from helpers.puppets import Puppet, serve

RAILS = 2


def reaches(node, address):
    return "1 received" in node.run(f"ping -c 1 -W 1 {address}", check=False)


def await_carrier(node, rail, wanted):
    path = f"/sys/class/net/eth{rail}/carrier"
    wait_until(lambda: int(node.read(path)) == wanted, f"the carrier of rail {rail} to be {wanted}")


def scenario(lab):
    client, server, caller = lab.client, lab.oss1, Puppet(lab.client)
    assert server.addresses == ["192.0.2.11", "203.0.113.11"]
    serve(server)
    for rail, address in enumerate(server.addresses):
        # Otherwise the link may move to the other rail.
        caller.bind(f"rail{rail}", client.addresses[rail])
        caller.reach(server, f"rail{rail}", address)
        (link,) = established(client, remote_address=address)
        has(link, device=f"{lab.driver}{rail}", local_address=client.addresses[rail])
    caller.close("rail0", "rail1")

    for rail, carrier in (0, False), (1, False), (1, True):
        server.cut(rail, carrier)
        await_carrier(server, rail, not carrier)
        assert [reaches(client, it) for it in server.addresses] == [rail != 0, rail != 1]
        assert not reaches(server, client.addresses[rail])
        assert reaches(client, lab.oss2.addresses[rail])
        server.mend(rail)
        await_carrier(server, rail, True)
        wait_until(lambda it=server.addresses[rail]: reaches(client, it), "the mended rail")
