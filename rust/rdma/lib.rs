// SPDX-License-Identifier: GPL-2.0

//! Safe types for the RDMA connection manager and for reliable connections.
//!
//! Callbacks do no more than note an event and wake a [`knet::work::DelayedWork`]. Posting and
//! polling never sleep, so they can be done under the owner's spinlock. Memory belongs either
//! to the CPU or to the device, and moving it between them syncs it: there is no sync to forget.
//! A remote key opens one region to one connection, and only while the device has that region.
//!
//! Nothing here knows of rdmasock.

#[cfg(bounce)]
mod bounce;
mod buffer;
mod chain;
mod chunk;
mod client;
mod cm;
mod device;
mod dma;
mod domain;
mod endpoint;
mod event;
mod iwarp_devices;
mod knock;
mod lent_buffer;
mod mappings;
mod memory_region;
mod queue_pair;
mod readable_region;
mod receive_queue;
mod region;
mod region_table;
mod request;
mod ring;
mod send_buffer;
mod send_queue;
#[cfg(kunit)]
mod tests;

pub use buffer::{Buffer, Urgency};
pub use chain::Chain;
pub use chunk::Chunk;
pub use cm::{CmId, ConnectRequest};
pub use device::{CqClaim, CqPoolRegistration, Device, Quirks};
pub use domain::{DomainRef, RegisteredRegion};
pub use endpoint::Endpoint;
pub use event::{completion_name, event_name, CmEvent};
pub use iwarp_devices::{has_iwarp_device, IwarpArrival, IwarpRegistration};
pub use knock::{Knock, KnockRegistration};
pub use lent_buffer::LentBuffer;
pub use memory_region::REGION_ADDRESS;
pub use queue_pair::{Completion, Depths, QueuePair, QueuePairMut};
pub use readable_region::RemoteRegion;
pub use receive_queue::ReceiveQueue;
pub use region::Region;
pub use region_table::RegionTable;
pub use request::Parameters;
pub use ring::Ring;
pub use send_buffer::{Allowance, SendBuffer};
pub use send_queue::{PieceRing, SendQueue};
