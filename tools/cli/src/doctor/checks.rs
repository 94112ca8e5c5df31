// SPDX-License-Identifier: GPL-2.0

//! Judges what was found.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use super::host::{Address, Fabric, Host, Port};
use super::{Finding, Status};
use crate::client::Info;
use crate::model::Ping;
use crate::module::Build;
use crate::netlink::NetlinkError;
use crate::node::NodeError;

pub fn module(info: Option<Info>) -> Finding {
    match info {
        Some(Info { protocol, .. }) => Finding::ok(
            "module",
            format!("the rdmasock module is loaded, as protocol {protocol}"),
        ),
        None => Finding::problem(
            "module",
            Status::Failed,
            "the rdmasock module is not loaded".to_owned(),
            "Load it: `modprobe rdmasock`.",
        ),
    }
}

/// A difference is only a warning: the loaded module works, and so it is after every upgrade.
pub fn version(loaded: &Build, installed: io::Result<Build>) -> Finding {
    let show = |build: &Build| match &build.version {
        Some(version) => format!("version {version}"),
        None => "no version".to_owned(),
    };
    let subject = format!("the loaded module ({})", show(loaded));
    let installed = match installed {
        Ok(installed) => installed,
        Err(error) => {
            let message =
                format!("{subject} was not compared with an installed one: modinfo: {error}");
            return Finding::ok("version", message);
        }
    };
    let reload = "Reboot; or stop what uses it, and run `modprobe -r rdmasock && systemctl restart rdmasock`.";
    let (relation, advice) = match loaded.release().cmp(&installed.release()) {
        Ordering::Less => ("older than", reload),
        Ordering::Greater => (
            "newer than",
            "The next boot loads the older one. Install the newer one for this kernel.",
        ),
        Ordering::Equal if *loaded != installed => ("a different build from", reload),
        Ordering::Equal if loaded.version.is_none() => {
            let message =
                format!("{subject} cannot be told from the installed one, which has none either");
            return Finding::ok("version", message);
        }
        Ordering::Equal => {
            return Finding::ok("version", format!("{subject} is the installed one"))
        }
    };
    let message = format!(
        "{subject} is {relation} the installed one ({})",
        show(&installed)
    );
    Finding::problem("version", Status::Warning, message, advice)
}

pub fn parameters(values: &BTreeMap<String, String>) -> Option<Finding> {
    let words = Vec::from_iter(values.iter().map(|(name, value)| format!("{name}={value}")));
    let message = format!("it was loaded with {}", words.join(" "));
    (!words.is_empty()).then(|| Finding::ok("parameters", message))
}

pub fn unknown_name(error: &NodeError) -> Finding {
    let advice = "`rdmasock` lists the peers, and `getent ahosts NAME` shows a host's addresses.";
    Finding::problem("name", Status::Failed, error.to_string(), advice)
}

pub fn host(host: &Host) -> Vec<Finding> {
    if host.ports.is_empty() {
        let message = "no RDMA device is visible in this network namespace".to_owned();
        let advice = "Load the adapter's driver, or make a software device: `rdma link add rxe0 type rxe netdev INTERFACE`. \
                      In a container, move one in: `rdma dev set DEVICE netns NAME`.";
        return vec![Finding::problem("device", Status::Failed, message, advice)];
    }
    let active: Vec<_> = host.ports.iter().filter(|port| is_active(port)).collect();
    let severity = if active.is_empty() {
        Status::Failed
    } else {
        Status::Warning
    };
    let mut findings: Vec<_> = host.ports.iter().map(|each| port(each, severity)).collect();
    if !active.is_empty() {
        findings.extend(addresses(&active, &host.addresses));
    }
    findings
}

fn is_active(port: &Port) -> bool {
    port.state.starts_with("active")
}

fn port(port: &Port, severity: Status) -> Finding {
    let Port { name, state, .. } = port;
    let advice = match state.as_str() {
        _ if is_active(port) => return Finding::ok("port", format!("port {name} is active")),
        "init" | "armed" => "The link is up but not configured: start a subnet manager, such as opensm, on the fabric.",
        _ => "Bring its interface up (`ip link set INTERFACE up`; `rdma link` names it), and check the cable and the switch.",
    };
    Finding::problem(
        "port",
        severity,
        format!("port {name} is down (state {state})"),
        advice,
    )
}

fn addresses(ports: &[&Port], addresses: &[Address]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Port { name, fabric, .. } in ports {
        let usable = |message| Finding::ok("gid", message);
        match fabric {
            Fabric::Roce(gids) => findings.extend(
                addresses
                    .iter()
                    .filter(|address| gids.contains(address))
                    .map(|Address { ip, interface, .. }| {
                        usable(format!("{ip} on {interface} has a GID on {name}"))
                    }),
            ),
            Fabric::InfiniBand => {
                findings.extend(addresses.iter().filter(|address| address.is_ipoib).map(
                    |Address { ip, interface, .. }| {
                        usable(format!(
                            "{ip} on {interface} is an IPoIB address, as {name} needs"
                        ))
                    },
                ))
            }
            Fabric::Iwarp => findings.push(usable(format!(
                "{name} is iWARP, and needs no GID for an address"
            ))),
        }
    }
    if findings.is_empty() {
        let listed: Vec<_> = addresses
            .iter()
            .map(|Address { ip, interface, .. }| format!("{ip} on {interface}"))
            .collect();
        let listed = if listed.is_empty() {
            "it has none".to_owned()
        } else {
            listed.join(", ")
        };
        let message =
            format!("no GID on an active port for any address of this namespace ({listed})");
        let advice = "Give an address to the RDMA device's interface (on InfiniBand, to its IPoIB interface), \
                      or give this interface a device: `rdma link add NAME type rxe netdev INTERFACE`.";
        findings.push(Finding::problem("gid", Status::Failed, message, advice));
    }
    findings
}

pub fn arp_rivals([answering, holder]: [String; 2]) -> Finding {
    let message = format!(
        "{answering} and {holder} are in one subnet, and both answer ARP for {holder}'s address"
    );
    let advice = "Each change of the answer ends the links to this node. Set `sysctl net.ipv4.conf.all.arp_ignore=1` \
                  and `net.ipv4.conf.all.arp_announce=2`.";
    Finding::problem("arp", Status::Warning, message, advice)
}

pub fn failed_management_pair(device: String) -> Finding {
    let message =
        format!("{device} can make no new connection: its management queue pair (GSI) has failed");
    let advice = "Soft-RoCE does that when its interface goes down, or an address goes just as it answers. Make it again, which ends its links: `rdma link delete DEVICE`, \
                  `rdma link add DEVICE type rxe netdev INTERFACE`. Run `rdmasock drain ADDRESS` before a planned move.";
    Finding::problem("management", Status::Failed, message, advice)
}

/// A ping gets its answer even so, since the connection manager takes it from any device.
pub fn detour(ping: &Ping, own: &str) -> Finding {
    let Ping {
        address, device, ..
    } = ping;
    let message = format!(
        "no RDMA route to {address}: connects leave by {device}, but their data comes back to {own}"
    );
    let advice = "The kernel picks the oldest device that has the address, and a parent's rxe has its macvlans' too. \
                  Delete the parent's (`rdma link delete DEVICE`) and add it again after theirs.";
    Finding::problem("route", Status::Failed, message, advice)
}

pub fn route(address: IpAddr, error: &NetlinkError) -> Finding {
    if error.errno() == Some(libc::EPERM) {
        let message = format!("the route to {address} was not tested");
        return Finding::problem("route", Status::Warning, message, "Run this as root.");
    }
    let advice = match error.errno() {
        Some(libc::ENODEV) => "The route leaves by an interface with no RDMA device; `ip route get ADDRESS` names it. Route the address through one that has a device.",
        Some(libc::EADDRNOTAVAIL) => "Give this node that address, or change it: `rdmasock peer set NAME --source ADDRESS`, or `--source none`.",
        Some(libc::ENETUNREACH) => "Add a route to it through an interface that has an RDMA device.",
        Some(libc::EHOSTUNREACH) => "Nothing answers for the address. Check that the server is on and holds it, and the link between.",
        Some(libc::ETIMEDOUT) => "Run `rdmasock doctor` on the server, and check that UDP port 4791 passes both ways. With soft-RoCE, a macvlan needs an rxe device of its own.",
        _ => "The kernel's log may say more.",
    };
    Finding::problem(
        "route",
        Status::Failed,
        format!("no RDMA route to {address}: {error}"),
        advice,
    )
}
