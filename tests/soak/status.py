# SPDX-License-Identifier: GPL-2.0
"""Whether what `rdmasock` reports of peers and clients agrees with where the links really are."""

import time
from collections import Counter
from typing import NamedTuple

import holdings
import links

from helpers.administration import has
from helpers.common import events, monitor, query

# The sources are not read at one instant, and a closed link or a probe takes a moment to go.
PATIENCE = 30


class Callers(NamedTuple):
    """The sockets of one peer."""

    port: int
    servers: dict
    """The node that has each of the peer's addresses, in the order of its list."""
    answered_by: dict
    """How many sockets each server has just greeted with its name."""


class Replay:
    """What a reader of one peer's events alone knows."""

    def __init__(self, first_address, peer_events):
        self.in_use, self.state = first_address, "unknown"
        self.switches = self.downs = 0
        self.losses = Counter()
        for event in peer_events:
            kind, address = event["event"], event["address"]
            if kind in ("up", "switched", "failback"):
                self.switches += address != self.in_use
                self.in_use = address
            if kind in ("up", "down", "aborted"):
                self.state = kind
            if kind in ("down", "address-lost"):
                self.losses[address] += 1
            self.downs += kind == "down"


class PeerView(NamedTuple):
    """One peer at one quiet point."""

    shown: dict
    replay: Replay
    links: dict
    """The connection manager's, by address."""

    def losses(self, address):
        """By the address's counter, and by the events."""
        (status,) = (status for status in self.shown["statuses"] if status["address"] == address)
        return status["losses"], self.replay.losses[address]


def check_peer(view, callers):
    shown, replay = view.shown, view.replay
    real = {address: len(found) for address, found in view.links.items()}
    greeted = {
        address: callers.answered_by.get(server.name, 0)
        for address, server in callers.servers.items()
    }
    assert real == greeted, f"the kernel has the links {real}, and the callers have {greeted}"
    reported = {status["address"]: status["links"] for status in shown["statuses"]}
    assert reported == real, f"the links are {real}, but the status is {shown}"
    for status in shown["statuses"]:
        assert status["state"] == "up" or not status["links"], shown
    assert replay.state == "up", f"the events leave {shown['name']} {replay.state}"
    has(shown, state="up", links=sum(real.values()), waiters=0)
    has(shown, current=replay.in_use, switches=replay.switches, losses=replay.downs)


def check_server(server, client, client_links):
    """`client_links` are those that lead there. The server may have yet to give up older ones."""
    accepted = [link for link in links.connected(server) if link.remote.address == client.address]
    missing = {(link.remote, link.local) for link in client_links} - {
        (link.local, link.remote) for link in accepted
    }
    assert not missing, f"{server} lacks the links {missing}"
    reported = [entry for entry in query(server, "clients") if entry["address"] == client.address]
    assert sum(entry["links"] for entry in reported) == len(accepted), (
        f"{server} has {len(accepted)} links from {client}, but reports {reported}"
    )


def check_losses(before, now, lost):
    """`lost` has addresses whose links cannot have lasted. Returns how many of them had any."""
    for address, old_links in before.links.items():
        (counted, announced), (now_counted, now_announced) = (
            view.losses(address) for view in (before, now)
        )
        growth = now_counted - counted, now_announced - announced
        told = f"{growth[0]} counted and {growth[1]} announced losses in {now.shown}"
        if old_links & now.links[address]:
            assert address not in lost, f"a link outlived the loss of {address}"
            assert growth == (0, 0), f"{address} has kept a link, and has {told}"
        elif old_links and address in lost:
            assert min(growth) > 0, f"{address} was lost with its links, and has {told}"
    return sum(bool(before.links.get(address)) for address in lost)


class StatusCheck:
    """Follows the client's peers, from before their first use, from one quiet point to the next."""

    def __init__(self, client):
        self._client = client
        self._monitor = monitor(client)
        self.views = {}
        self.seen = Counter()
        self.longest_wait = 0

    def compare(self, call_roll, servers, lost=()):
        """`call_roll` gives each peer's `Callers`. `lost` is as for `check_losses`."""
        callers, began = call_roll(), time.monotonic()
        while True:
            waited = time.monotonic() - began
            try:
                views = self._agreed_views(callers, servers)
                break
            except AssertionError:
                if waited > PATIENCE:
                    print(f"The monitor's last lines:\n{self._last_lines()}")
                    raise
            callers = call_roll()
        for name, before in self.views.items():
            self.seen["lost addresses"] += check_losses(before, views[name], lost)
        self.views, self.longest_wait = views, max(self.longest_wait, waited)
        self.seen["comparisons"] += 1
        self.seen["with links at two addresses"] += any(
            sum(map(bool, view.links.values())) > 1 for view in views.values()
        )

    def check_new_links(self, name, before):
        """Since the view `before`, some of the peer's sockets have reconnected with no fault."""
        now = self.views[name]
        places = {address for address, found in now.links.items() if found - before.links[address]}
        assert places, "no socket has connected again"
        allowed = {before.shown["current"], now.shown["current"]}
        assert places <= allowed, f"new links went to {places}, from {before.shown} to {now.shown}"
        first = now.shown["addresses"][0]
        self.seen["with new links at the fallback"] += places != {first}

    def _agreed_views(self, callers, servers):
        client_links = links.connected(self._client)
        shown = {peer["name"]: peer for peer in query(self._client, "peer show")}
        all_events = events(self._monitor)
        views, links_to = {}, {server: set() for server in servers}
        for name, (port, holders, _) in callers.items():
            own_events = (event for event in all_events if event["peer"] == name)
            by_address = {
                address: {link for link in client_links if link.remote == (address, port)}
                for address in holders
            }
            views[name] = PeerView(shown[name], Replay(next(iter(holders)), own_events), by_address)
            check_peer(views[name], callers[name])
            for address, server in holders.items():
                links_to.get(server, set()).update(by_address[address])
        holdings.on_each(
            servers, lambda server: check_server(server, self._client, links_to[server])
        )
        return views

    def _last_lines(self):
        return "\n".join(line.text for line in self._monitor.lines[-20:])
