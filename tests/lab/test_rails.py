# SPDX-License-Identifier: GPL-2.0
"""Streams use both rails, and go on with no error and no wrong byte when one is lost."""

import socket

from helpers.administration import run_checks
from helpers.common import PORT, wait_until
from helpers.links import queue_pairs
from helpers.puppets import Puppet, serve
from helpers.rails import Duplex, await_links, await_spread, endings, links_by_device

RAILS = 2
STREAMS = 4


def only_on(lab, rail):
    await_links(lab.client, *(STREAMS * (it == rail) for it in range(RAILS)))


def a_cut_cable_costs_no_error_and_is_used_again(lab):
    with Duplex(lab, STREAMS) as traffic:
        for node, rail, carrier in [
            (lab.client, 0, True),
            (lab.client, 1, False),
            (lab.oss2, 1, True),
            (lab.oss2, 0, False),
        ]:
            await_spread(lab.client, STREAMS)
            traffic.roll_call()
            node.cut(rail, carrier)
            only_on(lab, 1 - rail)
            stall = traffic.roll_call()["stall"]
            print(f"{node} lost rail {rail}, carrier={carrier}: a stall of {stall:.2f} s")
            node.mend(rail)
        await_spread(lab.client, STREAMS)
        traffic.roll_call()


def a_removed_device_costs_no_error(lab):
    with Duplex(lab, STREAMS) as traffic:
        for node in lab.client, lab.oss2:
            await_spread(lab.client, STREAMS)
            node.run("rdma link delete rxe1")
            only_on(lab, 0)
            traffic.roll_call()
            node.run("rdma link add rxe1 type rxe netdev eth1")
        await_spread(lab.client, STREAMS)
        traffic.roll_call()


def connects_reach_the_vip_while_its_rail_is_cut(lab):
    caller = Puppet(lab.client)
    with Duplex(lab, STREAMS, passing=2) as traffic:
        wait_until(lambda: links_by_device(lab.client)["rxe1"], "a link on the second rail")
        lab.oss2.cut(0)
        wait_until(lambda: not links_by_device(lab.client)["rxe0"], "the links to move")
        before = traffic.roll_call()["finished"]
        wait_until(lambda: traffic.roll_call()["finished"] > before + 10, "new streams to finish")
        caller.expect("ECONNREFUSED", "connect", "refused", lab.vip, PORT + 1)
        traffic.roll_call()
        lab.oss2.mend(0)
    caller.exit()


def a_socket_that_chose_its_source_or_device_is_left_alone(lab):
    (server,), caller = serve(lab.oss2), Puppet(lab.client)
    for number in range(2):
        caller.bind(f"source{number}", lab.client.address)
        caller.set(f"device{number}", lab.vip, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, "eth0")
    names = ["source0", "source1", "device0", "device1"]
    caller.expect([lab.oss2.name] * 5, "connect_all", [*names, "free"], lab.vip, PORT)
    await_links(lab.client, 4, 1)
    lab.client.cut(0, carrier=True)
    caller.expect(["ENETDOWN"] * 4, "read_all", names)
    caller.expect(True, "echo", "free")
    lab.client.mend(0)
    caller.exit()
    server.exit()


def streams_end_when_the_vip_leaves_a_server_that_still_answers(lab):
    for move in (
        lambda: lab.move_vip(lab.oss1, announce=False),
        # This server keeps the address, as one does that has been cut off and not yet fenced.
        lambda: lab.oss1.run(f"ip address add {lab.vip}/24 dev eth0"),
    ):
        with Duplex(lab, STREAMS) as traffic:
            await_spread(lab.client, STREAMS)
            lab.oss2.cut(0)
            only_on(lab, 1)
            move()
            wait_until(lambda: len(endings(traffic.client)) == STREAMS, "every stream to end")
            assert "EOF" not in traffic.client.stdout, traffic.client.stdout
        lab.oss1.run(f"ip address flush to {lab.vip}/32")
        lab.oss2.run(f"ip address flush to {lab.vip}/32")
        lab.oss2.mend(0)
        lab.move_vip(lab.oss2)


def a_dead_server_ends_its_streams_on_both_rails(lab):
    with Duplex(lab, STREAMS) as traffic:
        await_spread(lab.client, STREAMS)
        cut = lab.oss2.power_off()
        wait_until(lambda: len(endings(traffic.client)) == STREAMS, "every stream to end")
        print(f"the last stream ended after {endings(traffic.client)[-1].time - cut:.2f} s")
        assert {line.text for line in endings(traffic.client)} == {"ended by ETIMEDOUT"}
    wait_until(lambda: not queue_pairs(lab.client), "the links to be destroyed")


def scenario(lab):
    checks = [
        a_cut_cable_costs_no_error_and_is_used_again,
        a_removed_device_costs_no_error,
        connects_reach_the_vip_while_its_rail_is_cut,
        a_socket_that_chose_its_source_or_device_is_left_alone,
        streams_end_when_the_vip_leaves_a_server_that_still_answers,
        a_dead_server_ends_its_streams_on_both_rails,
    ]
    run_checks(checks, lab)
