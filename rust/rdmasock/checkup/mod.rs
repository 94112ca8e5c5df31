// SPDX-License-Identifier: GPL-2.0

//! Checkups: asking a server whether it could serve this node, over a link that no program sees.
//!
//! The client sends a small message and a large one, and the server answers with a large report. So
//! a checkup also shows that full-size packets pass both ways.

mod client;
mod service;

pub(crate) use client::{ask, CheckupError};
pub(crate) use service::CheckupService;

use kernel::prelude::*;
use proto::checkup::CHECKUP_LEN;
use proto::wire::MIN_ORDER;
use rdma::{Buffer, Chunk, CmId, Depths, Endpoint, SendBuffer, Urgency};

/// How many messages a client sends.
const MESSAGES: u32 = 2;

/// One end of a checkup. Its memory is charged to no one, so the number of these is bounded.
struct CheckupLink {
    endpoint: Endpoint<()>,
    bytes: SendBuffer<()>,
}

impl CheckupLink {
    fn new(id: CmId) -> Self {
        Self {
            endpoint: Endpoint::new(id),
            bytes: SendBuffer::NONE,
        }
    }

    /// Makes the queue pair, and has `fill` write the large message.
    fn prepare(&mut self, fill: impl FnOnce(&mut [u8; CHECKUP_LEN]) -> Result) -> Result {
        let node = self.endpoint.id().numa_node();
        let buffer = || Buffer::new(MIN_ORDER, node, Urgency::Needed, ());
        let mut chunk = Chunk::new(buffer()?, Urgency::Needed)?;
        chunk.append(CHECKUP_LEN, |room| {
            fill(room.first_chunk_mut().ok_or(EINVAL)?)
        })?;
        self.bytes = SendBuffer::new()?;
        self.bytes.commit(chunk)?;
        let depths = Depths {
            send: MESSAGES,
            receive: MESSAGES,
        };
        let mut qp = self.endpoint.create_qp(depths, buffer()?)?;
        (0..MESSAGES).try_for_each(|_| qp.post_receive(buffer()?))
    }

    /// Sends the first `len` bytes of the large message.
    fn send(&mut self, len: usize) -> Result {
        let mut qp = self.endpoint.qp_mut().ok_or(ENOTCONN)?;
        let mut chain = qp.begin_chain();
        chain.send(&[], &self.bytes, 0..len as u64)?;
        chain.post()
    }
}
