// SPDX-License-Identifier: GPL-2.0

//! The RDMA ports and the addresses that this namespace can see.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

pub struct Host {
    pub ports: Vec<Port>,
    pub interfaces: Vec<Interface>,
    pub addresses: Vec<Address>,
}

pub struct Port {
    /// Such as `rxe0/1`.
    pub name: String,
    pub state: String,
    pub fabric: Fabric,
}

pub enum Fabric {
    /// Each GID is an address of an interface.
    Roce(Vec<Address>),
    /// Addresses are found through an IPoIB interface.
    InfiniBand,
    /// Addresses are those of the adapter's interface, and are not in its GIDs.
    Iwarp,
}

#[derive(PartialEq, Eq)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
    pub is_ipoib: bool,
}

pub struct Interface {
    pub name: String,
    pub is_ipoib: bool,
}

/// The interface and the subnet of each IPv4 address.
pub fn ipv4_subnets() -> io::Result<Vec<(String, Ipv4Addr)>> {
    let mut subnets = Vec::new();
    for interface in if_addrs::get_if_addrs()? {
        if let (if_addrs::IfAddr::V4(address), false) = (&interface.addr, interface.is_loopback()) {
            let name = interface.name.split(':').next().unwrap_or_default();
            subnets.push((name.to_owned(), address.ip & address.netmask));
        }
    }
    Ok(subnets)
}

/// The value in force for an interface, which is the greater of its own and that of `all`.
pub fn ipv4_sysctl(sysctls: &Path, interface: &str, setting: &str) -> Option<u32> {
    let value = |name| {
        text(sysctls.join("net/ipv4/conf").join(name).join(setting))
            .parse::<u32>()
            .ok()
    };
    Some(value("all")?.max(value(interface)?))
}

/// Two interfaces with addresses in one IPv4 subnet, of which the first answers ARP for the second's.
pub fn arp_rivals(subnets: &[(String, Ipv4Addr)], sysctls: &Path) -> Option<[String; 2]> {
    let is_off = |name, setting| ipv4_sysctl(sysctls, name, setting) == Some(0);
    subnets.iter().find_map(|(name, subnet)| {
        let (other, _) = (subnets.iter()).find(|(other, its)| its == subnet && other != name)?;
        (is_off(name, "arp_ignore") && is_off(name, "arp_filter"))
            .then(|| [name.clone(), other.clone()])
    })
}

impl Host {
    pub fn read(sysfs: &Path) -> io::Result<Self> {
        let is_ipoib = |name: &str| {
            let kind = text(sysfs.join("class/net").join(name).join("type"));
            kind.parse() == Ok(libc::ARPHRD_INFINIBAND)
        };
        let mut addresses = Vec::new();
        for interface in if_addrs::get_if_addrs()? {
            // An alias such as eth0:1 is a label on an address of eth0.
            let name = interface.name.split(':').next().unwrap_or_default();
            if crate::model::unusable_kind(interface.ip().to_canonical()).is_none() {
                addresses.push(Address {
                    interface: name.to_owned(),
                    ip: interface.ip(),
                    is_ipoib: is_ipoib(name),
                });
            }
        }
        let interfaces = entries(&sysfs.join("class/net"))?
            .into_iter()
            .map(|(name, _)| Interface {
                is_ipoib: is_ipoib(&name),
                name,
            });
        Ok(Self {
            ports: ports(sysfs)?,
            interfaces: interfaces.collect(),
            addresses,
        })
    }

    /// Whether an RDMA device serves the interface. sysfs does not tell which ones an iWARP device
    /// serves, so that may be any.
    pub fn may_have_device(&self, name: &str) -> bool {
        self.ports.iter().any(|port| match &port.fabric {
            Fabric::Roce(gids) => gids.iter().any(|gid| gid.interface == name),
            Fabric::InfiniBand => (self.interfaces.iter())
                .any(|interface| interface.name == name && interface.is_ipoib),
            Fabric::Iwarp => true,
        })
    }
}

pub fn ports(sysfs: &Path) -> io::Result<Vec<Port>> {
    let mut ports = Vec::new();
    for (device_name, device) in entries(&sysfs.join("class/infiniband"))? {
        for (number, port) in entries(&device.join("ports"))? {
            let fabric = if is_iwarp(&device) {
                Fabric::Iwarp
            } else if text(port.join("link_layer")) == "Ethernet" {
                Fabric::Roce(gids(&port)?)
            } else {
                Fabric::InfiniBand
            };
            // The file reads as "4: ACTIVE".
            let state = text(port.join("state"))
                .rsplit(' ')
                .next()
                .unwrap_or_default()
                .to_lowercase();
            ports.push(Port {
                name: format!("{device_name}/{number}"),
                state,
                fabric,
            });
        }
    }
    Ok(ports)
}

/// Why carrying connections may gain nothing on this node, if there is a reason.
pub fn device_warning(sysfs: &Path) -> Option<String> {
    let devices = entries(&sysfs.join("class/infiniband")).ok()?;
    if devices.is_empty() {
        return Some(
            "there is no RDMA device here, so no connection can be carried; see `rdmasock doctor`"
                .to_owned(),
        );
    }
    let software: Vec<_> = devices
        .into_iter()
        .filter(|(_, path)| is_software(path))
        .map(|(name, _)| name)
        .collect();
    let (names, what) = match software.as_slice() {
        [] => return None,
        [name] => (name.clone(), "is a software RDMA device, which is"),
        names => (names.join(", "), "are software RDMA devices, which are"),
    };
    Some(format!("{names} {what} slower than TCP"))
}

/// The software devices whose queue pair for the connection manager is in error. Only iproute2's
/// `rdma` is asked, which is what made them. An adapter's recovers by itself.
pub fn failed_management_pairs(sysfs: &Path) -> Vec<String> {
    #[derive(serde::Deserialize)]
    struct QueuePair {
        ifname: String,
        state: String,
    }
    let listing = Command::new("rdma")
        .args(["-j", "resource", "show", "qp", "type", "GSI"])
        .output();
    let pairs: Option<Vec<QueuePair>> =
        (listing.ok()).and_then(|output| serde_json::from_slice(&output.stdout).ok());
    let has_failed = |pair: &QueuePair| {
        let device = sysfs.join("class/infiniband").join(&pair.ifname);
        // A port that is down is a finding of its own, and must be cured first.
        let is_active = text(device.join("ports/1/state")).ends_with("ACTIVE");
        pair.state == "ERR" && is_active && is_software(&device)
    };
    let failed = pairs.into_iter().flatten().filter(has_failed);
    failed.map(|pair| pair.ifname).collect()
}

pub fn is_iwarp(device: &Path) -> bool {
    text(device.join("node_type")).ends_with("RNIC")
}

/// A device can have any name. rxe has the file `parent`, and siw describes itself.
fn is_software(device: &Path) -> bool {
    device.join("parent").is_file() || text(device.join("node_desc")).starts_with("Software iWARP")
}

/// The soft-RoCE device that takes in `interface`'s packets, if that is not `used`, another such.
///
/// A device is matched by its GUID, which is made from its interface's hardware address. Names
/// will not do: a container's macvlan and its parent are often both `eth0`.
pub fn bypassed_device(sysfs: &Path, interface: &str, used: &str) -> Option<String> {
    let digits = |path| u64::from_str_radix(&text(path).replace(':', ""), 16).ok();
    let mac = digits(sysfs.join("class/net").join(interface).join("address"))?;
    let guid = ((mac >> 24 << 40) | (0xfffe << 24) | (mac & 0xff_ffff)) ^ (1 << 57);
    let devices = entries(&sysfs.join("class/infiniband")).ok()?;
    let (own, others): (Vec<_>, Vec<_>) = devices
        .into_iter()
        .filter(|(_, path)| path.join("parent").is_file())
        .partition(|(_, path)| digits(path.join("node_guid")) == Some(guid));
    let is_bypassed = others.iter().any(|(name, _)| name == used);
    own.into_iter().map(|(name, _)| name).find(|_| is_bypassed)
}

/// The table may have holes anywhere, and entries of other namespaces.
fn gids(port: &Path) -> io::Result<Vec<Address>> {
    let gids = entries(&port.join("gids"))?
        .into_iter()
        .filter_map(|(index, path)| {
            let gid = text(path)
                .parse::<Ipv6Addr>()
                .ok()
                .filter(|gid| !gid.is_unspecified())?;
            let interface = text(port.join("gid_attrs/ndevs").join(index));
            Some(Address {
                interface,
                ip: gid.to_canonical(),
                is_ipoib: false,
            })
        });
    Ok(gids.collect())
}

/// Empty if it cannot be read, as with an unused entry of a GID table.
fn text(path: PathBuf) -> String {
    fs::read_to_string(path)
        .unwrap_or_default()
        .trim()
        .to_owned()
}

fn entries(folder: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        result => result?,
    };
    let named = listing.map(|entry| {
        entry.map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            )
        })
    });
    let mut entries = named.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    Ok(entries)
}
