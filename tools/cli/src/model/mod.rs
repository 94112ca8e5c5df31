// SPDX-License-Identifier: GPL-2.0

//! What the module reports and is told. The field names are the keys of `--json`.

mod access;
mod address;
mod cause;
mod checkup;
mod dialect;
mod event;
mod fallback;
mod host;
mod limits;
mod path;
mod peer;
mod ping;
mod rails;
mod rule;
mod selection;
mod selector;
mod settings;
mod socket;
mod status;
#[cfg(test)]
mod tests;
mod timer;

pub use access::{parse_group, Access, AccessReport};
use address::parse_address;
pub use address::{check_addresses, parse_name, unusable_kind};
pub use cause::Cause;
pub use checkup::Checkup;
pub use dialect::{parse_buffer_size, parse_buffers};
pub use event::Event;
pub use fallback::Fallback;
pub use host::{Host, Hosts};
pub use limits::{parse_listener_memory, parse_memory, parse_peer_count, Limits, LimitsReport};
pub use path::PeerPath;
pub use peer::{Definition, Peer};
pub use ping::Ping;
pub use rails::RailChoice;
pub use rule::{
    awaits_standby, parse_rule_dialect, parse_rule_name, run_number, service_ports, Rule,
    RuleEntry, RuleOptions,
};
pub use selection::{Selection, SelectionArguments};
pub use selector::{List, Network, Ports};
pub use settings::{Settings, Source};
pub use socket::Socket;
pub use status::{Bucket, RemoteClient, Status, Traffic};
pub use timer::{Milliseconds, Timer};

use crate::uapi::peer::{BUFFERS, BUFFER_SIZE};
use crate::uapi::{MAX_ADDRESSES, MAX_NAME_LEN, MAX_RAILS};

/// A value that the module would refuse.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("a name is 1 to {MAX_NAME_LEN} letters, digits, '.', '_' and '-', and starts with a letter or digit")]
    Name,
    #[error("a name must not be an IP address; give the name first, then the addresses")]
    NameIsAddress,
    #[error("expected an IPv4 or IPv6 address or a name, with no port or prefix length")]
    Address,
    #[error("RDMA cannot use a {0} address")]
    AddressKind(&'static str),
    #[error("a peer has 1 to {MAX_ADDRESSES} addresses")]
    AddressCount,
    #[error("{0} is listed twice")]
    Repeated(std::net::IpAddr),
    #[error("expected {0}")]
    Time(Timer),
    #[error("expected a number from 0 to 255")]
    Tos,
    #[error("backoff-min ({0}) is more than backoff-max ({1})")]
    Backoff(Milliseconds, Milliseconds),
    #[error("expected auto, native or beegfs")]
    Dialect,
    #[error("expected native or beegfs")]
    RuleDialect,
    #[error("expected a number from {} to {}", BUFFERS.min, BUFFERS.max)]
    Buffers,
    #[error("expected a number of bytes from {} to {}, such as 8192, 64KiB or 1MiB", BUFFER_SIZE.min, BUFFER_SIZE.max)]
    BufferSize,
    #[error("buffers ({0}) times buffer-size ({1}) is more than {limit} MiB", limit = dialect::MAX_BUFFERS_MIB)]
    BufferTotal(u32, u32),
    #[error("expected auto, off, or the names of 1 to {MAX_RAILS} interfaces, such as eth0,eth1")]
    Rails,
    #[error("{0:?} is not an interface's name, which has up to {most} bytes and no space, '/', ':' or ';'; put commas between names", most = rails::MAX_INTERFACE_LEN)]
    Interface(String),
    #[error("{0} is listed twice")]
    RepeatedInterface(String),
    #[error("the loaded rdmasock module is too old for rails; reboot, or unload it and load the new one")]
    RailsUnsupported,
    #[error("expected a port from 1 to 65535, or a range such as 9419-9422")]
    Ports,
    #[error("a range of ports starts with the lower one")]
    Backwards,
    #[error("expected an address, a name, or a network such as 192.0.2.0/24")]
    Network,
    #[error("loopback always stays on TCP: RDMA cannot serve it")]
    Loopback,
    #[error("write an IPv4 network in IPv4 form; it matches mapped addresses too")]
    Mapped,
    #[error("there are more than the limit of {1} {0}; use wider ones")]
    TooMany(&'static str, usize),
    #[error(
        "give ports or networks, or name a known service: {}",
        rule::service_names()
    )]
    NoSelector,
    #[error("names of the form run-N are kept for the rules of `rdmasock run`")]
    RunName,
    #[error("expected true or false")]
    Boolean,
    #[error("expected the name or the number of a group")]
    Group,
    #[error("expected a size with its unit, such as 512MiB or 2GiB")]
    Memory,
    #[error("expected a number from 1 to {}", u32::MAX)]
    PeerCount,
    #[error("an empty list would allow every node; to mean that, leave it out")]
    EmptyAllowList,
}

pub fn parse_boolean(text: &str) -> Result<bool, Invalid> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Invalid::Boolean),
    }
}
