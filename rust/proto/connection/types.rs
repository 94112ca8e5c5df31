// SPDX-License-Identifier: GPL-2.0

//! What goes into a [`super::Connection`], and what comes out.

use crate::cause::Cause;
use crate::time::Duration;
use crate::watchdog::Limits;
use core::net::IpAddr;

/// Where a stream is in its life, as its callers see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// It has had no link yet.
    Connecting,
    /// It has a link, or waits to be resumed.
    Open,
    /// Both directions have ended in good order.
    Finished,
    /// It never got a link.
    GaveUp(Cause),
    /// It has failed since. The cause is the first that was known.
    Failed(Cause),
}

impl Phase {
    /// Why the stream has failed, if it has.
    pub fn failure(self) -> Option<Cause> {
        match self {
            Self::GaveUp(cause) | Self::Failed(cause) => Some(cause),
            _ => None,
        }
    }
}

/// Where a stream's link is, as an operator sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Waiting for the peer to allow an attempt.
    Backoff,
    /// Looking for the device and the neighbour.
    ResolvingAddr,
    /// Looking for the path.
    ResolvingRoute,
    /// The request is out.
    Connecting,
    /// Our reply to a request is out.
    Accepting,
    /// Data can flow.
    Established,
    /// The link has failed, and the stream waits for another to the same socket.
    Resuming,
    /// The caller has gone, and what it sent has yet to arrive.
    Closing,
    /// There is no link, and will be none.
    Closed,
}

/// What the connection manager has said about a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinkEvent {
    /// The address is resolved.
    AddrResolved,
    /// The route is resolved.
    RouteResolved,
    /// The reply has come, or has been confirmed.
    Established,
    /// The link is over.
    Fault(Cause),
}

/// The next step of an attempt. Each may sleep. If it fails, that is a fault of the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Make a link with a fresh CM id, and resolve this address.
    ResolveAddr(IpAddr),
    /// Resolve the route.
    ResolveRoute,
    /// Make the queue pair and send the request, for no more than this `enum ib_mtu`.
    Connect(Option<u8>),
    /// Read the reply, and call [`super::Connection::handle_reply`].
    ReadReply,
}

/// What to do with the receive that a message has filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// Keep it for the reader, and call [`super::Connection::handle_released`] once a receive
    /// has been posted in its place.
    Keep,
    /// Post a receive in its place now, and call [`super::Connection::handle_reposted`].
    Repost,
}

/// Why nothing can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteError {
    /// The stream has failed.
    Failed(Cause),
    /// Our direction has ended.
    Shut,
    /// The dialect is half duplex, and there is data to read first.
    OutOfTurn,
}

/// The socket options that bear on a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamOptions {
    /// `SO_SNDBUF`: about the most bytes that may wait for their sends to complete.
    pub send_buffer: usize,
    /// That was not set, so it grows to what the other end's regions hold.
    pub send_buffer_grows: bool,
    /// `SO_RCVBUF`, if it was set.
    pub receive_buffer: Option<usize>,
    /// `SO_RCVLOWAT`.
    pub low_water: usize,
    /// The times of `SO_KEEPALIVE`, if it is on.
    pub keepalive: Option<Limits>,
    /// `TCP_USER_TIMEOUT`, if it was set.
    pub user_timeout: Option<Duration>,
}

/// What the device can take of the bytes that wait to be sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct SendRoom {
    /// How many one message can gather.
    pub gatherable: usize,
    /// How many can be written to a region, with a message to follow.
    pub placeable: usize,
    /// See `Pace::largest_payload`.
    pub largest_placement: usize,
}

impl From<usize> for SendRoom {
    /// For a device that writes to no region.
    fn from(gatherable: usize) -> Self {
        Self {
            gatherable,
            ..Self::default()
        }
    }
}

/// How far our direction has come. Each is a count of bytes from the start of the stream,
/// and is no less than the next. When a link is left, the middle two go back to the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SendOffsets {
    /// Taken from the writer.
    pub written: u64,
    /// Given to the device.
    pub posted: u64,
    /// In sends that have completed. The device no longer reads these bytes.
    pub completed: u64,
    /// Known to have reached the other end.
    pub delivered: u64,
}

impl SendOffsets {
    /// The bytes that have not been posted.
    pub fn unsent(&self) -> usize {
        (self.written - self.posted) as usize
    }

    /// The bytes whose sends have not completed, posted or not.
    pub fn queued(&self) -> usize {
        (self.written - self.completed) as usize
    }

    /// The bytes that are not known to have arrived. As on TCP, those that were lost with a
    /// link count for ever.
    pub fn undelivered(&self) -> usize {
        (self.written - self.delivered) as usize
    }
}
