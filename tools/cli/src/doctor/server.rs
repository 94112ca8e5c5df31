// SPDX-License-Identifier: GPL-2.0

//! Judges whether a server that answers could serve this node.

use std::net::IpAddr;

use super::visit::{Needs, Visit};
use super::{Finding, Status};
use crate::model::{Checkup, Ports, Rule};
use crate::netlink::NetlinkError;
use crate::output;
use crate::uapi::{Dialect, Shortage};

/// Whether it has rdmasock, passes full-size packets, and has room at `port` or else at every port.
pub fn path(address: IpAddr, port: Option<u16>, visit: &Visit, needs: &Needs) -> Vec<Finding> {
    let finding = match visit {
        Visit::Reported(checkup) => {
            let message = format!("{address} has rdmasock, and full-size packets pass both ways");
            let listeners = (checkup.full.iter()).filter(|(at, _)| port.is_none_or(|port| port == *at));
            let place = address.to_string();
            return [Finding::ok("server", message)]
                .into_iter()
                .chain(listeners.map(|&(port, shortage)| full(&place, port, shortage)))
                .collect();
        }
        Visit::Stranger(Some(port)) if needs.allow_beegfs(address) => Finding::ok(
            "server",
            format!("{address} listens at port {port}, and needs no rdmasock in the BeeGFS dialect"),
        ),
        Visit::Stranger(Some(port)) => Finding::problem(
            "server",
            Status::Warning,
            format!("{address} listens at port {port}, but takes no checkup"),
            "It has an older rdmasock or is a BeeGFS server, so its rules, its limits and large packets were not tested.",
        ),
        Visit::Stranger(None) if needs.allow_beegfs(address) => Finding::problem(
            "server",
            Status::Failed,
            format!("{address} has neither rdmasock nor a BeeGFS server at a known port"),
            "Start the service there with RDMA on. For another port: `rdmasock ping ADDRESS --port N`.",
        ),
        Visit::Stranger(None) => Finding::problem(
            "server",
            Status::Failed,
            format!("{address} answers over RDMA, but has no rdmasock"),
            "Load it there: `modprobe rdmasock`. An older release looks the same; test that with `rdmasock ping ADDRESS --port N`.",
        ),
        Visit::Impossible => Finding::problem(
            "server",
            Status::Warning,
            format!("{address} was not asked what it serves, since iWARP has no checkup"),
            "Test each service with `rdmasock ping ADDRESS --port N`.",
        ),
        Visit::Failed(error) => failure(address, error),
    };
    vec![finding]
}

fn failure(address: IpAddr, error: &NetlinkError) -> Finding {
    let (check, advice) = match error.errno() {
        None if matches!(error, NetlinkError::UnknownCommand) => {
            let message = format!("{address} was not asked what it serves");
            let advice = "The module that is loaded here is too old for that.";
            return Finding::problem("server", Status::Warning, message, advice);
        }
        Some(libc::EMSGSIZE) => ("mtu", "Give every switch and router between the MTU of the two ends, or lower this node's: `ip link set INTERFACE mtu 1500`."),
        Some(libc::ENOLINK) => ("route", "Check that UDP port 4791 passes both ways for every queue pair. With soft-RoCE, run `rdmasock doctor` at both ends."),
        Some(libc::EACCES) => ("access", "Add this node on the server: `rdmasock access set --allow NET`."),
        Some(libc::ECONNRESET) => ("return-route", "It has no route back to this node through the interface that has the address, as with a /32 on a macvlan. \
                                                    Give the address its subnet's prefix there, or add the route: `ip route add NET dev INTERFACE`."),
        Some(libc::ECONNREFUSED | libc::EPROTO) => ("server", "Look there for a program that has RDMA port 258: `rdma resource show cm_id`."),
        _ => ("server", "Try again, and run `rdmasock doctor` on the server."),
    };
    Finding::problem(check, Status::Failed, format!("{address}: {error}"), advice)
}

/// The listener at `port` of `place` has no room.
pub fn full(place: &str, port: u16, shortage: Shortage) -> Finding {
    let (why, advice) = match shortage {
        Shortage::UserMemory => (
            "its user's sockets have reached user_memory_mb",
            "Raise that on the server: `rdmasock limits set --user-memory SIZE`. `rdmasock clients` there shows who has the links.",
        ),
        Shortage::ListenerMemory => (
            "accepted links have reached listener_memory_mb",
            "Raise that on the server: `rdmasock limits set --listener-memory SIZE`. `rdmasock clients` there shows who has the links.",
        ),
        Shortage::Backlog | Shortage::Newer(_) => (
            "its backlog is full",
            "Its program does not accept them. `rdmasock sockets --state listening` on the server names it.",
        ),
    };
    let message = format!("port {port} of {place} puts new connections off: {why}");
    Finding::problem("room", Status::Failed, message, advice)
}

pub fn drained(address: IpAddr) -> Finding {
    let message = format!("{address} is drained, so connects wait for its next holder");
    let advice = "Move the address, or end that on its server: `rdmasock drain ADDRESS --undo`.";
    Finding::problem("drain", Status::Warning, message, advice)
}

/// Whether the two ends agree on what is carried, and the server serves anything at all.
pub fn rules(address: IpAddr, checkup: &Checkup, ours: &[&Rule]) -> Vec<Finding> {
    let theirs = &checkup.carried;
    let is_matched = |rule: &Rule| match rule.selection.ports() {
        [] => !theirs.is_empty(),
        ports => ports
            .iter()
            .any(|ours| theirs.iter().any(|it| it.overlaps(ours))),
    };
    // A rule may be meant for other servers, unless it is all that this one could be used for.
    let any_matched = ours.iter().any(|rule| is_matched(rule));
    let judge = |rule: &&Rule| {
        let name = &rule.name;
        if is_matched(rule) {
            return Finding::ok(
                "rule",
                format!("{address} has a rule for the ports of rule {name}"),
            );
        }
        let (status, fate) = match (rule.selection.require, any_matched) {
            (true, _) => (Status::Failed, "are reset"),
            (false, false) => (Status::Failed, "stay on TCP"),
            (false, true) => (Status::Warning, "stay on TCP"),
        };
        let message = format!(
            "{address} has no rule for the ports of rule {name}, so those connections {fate}"
        );
        let advice = "Add it on the server too: `rdmasock carry add`. If it is for other servers, give it `--net` here.";
        Finding::problem("rule", status, message, advice)
    };
    match (ours, checkup.listeners) {
        ([], listeners) if !theirs.is_empty() => vec![unused_rules(address, theirs, listeners)],
        ([], 0) => vec![Finding::problem(
            "rule",
            Status::Warning,
            format!("{address} serves nothing over rdmasock: it has no rule and no listener"),
            "Start its service, or add a rule at both ends, such as `rdmasock carry add nfs`.",
        )],
        _ => ours.iter().map(judge).collect(),
    }
}

/// A server that has listeners too may be used for those alone.
fn unused_rules(address: IpAddr, theirs: &[Ports], listeners: u32) -> Finding {
    let status = match listeners {
        0 => Status::Failed,
        _ => Status::Warning,
    };
    let ports = output::list(theirs);
    let message = format!("this node has no rule for {address}, which would carry ports {ports}");
    let advice =
        "Add one here: `rdmasock carry add`. The mount helper and `rdmasock run` add their own.";
    Finding::problem("rule", status, message, advice)
}

/// All that a visit shows.
pub fn findings(address: IpAddr, visit: &Visit, needs: &Needs) -> Vec<Finding> {
    let mut findings = path(address, None, visit, needs);
    if let Visit::Reported(checkup) = visit {
        findings.extend(checkup.draining.then(|| drained(address)));
        let ours = Vec::from_iter(needs.rules(address, Dialect::Native));
        findings.extend(rules(address, checkup, &ours));
    }
    findings
}
