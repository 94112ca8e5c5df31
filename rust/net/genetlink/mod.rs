// SPDX-License-Identifier: GPL-2.0

//! Generic netlink families with commands, dumps and one multicast group.
//!
//! The `kernel` crate's `net::netlink` can only multicast, and only to the
//! initial namespace.
//!
//! C header: [`include/net/genetlink.h`](srctree/include/net/genetlink.h)

mod message;
mod registration;
mod request;

pub use message::Message;
pub use registration::{Channel, FamilyRegistration};
pub use request::{Attribute, Dump, Failure, Request};

use kernel::prelude::*;

/// What an attribute of a request must be. The core enforces it, strictly.
#[derive(Clone, Copy)]
pub enum Rule {
    /// Present or absent, with no value.
    Flag,
    /// One byte.
    U8,
    /// Two bytes.
    U16,
    /// Four bytes, from the first value to the second.
    U32(u32, u32),
    /// A C string of up to this many characters.
    String(u16),
    /// Bytes, from the first count to the second.
    Binary(i16, i16),
}

/// Handles a request. It may sleep, and run beside other requests.
pub type Handler = fn(&Request<'_>) -> Result<(), Failure>;

/// Who may give a command.
#[derive(Clone, Copy)]
pub enum Access {
    /// Anyone.
    Anyone,
    /// Those with `CAP_NET_ADMIN` over the namespace.
    NamespaceAdmin,
    /// Those with `CAP_NET_ADMIN` over the whole machine.
    Admin,
}

/// One command of a family.
pub struct Command {
    /// Its number.
    pub id: u32,
    /// Who may give it.
    pub access: Access,
    /// The attributes that `run` takes. Any other is refused, as all are by `dump`.
    pub policy: &'static [(u32, Rule)],
    /// Answers a single request.
    pub run: Option<Handler>,
    /// Adds to a dump until that is full or complete.
    pub dump: Option<fn(&mut Dump<'_>) -> Result>,
}

/// A family, which works in every network namespace.
pub trait Family: 'static {
    /// Its name, ending in a zero.
    const NAME: &'static [u8];
    /// Its version.
    const VERSION: u32;
    /// The name of its multicast group, ending in a zero.
    const GROUP: &'static [u8];
    /// Its commands, in the order of their numbers.
    const COMMANDS: &'static [Command];
}
