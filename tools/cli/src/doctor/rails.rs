// SPDX-License-Identifier: GPL-2.0

//! Judges a peer's paths, and the interfaces that they start from.
//!
//! Each problem is only a warning, since another path may serve. The checks of the server say if none does.

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use super::host::{ipv4_sysctl, Host};
use super::{Finding, Status};
use crate::model::{Peer, PeerPath, RailChoice};
use crate::uapi::{CauseKind, PeerState};

/// The value of `arp_announce` that has a request give its own interface's address.
const ANNOUNCE_OWN_ADDRESS: u32 = 2;
/// The value of `rp_filter` that drops what arrives by any interface but the route's.
const STRICT_FILTER: u32 = 1;

pub fn findings(peer: &Peer, host: &Host) -> Vec<Finding> {
    let listed = (peer.definition.settings.rails.iter()).flat_map(RailChoice::interfaces);
    let interfaces = listed.filter_map(|name| listed_interface(&peer.definition.name, name, host));
    let paths = peer.paths.iter().map(|each| path(peer, each));
    interfaces.chain(paths).collect()
}

fn listed_interface(peer: &str, name: &str, host: &Host) -> Option<Finding> {
    let (fault, advice) = if !host.interfaces.iter().any(|known| known.name == name) {
        (
            "does not exist",
            "`ip link` lists the interfaces. Correct the list: `rdmasock peer set NAME --rails INTERFACES`, or `--rails auto`.",
        )
    } else if !host.may_have_device(name) {
        (
            "has no RDMA device",
            "`rdma link` names the interfaces that have one. List one of those, load the adapter's driver, \
             or make a software device: `rdma link add NAME type rxe netdev INTERFACE`.",
        )
    } else if !host
        .addresses
        .iter()
        .any(|address| address.interface == name)
    {
        (
            "has no address",
            "Give it one in a subnet of the server: `ip address add ADDRESS/LENGTH dev INTERFACE`.",
        )
    } else {
        return None;
    };
    let message = format!("peer {peer} lists the rail {name}, which {fault}");
    Some(Finding::problem("rail", Status::Warning, message, advice))
}

fn path(peer: &Peer, path: &PeerPath) -> Finding {
    let PeerPath {
        interface,
        local,
        remote,
        state,
        links,
        ..
    } = path;
    let subject = format!(
        "peer {}: the path from {local} on {interface} to {remote}",
        peer.definition.name
    );
    let why = (path.cause.as_ref()).map_or_else(String::new, |cause| format!(": {cause}"));
    let warn = |verdict: &str, advice| {
        Finding::problem(
            "path",
            Status::Warning,
            format!("{subject} {verdict}{why}"),
            advice,
        )
    };
    // Where two rails share a subnet but not a switch, the crossed paths never answer.
    let is_rail_in_use = peer.paths.iter().any(|other| {
        (other.address, &other.interface) == (path.address, interface)
            && other.state != PeerState::Unknown
    });
    match (state, path.cause.as_ref().map(|cause| cause.cause)) {
        (PeerState::Unknown | PeerState::Down, Some(CauseKind::Refused)) => warn(
            "is refused by the server",
            "The server's allow-list needs this node's address on each rail. `rdmasock access` there shows it, \
             and `rdmasock access set --allow NET,NET` replaces it.",
        ),
        (PeerState::Down, _) if peer.links == 0 && peer.waiters == 0 => warn(
            "was down when the peer was last used",
            "It is probed again at the next connect. If it stays down, check the cable, the switch and the port at each end.",
        ),
        (PeerState::Down, _) => warn(
            "is down",
            "Check the cable, the switch and the port at each end (`rdma link`). The path is used again once it answers.",
        ),
        (PeerState::Unknown, Some(_)) if !is_rail_in_use => warn(
            "has never answered, nor has another from that interface",
            "Check its cable and switch, and that UDP port 4791 passes. If it is not meant to reach this server, \
             leave it out: `rdmasock peer set NAME --rails INTERFACES`.",
        ),
        (PeerState::Unknown, _) => Finding::ok("path", format!("{subject} has never answered, and is not used")),
        _ => {
            let speed = path.speed().map_or_else(String::new, |speed| format!(" at {speed}"));
            let plural = if *links == 1 { "" } else { "s" };
            Finding::ok("path", format!("{subject} is {state}{speed}, with {links} link{plural}"))
        }
    }
}

/// Whether a path to the server of `address` is down while another is up. A ping goes only by the
/// route, so its failure does not then show that the server is out of reach.
pub fn is_reached_otherwise(peers: &[Peer], address: IpAddr) -> bool {
    let has = |state| {
        let mut paths = peers.iter().flat_map(|peer| &peer.paths);
        paths.any(|path| path.address == address && path.state == state)
    };
    has(PeerState::Down) && has(PeerState::Up)
}

/// A failed ping of an address for which [`is_reached_otherwise`] holds.
pub fn excuse(failure: Finding) -> Finding {
    let advice = "A ping goes only by the route, and another path to this server is up. Mend the path that is down, and try again.";
    Finding::problem(failure.check, Status::Warning, failure.message, advice)
}

/// What keeps two rails in one subnet from working apart, besides `arp_ignore`, which any two interfaces need.
pub fn shared_subnet(host: &Host, subnets: &[(String, Ipv4Addr)], sysctls: &Path) -> Vec<Finding> {
    let rails = Vec::from_iter(
        subnets
            .iter()
            .filter(|(name, _)| host.may_have_device(name)),
    );
    let pairs = Vec::from_iter(rails.iter().filter_map(|(name, subnet)| {
        let (other, _) = (rails.iter()).find(|(other, its)| its == subnet && other != name)?;
        Some((name, other))
    }));
    let judge = |check, setting, is_wrong: fn(u32) -> bool, effect: &str, advice| {
        let has_it_wrong = |name| ipv4_sysctl(sysctls, name, setting).is_some_and(is_wrong);
        let (name, other) = pairs.iter().find(|(name, _)| has_it_wrong(name))?;
        let message =
            format!("the rails {name} and {other} are in one subnet, and {name} {effect}");
        Some(Finding::problem(check, Status::Warning, message, advice))
    };
    let findings = [
        judge(
            "arp-announce",
            "arp_announce",
            |value| value != ANNOUNCE_OWN_ADDRESS,
            "may give the other's address in its ARP requests",
            "Servers then send both rails' packets to one port. Set `sysctl net.ipv4.conf.all.arp_announce=2`.",
        ),
        judge(
            "rp-filter",
            "rp_filter",
            |value| value == STRICT_FILTER,
            "filters strictly by the reverse path",
            "Unless each address has a routing table of its own, only the rail of the subnet's first route then receives. \
             Set `sysctl net.ipv4.conf.all.rp_filter=2`.",
        ),
    ];
    findings.into_iter().flatten().collect()
}
