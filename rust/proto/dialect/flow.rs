// SPDX-License-Identifier: GPL-2.0

//! The interface between a link and its dialect.

use crate::cause::Cause;
use crate::wire::{Header, RegionOffer, Violation};

/// The bytes that wait to be sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// How many there are.
    pub len: usize,
    /// How many of them one work request can gather.
    pub gatherable: usize,
    /// How many may be written to a region.
    pub placeable: usize,
    /// The most that ever may, at the link's present speed.
    pub largest_placement: usize,
    /// Hold back a message that is not full: the writer has promised more.
    pub corked: bool,
    /// Bytes that were posted before are still on their way.
    pub busy: bool,
}

/// What a message that has arrived holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Received {
    /// How many bytes of the stream it carries. A control message has none.
    pub payload: usize,
    /// The other end has given the connection up.
    pub reset: bool,
    /// Its address is about to move to another server.
    pub draining: bool,
    /// The payload is in a region.
    pub placed: bool,
}

/// A work request that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transmit {
    /// A message.
    Send {
        /// Its first `header_len` bytes start the message.
        header: [u8; Header::MAX_LEN],
        /// See `header`.
        header_len: usize,
        /// How many of the waiting bytes follow.
        payload: usize,
        /// The key of a region. They are written there instead, and the message invalidates it.
        region: Option<u32>,
    },
    /// An RDMA READ of the other end's region.
    Read,
}

/// The flow control of one link. The provided methods suit a dialect that lacks their feature.
pub trait Flow {
    /// Accounts for a message that arrived while `unsent` bytes waited to be posted. The receive
    /// of a control message must be posted again before the next [`Self::poll_transmit`].
    fn handle_message(&mut self, message: &[u8], unsent: usize) -> Result<Received, Violation>;

    /// Accounts for a receive that was posted in place of a data message's.
    fn released(&mut self);

    /// The next work request to post, if one is due. Each posted receive holds `1 << order`
    /// bytes or more.
    fn poll_transmit(&mut self, backlog: Backlog, order: u8) -> Option<Transmit>;

    /// Asks the other end for a sign of life.
    fn ping(&mut self);

    /// Ends our direction, after the data that is queued.
    fn finish(&mut self);

    /// Gives the connection up. Queued data is not sent.
    fn reset(&mut self);

    /// Has the end of our direction followed by proof of its arrival, for a link on which a
    /// send can complete before it has arrived.
    fn want_receipt(&mut self);

    /// Whether our direction has ended, with all its data posted.
    fn finished(&self) -> bool;

    /// How the link ends once its sends have arrived, if it has no more to do.
    fn outcome(&self) -> Option<Result<(), Cause>>;

    /// How many data messages we may send, and how many the other end may.
    fn credits(&self) -> (u32, u32);

    /// Whether [`Self::poll_transmit`] is sure to give nothing while no bytes wait.
    fn is_at_rest(&self) -> bool {
        false
    }

    /// The handshake has ended.
    fn handle_established(&mut self) {}

    /// Whether the other end has nothing but the handshake's last message to tell it that we are
    /// connected. That one is not sent again if it is lost.
    fn is_unconfirmed(&self) -> bool {
        false
    }

    /// Whether the other end's adapter answers heartbeats, and not its kernel.
    fn adapter_answers(&self) -> bool {
        false
    }

    /// Whether our receives may change their size.
    fn is_resizable(&self) -> bool {
        false
    }

    /// Whether the other end has said that it has no more to send.
    fn ended(&self) -> bool {
        false
    }

    /// Whether the caller may write now.
    fn may_write(&self) -> bool {
        true
    }

    /// Whether the other end waits for our reader, though there are receives to spare.
    fn awaits_reader(&self) -> bool {
        false
    }

    /// Tells the other end whether our address is about to move to another server.
    fn set_draining(&mut self, _draining: bool) {}

    /// Whether the stream can go on over another link, so that each header ends with a count.
    fn is_resumable(&self) -> bool {
        false
    }

    /// Makes this the flow of such a link. It grants `credits` for data, and has none itself. The
    /// other end may have `ended` on an earlier one.
    fn take_over(&mut self, _credits: u8, _ended: bool) {}

    /// Has a message sent, whether or not one is due.
    fn prompt(&mut self) {}

    /// How many of our regions are offered or unread, if another may be offered now.
    fn regions_in_use(&self) -> Option<usize> {
        None
    }

    /// Offers one, which is registered before the next message is sent.
    fn offer_region(&mut self, _offer: RegionOffer) {}

    /// Asks for those back that are on offer.
    fn recall_regions(&mut self) {}

    /// Whether any of ours is on offer.
    fn offers_regions(&self) -> bool {
        false
    }

    /// Goes with [`Self::released`], if that message's payload was in a region.
    fn region_released(&mut self) {}

    /// How many bytes the other end's regions hold.
    fn their_window(&self) -> usize {
        0
    }

    /// Whether [`Self::request_receipt`] does anything.
    fn gives_receipts(&self) -> bool {
        false
    }

    /// Asks for proof that all which has been posted has arrived.
    fn request_receipt(&mut self) {}

    /// Whether the last such proof that was asked for has come.
    fn has_receipt(&self) -> bool {
        true
    }
}
