// SPDX-License-Identifier: GPL-2.0

//! What the module reports and is told. The field names are the keys of `--json`.

mod address;
mod cause;
mod event;
mod peer;
mod ping;
mod settings;
mod socket;
#[cfg(test)]
mod tests;
mod timer;

pub use address::{check_addresses, parse_address, parse_name};
pub use cause::Cause;
pub use event::Event;
pub use peer::{Definition, Peer};
pub use ping::Ping;
pub use settings::Settings;
pub use socket::Socket;
pub use timer::{Milliseconds, Timer};

use crate::uapi::{MAX_ADDRESSES, MAX_NAME_LEN};

/// A value that the module would refuse.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("a name is 1 to {MAX_NAME_LEN} letters, digits, '.', '_' and '-', and starts with a letter or digit")]
    Name,
    #[error("a name must not be an IP address; give the name first, then the addresses")]
    NameIsAddress,
    #[error("expected an IPv4 or IPv6 address, with no port or prefix length")]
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
}
