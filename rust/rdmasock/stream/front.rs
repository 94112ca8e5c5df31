// SPDX-License-Identifier: GPL-2.0

//! All that a stream knows of the socket above it.

use crate::explain;
use kernel::prelude::*;
use proto::connection::{Phase, StreamOptions};
use proto::time::Time;

/// The socket above a stream. Its methods are called under the stream's spinlock, so they must
/// neither sleep nor call the stream.
pub(crate) trait Front: Send + Sync {
    /// The options that are in force.
    fn options(&self) -> StreamOptions;

    /// The stream's status may have changed. If it shows an error, the link's destruction has
    /// been queued and the peer has been told.
    fn status_changed(&self, status: &Status);

    /// The same, when only bytes have moved: nothing has changed but `readable`, `writable`,
    /// `drained` and `received`.
    fn bytes_moved(&self, status: &Status) {
        self.status_changed(status);
    }
}

/// What callers can see of a stream without moving its bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) phase: Phase,
    /// The other end has sent all that it will.
    pub(crate) ended: bool,
    pub(crate) receive_shut: bool,
    pub(crate) send_shut: bool,
    /// There are `SO_RCVLOWAT` bytes to read, or as many as can arrive.
    pub(crate) readable: bool,
    /// A write would not have to wait.
    pub(crate) writable: bool,
    /// There is nothing to read.
    pub(crate) drained: bool,
    /// How many bytes have ever arrived.
    pub(crate) received: u64,
    /// It is open, and its data or its end has yet to be acknowledged.
    pub(crate) delivering: bool,
    /// See `PeerMachine::alarm`.
    pub(crate) alarm: Option<Time>,
    /// Its last link has been destroyed, and it has no more work to do.
    pub(crate) stopped: bool,
}

impl Status {
    /// What calls get. As on TCP, a reset after the other end's close is `EPIPE`.
    pub(crate) fn error(&self) -> Option<Error> {
        match explain::errno(self.phase.failure()?) {
            ECONNRESET if self.ended => Some(EPIPE),
            error => Some(error),
        }
    }
}
