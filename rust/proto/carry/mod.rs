// SPDX-License-Identifier: GPL-2.0

//! The rules of carrying: moving a TCP connection's segments from the wire to a link.
//!
//! TCP keeps the connection, and numbers and acknowledges every byte. So a segment may take either
//! way at any moment, and one that a link loses is sent again. Nothing here can make a byte wrong.
//! What it decides is which way is taken, and when a connection must be reset.
//!
//! - A [`Selection`] says which connections a rule is about.
//! - Each of those has a [`Switch`] at each end.
//! - A client keeps a [`ServerRecord`] of what each server can do.
//! - A link starts with a [`Claim`] and its answer. [`Frame`]s follow.
//! - When it falls silent the client has a [`Doubt`], and asks by the wire. The server's
//!   [`WireWatch`] notices that.
//!
//! A server that speaks only the BeeGFS dialect takes no segments. A connection to it is *relayed*:
//! the client's node plays the [`ServerHalf`] of TCP, and the link carries the bytes alone. The
//! server's TCP then knows nothing of them, so such a connection can never go back to the wire.

mod claim;
mod firewall;
mod frame;
mod inquiry;
mod packet;
mod pause;
mod reason;
mod selection;
mod server;
mod server_half;
mod switch;

pub use claim::{Claim, Verdict};
pub use firewall::{FirewallWatch, Passage};
pub use frame::{Frame, FrameReader, Piece, SegmentHead};
pub use inquiry::{Conduit, Doubt, WireWatch};
pub use packet::{Endpoints, Incoming, SegmentKind, TcpHeader};
pub use pause::next_look;
pub use reason::Reason;
pub use selection::{Network, Ports, Selection};
pub use server::{Advice, Search, ServerRecord};
pub use server_half::{Fresh, ServerHalf};
pub use switch::{LinkEnd, LinkOrder, RulePolicy, Switch};

/// The RDMA port at which a server takes claims. Only a privileged program could take its place.
pub const SERVICE_PORT: u16 = 259;
