// SPDX-License-Identifier: GPL-2.0

//! The flow control of a link, in whichever dialect it speaks.

use proto::beegfs::Turns;
use proto::cause::Cause;
use proto::flow::Flow;
use proto::link::News;
use proto::window::Window;
use proto::wire::{Dialect, Header, Offer, Sizes};

pub(crate) enum Talk {
    Native(Flow, Window),
    /// With the other end's offer.
    Beegfs(Turns, Offer),
}

impl Talk {
    pub(crate) fn dialect(&self) -> Dialect {
        match self {
            Self::Native(..) => Dialect::Native,
            Self::Beegfs(..) => Dialect::Beegfs,
        }
    }

    pub(crate) fn sizes(&self) -> Option<Sizes> {
        match self {
            Self::Native(..) => None,
            Self::Beegfs(_, offer) => Some(offer.sizes),
        }
    }

    /// How many bytes of each message come before its payload.
    pub(super) fn header_len(&self) -> usize {
        match self {
            Self::Native(..) => Header::LEN,
            Self::Beegfs(..) => 0,
        }
    }

    /// How many data messages we may send, and how many the other end may.
    pub(crate) fn credits(&self) -> (u32, u32) {
        match self {
            Self::Native(flow, _) => (flow.credits().0.into(), flow.credits().1.into()),
            Self::Beegfs(turns, _) => turns.credits(),
        }
    }

    /// Whether it is not the other end's turn.
    pub(crate) fn may_write(&self) -> bool {
        !matches!(self, Self::Beegfs(turns, _) if !turns.may_write())
    }

    /// Whether the other end waits for a reader, though there are receives to spare.
    pub(crate) fn awaits_reader(&self) -> bool {
        matches!(self, Self::Beegfs(turns, _) if turns.is_full())
    }

    /// Whether the other end has said that it has no more to send.
    pub(crate) fn ended(&self) -> bool {
        matches!(self, Self::Native(flow, _) if flow.ended())
    }

    /// Whether our direction has ended, with all its data posted.
    pub(super) fn finished(&self) -> bool {
        match self {
            Self::Native(flow, _) => flow.finished(),
            Self::Beegfs(turns, _) => turns.spent(),
        }
    }

    /// How the link ends once its sends complete, if it has no more to do. BeeGFS has
    /// no end of file, so there a disconnect is an error whoever asks for it.
    pub(crate) fn ending(&self) -> Option<News> {
        match self {
            Self::Native(flow, _) => flow.spent().then_some(News::Spent),
            Self::Beegfs(turns, _) => turns.spent().then_some(News::Fault(Cause::Reset)),
        }
    }

    pub(super) fn want_receipt(&mut self) {
        match self {
            Self::Native(flow, _) => flow.want_receipt(),
            Self::Beegfs(turns, _) => turns.want_receipt(),
        }
    }

    /// BeeGFS's receipt is a work request, and is awaited as any other is.
    pub(super) fn awaits_receipt(&self) -> bool {
        matches!(self, Self::Native(flow, _) if flow.awaits_receipt())
    }

    pub(super) fn ping(&mut self) {
        match self {
            Self::Native(flow, _) => flow.ping(),
            Self::Beegfs(turns, _) => turns.ping(),
        }
    }

    pub(super) fn finish(&mut self) {
        match self {
            Self::Native(flow, _) => flow.finish(),
            Self::Beegfs(turns, _) => turns.finish(),
        }
    }

    pub(super) fn reset(&mut self) {
        match self {
            Self::Native(flow, _) => flow.reset(),
            Self::Beegfs(turns, _) => turns.reset(),
        }
    }

    /// A data message has been read, and a receive posted in its place.
    pub(super) fn released(&mut self) {
        match self {
            Self::Native(flow, _) => flow.reposted(),
            Self::Beegfs(turns, _) => turns.consumed(),
        }
    }
}
