// SPDX-License-Identifier: GPL-2.0

//! Safe types for the parts of the networking core that a protocol needs, and
//! for the deferred work and memory accounting that go with it.
//!
//! Nothing here knows of rdmasock.

pub mod address;
pub mod context;
pub mod count;
pub mod credentials;
pub mod genetlink;
pub mod interface;
pub mod interface_address;
pub mod module_ref;
pub mod namespace;
pub mod neighbour;
pub mod netfilter;
pub mod notifier;
pub mod packet;
pub mod process_id;
pub mod published;
pub mod route;
pub mod socket;
pub mod tcp;
pub mod tcp_probe;
#[cfg(kunit)]
pub mod tests;
pub mod thread;
pub mod time;
pub mod tracepoint;
pub mod wait_queue;
pub mod work;
