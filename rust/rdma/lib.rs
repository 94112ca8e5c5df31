// SPDX-License-Identifier: GPL-2.0

//! Safe types for the RDMA connection manager and for reliable connections.
//!
//! Callbacks do no more than note an event and wake a [`knet::work::Task`], so
//! every call here can be made under the owner's own lock. Memory belongs either
//! to the CPU or to the device, and moving it between them maps and unmaps it:
//! there is no sync to forget. The only remote key is that of a beacon, which opens
//! eight zeros to one connection.
//!
//! Nothing here knows of rdmasock.

mod beacon;
#[cfg(bounce)]
mod bounce;
mod buffer;
mod chain;
mod cm;
mod connection;
mod dma;
mod event;
mod outbound;
mod queue_pair;
mod receive_queue;
mod request;
mod ring;
mod send_queue;
#[cfg(kunit)]
mod tests;

pub use beacon::Remote;
pub use buffer::{Buffer, Urgency};
pub use chain::Chain;
pub use cm::{CmId, Request};
pub use connection::Connection;
pub use event::{completion_name, event_name, Event};
pub use queue_pair::{Completion, Depths, QueuePair, QueuePairMut};
pub use receive_queue::ReceiveQueue;
pub use request::Parameters;
pub use ring::Ring;
pub use send_queue::SendQueue;
