# SPDX-License-Identifier: GPL-2.0
"""The module's rails against tests/peer, which knows only Documentation/wire.md.

The module's end is always on the client, since the peer needs the rails' port on its own node.
"""

import errno
import itertools
import time

from helpers.administration import has, run_checks
from helpers.common import PORT, python, reload
from helpers.puppets import Puppet
from helpers.wire_peer import (
    CAN_RESUME,
    MOVED,
    NO_REASON,
    OTHER_NODE,
    SEVERAL_PORTS,
    UNACCEPTABLE,
    UNKNOWN,
    cue,
    reports,
    says,
    start_peer,
    start_rails_peer,
    tallies_agree,
)

RAILS = 2

ports = itertools.count(PORT)

SIZE = 200_000
RESUMED = {"resumed": True}

# A part is "echo", or the number of bytes to send before a fin. An error is answered by its name.
MODULE_END = """
    import select, socket, sys
    import puppet
    from wire_partner import exchange, summary

    def play(sock, part):
        with sock:
            if part != "echo":
                return exchange(sock, part, last=False)
            data = bytearray()
            while chunk := sock.recv(1 << 16):
                sock.sendall(chunk)
                data += chunk
            sock.shutdown(socket.SHUT_WR)
            return summary(data, data)

    class ModuleEnd(dict):
        def listen(self, address, port):
            self[port] = rsock.listen(address, port)

        def accept(self, port, part):
            return play(self[port].accept()[0], part)

        def accept_each(self, port, parts):
            return [puppet.outcome(self.accept, port, part) for part in parts]

        def close(self, port):
            with self.pop(port) as listener:
                return {"unaccepted": bool(rsock.poll(listener, select.POLLIN))}

        def connect(self, address, port, part):
            with rsock.new(address) as sock:
                sock.connect((address, port))
                return play(sock, part)

    puppet.main(ModuleEnd(), sys.argv[1])
"""


def scenario(lab):
    checks = [
        an_end_without_rails_gets_a_plain_stream_in_either_role,
        # These reload the module, which a listener left by a failed check would prevent.
        a_connector_refuses_a_reply_without_its_secret,
        a_connector_sends_again_what_a_cut_has_lost,
        a_connector_resumes_under_traffic,
        a_connector_sends_nothing_after_a_wrong_proof,
        a_stream_is_resumable_only_if_the_connector_can_resume,
        a_survey_tells_the_node_and_its_other_addresses,
        a_stream_resumes_in_every_state,
        a_stream_resumes_over_ipv6,
        data_that_is_still_held_costs_a_credit_on_the_new_link,
        an_open_reaches_the_listener_by_the_other_rail,
        bad_resumes_are_rejected_and_harm_no_stream,
        a_bad_count_or_a_reset_ends_a_stream_for_good,
        a_disconnected_stream_is_kept_for_a_quarter_of_its_link_timeout,
        the_allow_list_holds_on_every_path,
    ]
    run_checks(checks, lab, Puppet(lab.client, command=python(MODULE_END)))


def rejected(reason):
    return {"rejected": reason}


def check_reports(peer, *wanted):
    peer.wait()
    found = reports(peer)
    assert len(found) == len(wanted), found
    wrong = [pair for pair in enumerate(zip(found, wanted, strict=True)) if not says(*pair[1])]
    assert not wrong, "\n".join(map(str, wrong))
    return found


def check_data(report, summary):
    assert isinstance(summary, dict), f"the module's end got {summary}, and the peer's {report}"
    assert tallies_agree(report, summary), (report, summary)


def settled(links, **more):
    return {"end": "settled", "stopped": "", "links": links, **more}


def listen(module, address):
    port = next(ports)
    module.expect(None, "listen", address, port)
    return port


def close(module, port):
    module.expect({"unaccepted": False}, "close", port)


def run_streams(lab, module, *cases, home=None):
    """The peer connects once for each case: a plan, the module's part and the peer's reports."""
    home = home or lab.client.address
    port = listen(module, home)
    accepting = module.begin("accept_each", port, [part for _, part, *_ in cases])
    peer = start_rails_peer(lab.oss1, "connect", home, port, *(plan for plan, *_ in cases))
    found = check_reports(peer, *(report for case in cases for report in case[2:]))
    summaries = accepting()
    streams = [report for report in found if "end" in report]
    for report, summary in zip(streams, summaries, strict=True):
        if report["end"] in ("fin", "settled"):
            check_data(report, summary)
    close(module, port)
    return found, summaries


def an_end_without_rails_gets_a_plain_stream_in_either_role(lab, module):
    """The peer's plain plans fail on a reply that has a feature, and on a longer header."""
    client, server, plan = lab.client, lab.oss1, f"send={SIZE},last"
    for address in client.addresses:
        port = listen(module, address)
        peer = start_peer(server, "connect", address, port, plan)
        summary = module.accept(port, SIZE)
        check_data(*check_reports(peer, {"end": "fin"}), summary)
        close(module, port)

    peer = start_peer(server, "listen", server.address, port := next(ports), plan, plan)
    summaries = [module.connect(server.address, port, SIZE) for _ in range(2)]
    found = check_reports(peer, {"end": "fin"}, {"end": "fin"})
    for report, summary in zip(found, summaries, strict=True):
        check_data(report, summary)

    # With no resumable stream, nothing listens for rail requests.
    peer = start_rails_peer(server, "connect", client.address, port, "survey")
    check_reports(peer, rejected(NO_REASON))


def a_stream_is_resumable_only_if_the_connector_can_resume(lab, module):
    def case(asked, **report):
        return f"features={asked},connect,put={SIZE},settle", SIZE, report

    run_streams(
        lab,
        module,
        case(SEVERAL_PORTS, features=0, end="fin"),
        case(CAN_RESUME, features=CAN_RESUME, end="settled"),
        case(CAN_RESUME | SEVERAL_PORTS, features=CAN_RESUME, end="settled"),
    )


def a_survey_tells_the_node_and_its_other_addresses(lab, module):
    home, other = lab.client.addresses

    def answer(has_home, *addresses):
        return {"same_node": True, "has_home": has_home, "addresses": list(addresses)}

    steps = (
        ("survey", answer(True, other)),
        (f"via={other},survey", answer(True, other)),
        ("spoil=other-node,survey", answer(True, other)),
        (f"home={other},survey", answer(True, home)),
        (f"home={lab.oss2.address},survey", {"same_node": True, "has_home": False}),
    )
    plan = ",".join(["connect", *(step for step, _ in steps), "settle"])
    run_streams(lab, module, (plan, "echo", *(report for _, report in steps), settled(1)))


def a_stream_resumes_in_every_state(lab, module):
    home, other = lab.client.addresses
    put, away, back = f"put={SIZE}", f"via={other},resume", f"via={home},resume"

    def case(steps, part="echo", settings="data=8"):
        moves = steps.count("resume")
        last = other if steps.rfind(other) > steps.rfind(home) else home
        plan = f"{settings},connect,{steps},settle"
        return plan, part, *[RESUMED] * moves, settled(1 + moves, at=last)

    run_streams(
        lab,
        module,
        case(f"{away},{put}"),
        case(f"{put},miss=data,{away},{put},miss=data,{back},{put}"),
        case(f"{put},miss=data,{away},put=1,miss=data,{back},{put}"),
        case(f"{put},miss=data,resume,{put}"),
        case(f"{put},miss=data,disconnect,{away},{put}", settings="timeout=60"),
        # What was sent in large messages must come again in small ones, and with one credit.
        case(
            f"{put},miss=data,order=12,data=1,control=5,sequence=65530,{away},{put}",
            settings="order=17",
        ),
        case(f"{put},fin,{away}"),
        case(f"{put},fin,miss=fin,{away}"),
        case(f"{put},fin,{away},fin", part=10 * SIZE),
        case(f"miss=fin,{away},{put}", part=SIZE),
        case(f"drain,{away},{put}", part=SIZE),
        case(f"drain,{put},fin,miss=settled,{away}", part=SIZE),
    )


def a_stream_resumes_over_ipv6(lab, module):
    plan = f"connect,put={SIZE},miss=data,resume,put={SIZE},settle"
    run_streams(lab, module, (plan, "echo", RESUMED, settled(2)), home=lab.client.address6)


def data_that_is_still_held_costs_a_credit_on_the_new_link(lab, module):
    home, other = lab.client.addresses
    port = listen(module, home)
    plan = f"connect,resume,put=1,via={other},resume,tell,put={SIZE},settle"
    peer = start_rails_peer(lab.oss1, "connect", home, port, plan)
    peer.wait_for("cue")
    summary = module.accept(port, "echo")
    idle, holding, report = check_reports(peer, RESUMED, RESUMED, settled(3))
    assert holding["credits"] == idle["credits"] - 1, (idle, holding)
    check_data(report, summary)
    close(module, port)


def an_open_reaches_the_listener_by_the_other_rail(lab, module):
    home, other = lab.client.addresses
    faults = (
        (f"target={PORT - 1}", UNKNOWN),
        (f"home={other}", UNKNOWN),
        (f"home={lab.oss2.address}", MOVED),
        ("spoil=other-node", OTHER_NODE),
        ("spoil=no-feature", UNACCEPTABLE),
        ("spoil=order-11", UNACCEPTABLE),
    )
    bad = ",".join(f"{fault},open" for fault, _ in faults)
    good = f"open,put={SIZE},miss=data,via={home},resume,put={SIZE},settle"
    run_streams(
        lab,
        module,
        # The port for rail requests stays open for a while after this stream.
        ("connect,settle", "echo", settled(1)),
        (
            f"via={other},survey,{bad},{good}",
            "echo",
            {"same_node": True},
            *(rejected(reason) for _, reason in faults),
            RESUMED,
            settled(2, at=home, features=CAN_RESUME),
        ),
    )


def bad_resumes_are_rejected_and_harm_no_stream(lab, module):
    home, other = lab.client.addresses
    ordinary, port = listen(module, "0.0.0.0"), listen(module, home)
    spared = module.begin("accept", port, "echo")
    bystander = start_rails_peer(lab.oss2, "connect", home, port, "connect,flow,settle")
    its_id = bystander.wait_for("the id is", timeout=10).text.split()[-1]
    faults = (
        ("spoil=wrong-proof", UNKNOWN),
        ("spoil=proof-of-a-reply", UNKNOWN),
        ("spoil=proof-of-the-old-path", UNKNOWN),
        ("spoil=replayed-number", UNKNOWN),
        ("spoil=earlier-number", UNKNOWN),
        (f"target={its_id}", UNKNOWN),
        (f"home={other}", UNKNOWN),
        (f"home={lab.oss2.address}", MOVED),
        ("spoil=other-node", OTHER_NODE),
        ("spoil=order-11", UNACCEPTABLE),
        ("kind=0", UNACCEPTABLE),
        ("kind=4", UNACCEPTABLE),
        (f"port={ordinary}", UNACCEPTABLE),
        (f"port={ordinary},kind=1", UNACCEPTABLE),
        (f"port={ordinary},kind=3,target={ordinary}", UNACCEPTABLE),
    )
    # The old link is tried after each. The last resume shows that nothing else was wrong.
    bad = ",".join(f"{fault},resume,put=1000" for fault, _ in faults)
    plan = f"connect,spoil=replayed-number,resume,resume,resume,via={other},{bad}"
    plan += f",take={1000 * len(faults)},resume,put={SIZE},settle"
    refusals = (rejected(reason) for _, reason in faults)
    answers = rejected(UNKNOWN), RESUMED, RESUMED, *refusals, RESUMED
    try:
        run_streams(lab, module, (plan, "echo", *answers, settled(4, at=other)))
    finally:
        cue(bystander)
    check_data(*check_reports(bystander, settled(1)), spared())
    close(module, ordinary)
    close(module, port)


def a_bad_count_or_a_reset_ends_a_stream_for_good(lab, module):
    away = f"via={lab.client.addresses[1]},resume"
    faults = (
        ("skew=-1,ping", "EPROTO"),
        ("skew=1,ping", "EPROTO"),
        (f"skew=-1,{away}", "EPROTO"),
        (f"skew=1,{away}", "EPROTO"),
        ("no-count", "EPROTO"),
        ("reset,disconnect", "ECONNRESET"),
    )

    def case(fault):
        plan = f"connect,put=1000,take=1000,ping,{fault},end,skew=0,{away}"
        moves = [{"resumed": {True, False}}] * fault.count("resume")
        return plan, "echo", *moves, rejected(UNKNOWN), {"end": {"error", "unheard"}}

    _, errors = run_streams(lab, module, *(case(fault) for fault, _ in faults))
    assert errors == [error for _, error in faults], errors


def a_disconnected_stream_is_kept_for_a_quarter_of_its_link_timeout(lab, module):
    home, timeout = lab.client.address, 12
    port = listen(module, home)
    accepting = module.begin("accept", port, "echo")
    plan = f"timeout={timeout},connect,put=1,take=1,tell,wait,disconnect"
    peer = start_rails_peer(lab.oss1, "connect", home, port, plan)
    peer.wait_for("cue")
    start = time.monotonic()
    cue(peer)
    assert accepting() == "ECONNRESET"
    kept = time.monotonic() - start
    assert 0.9 * timeout / 4 < kept < timeout / 2, kept
    peer.wait()
    close(module, port)


def the_allow_list_holds_on_every_path(lab, module):
    client, server = lab.client, lab.oss1
    home, other = client.addresses
    port = listen(module, home)
    accepting = module.begin("accept", port, "echo")
    plan = f"connect,resume,via={other},survey,resume,tell,flow,resume,put={SIZE},settle"
    client.run(f"rdmasock access set --allow {server.address}")
    try:
        peer = start_rails_peer(server, "connect", home, port, plan)
        peer.wait_for("cue")
    finally:
        client.run("rdmasock access set")
    cue(peer)
    refusal = rejected(NO_REASON)
    found = check_reports(peer, RESUMED, refusal, refusal, RESUMED, settled(3, at=other))
    check_data(found[-1], accepting())
    close(module, port)


def a_connector_refuses_a_reply_without_its_secret(lab, module):
    server, port = lab.oss1, next(ports)
    peer = start_rails_peer(server, "listen", server.address, port, "no-ticket,accept")
    module.expect("EPROTO", "connect", server.address, port, "echo")
    check_reports(peer, {"end": "unheard"})


def connect_to_peer(lab, module, server, steps, faults=""):
    """Returns once the module has surveyed both rails. The steps follow a cue."""
    home, other = server.addresses
    # It forgets what it has learnt of the server's paths.
    reload(lab.client)
    plan = f"announce={other},{faults}accept,flow,{steps}"
    peer = start_rails_peer(server, "listen", home, port := next(ports), plan)
    connecting = module.begin("connect", home, port, "echo")
    for address in home, other:
        peer.wait_for(f"surveyed at {address}", timeout=10)
    return peer, connecting


def cut_its_rail(server, peer):
    """The module may have moved the stream to either. Returns the rail."""
    *_, last = (line.text for line in peer.lines if "linked at" in line.text)
    rail = server.addresses.index(last.split()[-1])
    server.cut(rail)
    return rail


def check_resumed_elsewhere(server, rail, peer, connecting):
    try:
        wanted = {"end": "settled", "stopped": "", "refusals": 0, "at": server.addresses[1 - rail]}
        (report,) = check_reports(peer, wanted)
        check_data(report, connecting())
    finally:
        server.mend(rail)
    has(report, features=CAN_RESUME | SEVERAL_PORTS)
    assert report["links"] > 1 and report["received"] == report["sent"], report


def a_connector_sends_again_what_a_cut_has_lost(lab, module):
    server = lab.oss1
    steps = f"put={SIZE},miss=data,tell,put={SIZE},flow,settle"
    peer, connecting = connect_to_peer(lab, module, server, steps)
    cue(peer)
    peer.wait_for("cue")
    rail = cut_its_rail(server, peer)
    cue(peer)
    check_resumed_elsewhere(server, rail, peer, connecting)


def a_connector_resumes_under_traffic(lab, module):
    server = lab.oss2
    peer, connecting = connect_to_peer(lab, module, server, f"put={SIZE},settle")
    rail = cut_its_rail(server, peer)
    cue(peer)
    check_resumed_elsewhere(server, rail, peer, connecting)


def a_connector_sends_nothing_after_a_wrong_proof(lab, module):
    server = lab.oss1
    peer, connecting = connect_to_peer(lab, module, server, "settle", "wrong-proof,")
    server.cut(0)
    try:
        check_reports(peer, {"wrong_proofs": 1, "end": "unheard", "at": server.addresses[1]})
        assert (error := connecting()) in errno.errorcode.values(), error
    finally:
        server.mend(0)
