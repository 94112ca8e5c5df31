# SPDX-License-Identifier: GPL-2.0
"""The module against tests/peer, which knows only Documentation/wire.md."""

import itertools
import json
import signal
from typing import NamedTuple

from helpers.common import PORT, program, python, query, wait_until
from helpers.wire_peer import BUSY, PROBED, UNACCEPTABLE, queue_pairs, reports, says, start_peer

ports = itertools.count(PORT, 10)

BACKLOG, CROWD = 3, 12
STALLS = "reply", "established", "spoken"

SHAPES = (
    "order=12,data=1,control=3",
    "order=13,data=2,control=3,sequence=65530",
    "order=12,data=255,control=255",
    "order=18,data=5,control=7,sequence=12345",
)
FOREIGN_HELLOS = (
    "empty",
    "cut-in-magic",
    "wrong-magic",
    "wrong-protocol",
)
# These are BeeGFS's, or might be, to a socket that is not fixed to the native dialect.
UNEXTENDED_HELLOS = "no-extension", "wrong-tag", "version-0"
OUT_OF_RANGE_HELLOS = (
    "cut-in-extension",
    "order-0",
    "order-11",
    "order-25",
    "order-255",
    "no-data-credit",
    "two-control-credits",
)
BAD_MESSAGES = (
    "empty",
    "short",
    "a-byte-too-long",
    "far-too-long",
    "data-without-payload",
    "control-with-payload",
    "kind-0",
    "kind-3",
    "unknown-flag",
    "sequence-skipped",
    "sequence-repeated",
    "order-11",
    "order-25",
    "data-credits-overflow",
    "control-credits-overflow",
    "beyond-data-credits",
    "beyond-control-credits",
)


class Case(NamedTuple):
    """One connection. Each end's report must have the given items; a set gives a choice."""

    plan: str
    peer_says: dict
    part: str | None = None
    """What the module's application does, if it sees the connection at all."""
    module_says: dict | None = None


def exchange(plan, size=1000, peer_is_last=False):
    """The ends' reports are also held against each other."""
    plan = f"{plan},send={size}" + ",last" * peer_is_last
    return Case(plan, {"end": "fin"}, f"{'first' if peer_is_last else 'last'}={size}")


def fault(name, error, completion=None, end=None):
    """The good bytes before the fault arrive, and none of the bad."""
    peer_says = {"completion": completion} if completion else {}
    module_says = {"error": error, "end": end or error, "letters": "g"}
    return Case(f"fault={name}", peer_says, "suffer", module_says)


def cases_for_either_role():
    for shape, peer_is_last in itertools.product(SHAPES, (False, True)):
        yield exchange(shape, 200_000, peer_is_last)
    yield exchange("data=1", size=0)
    yield exchange("hello=unknown-features")
    yield exchange("hello=huge-ignored-sizes")
    for name in BAD_MESSAGES:
        yield fault(name, "EPROTO")
    yield fault("data-after-fin", "EPROTO", end={"fin", "EPROTO"})
    yield fault("reset", "ECONNRESET")
    yield fault("disconnect", "ECONNRESET")
    # Adapters differ in what the target sees: an error, or only its receives flushed.
    broken = {"EIO", "ECONNRESET"}
    yield fault("write", broken, "remote access error")
    # A queue pair that allows no READ at all refuses one before it looks at the key.
    yield fault("read", broken, {"remote access error", "remote invalid request error"})


def bad_requests(names):
    for name in names:
        yield Case(f"hello={name}", {"rejected": UNACCEPTABLE})


def bad_replies(names, error):
    for name in names:
        yield Case(f"hello={name}", {"end": "unheard"}, "first=0", {"refused": error})


def cases_for_a_listening_module():
    yield from bad_requests(FOREIGN_HELLOS + OUT_OF_RANGE_HELLOS)
    yield Case("hello=probe", {"rejected": PROBED})
    yield exchange("hello=later-version")
    yield exchange("order=24,data=1,control=3", 200_000)


def cases_for_a_connecting_module():
    yield from bad_replies(FOREIGN_HELLOS, "EPROTONOSUPPORT")
    yield from bad_replies(OUT_OF_RANGE_HELLOS, "EPROTO")
    yield Case(f"reject={UNACCEPTABLE}", {}, "first=0", {"refused": "EPROTONOSUPPORT"})
    # The same connect() goes on to the next case.
    yield Case(f"reject={BUSY}", {})
    yield exchange("hello=trailing-bytes")


def agree(case, peer, module):
    if not (says(peer, case.peer_says) and says(module, case.module_says or {})):
        return False
    if case.peer_says.get("end") != "fin":
        return True
    return module == {"sent": peer["received"], "received": peer["sent"]}


def each_link_gets_what_it_deserves_while_another_goes_on(lab, module_role, dialect, cases):
    """The bystander's link is to the same server, so it would share a wrongly shared fate."""
    port, server = next(ports), lab.oss1
    plans, parts = [case.plan for case in cases], [case.part for case in cases if case.part]
    spared = exchange("data=4", peer_is_last=True)
    bystander = start_peer(server, "listen", server.address, port + 1, spared.plan)

    def start_partner(address):
        arguments = module_role, address, port, dialect, server.address, port + 1, *parts
        return lab.client.start(program("wire_partner", *arguments))

    if module_role == "listen":
        partner = start_partner(lab.client.address)
        partner.wait_for("ready")
        peer = start_peer(server, "connect", lab.client.address, port, *plans)
    else:
        peer = start_peer(server, "listen", server.address, port, *plans)
        partner = start_partner(server.address)
    jobs = peer, partner, bystander
    wait_until(lambda: any(job.status for job in jobs) or not partner.running, "the last case")
    for job in sorted(jobs, key=lambda job: not job.status):
        job.wait()

    seen = iter(reports(partner))
    outcomes = [
        (case, report, next(seen) if case.part else {})
        for case, report in zip([*cases, spared], reports(peer) + reports(bystander), strict=True)
    ]
    wrong = [outcome for outcome in outcomes if not agree(*outcome)]
    assert not wrong, "\n".join(map(str, wrong))
    print(f"{len(cases)} cases in which the module is to {module_role}, set to {dialect}")


def crowds_get_no_more_than_the_backlog(lab, port):
    """Returns the crowds, each of which ends when the module has dropped its links."""
    server = lab.oss2
    listeners = program("wire_partner", "ignore", server.address, port, len(STALLS), BACKLOG)
    server.start(listeners).wait_for("listening")
    crowds = []
    for index, stall in enumerate(STALLS):
        plans = [f"stall={stall}"] * CROWD
        crowd = start_peer(lab.oss1, "connect", server.address, port + index, *plans)
        crowd.wait_for("every plan has run")
        wait_until(lambda crowd=crowd: crowd.stdout.count("\n") == CROWD, "the crowd's reports")
        answers = reports(crowd)
        # TCP too admits one more than its backlog.
        admitted = answers.index({"rejected": BUSY})
        assert admitted in (BACKLOG, BACKLOG + 1), (stall, answers)
        assert all(it in ({"rejected": BUSY}, {"stalled": True}) for it in answers), answers
        crowds.append(crowd)
    assert BACKLOG <= len(queue_pairs(server)) <= len(STALLS) * (BACKLOG + 1)
    return crowds


def stalled_connects_are_dropped_and_make_room(lab, port, crowds):
    for crowd in crowds:
        crowd.wait()
    wait_until(lambda: not queue_pairs(lab.oss2), "the queue pairs to be freed")
    late = start_peer(lab.oss1, "connect", lab.oss2.address, port, "stall=spoken")
    assert json.loads(late.wait_for("{").text) == {"stalled": True}
    late.kill()


def the_heartbeat_notices_a_stopped_peer_whose_adapter_still_answers(lab):
    server, port = lab.oss1, next(ports)
    peer = start_peer(server, "listen", server.address, port, "last")
    caller = lab.client.start(
        python(f"""
            import errno
            sock = rsock.connect("{server.address}", {port})
            with rsock.fails_with(errno.ETIMEDOUT):
                sock.recv(1)
            rsock.say("timed out")
        """)
    )
    # Longer than a death takes to notice, so the peer's answers are what keeps the link.
    for _ in range(7):
        peer.wait_for("answered")
    assert not caller.stdout
    peer.kill(signal.SIGSTOP)
    caller.wait()
    (lost,) = (it for it in query(lab.client, "peer show") if it["name"] == server.address)
    assert (lost["cause"], lost["losses"]) == ("heartbeat", 1), lost

    answered = peer.stderr.count("answered")
    peer.kill(signal.SIGCONT)
    peer.wait()
    assert peer.stderr.count("pinged") > answered, "the fatal ping did not reach the adapter"


def scenario(lab):
    port = next(ports)
    # The crowds' deadlines run out during the other checks.
    crowds = crowds_get_no_more_than_the_backlog(lab, port)
    # iWARP has the connector send first.
    plans = ["data=4"] + ["listener-first"] * (lab.driver == "rxe")
    good = [exchange(plan, peer_is_last=last) for plan in plans for last in (False, True)]
    for role, dialect, cases in (
        ("listen", "auto", [*cases_for_a_listening_module(), *cases_for_either_role()]),
        ("connect", "auto", [*cases_for_a_connecting_module(), *cases_for_either_role()]),
        ("listen", "native", [*bad_requests(UNEXTENDED_HELLOS), *good]),
        ("connect", "native", [*bad_replies(UNEXTENDED_HELLOS, "EPROTONOSUPPORT"), *good]),
    ):
        each_link_gets_what_it_deserves_while_another_goes_on(lab, role, dialect, cases)
    the_heartbeat_notices_a_stopped_peer_whose_adapter_still_answers(lab)
    stalled_connects_are_dropped_and_make_room(lab, port, crowds)
