// SPDX-License-Identifier: GPL-2.0

//! Telling pollers and kernel callers what a socket can do now.

use super::options::Options;
use crate::stream::{Front, Status, Stream};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::socket::{BufferOptions, Sock, Wake};
use knet::work::DelayedWork;
use proto::connection::{Phase, StreamOptions};
use sys::{POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDHUP, POLLRDNORM, POLLWRNORM};

const READABLE: u32 = POLLIN | POLLRDNORM;
const WRITABLE: u32 = POLLOUT | POLLWRNORM;

/// All that can be seen of a socket from outside, in TCP's terms.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Readiness {
    pub(super) tcp_state: u32,
    receive_shut: bool,
    send_shut: bool,
    error: Option<Error>,
    readable: bool,
    writable: bool,
    /// Grows with each byte or connection that arrives, for edge-triggered polls.
    arrived: u64,
}

impl Readiness {
    pub(super) const UNCONNECTED: Self = Self {
        tcp_state: sys::TCP_CLOSE,
        receive_shut: false,
        send_shut: false,
        error: None,
        readable: false,
        writable: true,
        arrived: 0,
    };

    /// For a listener from which so many connections have been `accepted`, and more are `ready`.
    pub(super) fn listening(accepted: u64, ready: usize) -> Self {
        Self {
            tcp_state: sys::TCP_LISTEN,
            readable: ready > 0,
            writable: false,
            arrived: accepted + ready as u64,
            ..Self::UNCONNECTED
        }
    }

    fn of(status: &Status) -> Self {
        let tcp_state = match (status.phase, status.send_shut, status.ended) {
            (Phase::Connecting, ..) => sys::TCP_SYN_SENT,
            (Phase::Open, false, false) => sys::TCP_ESTABLISHED,
            (Phase::Open, false, true) => sys::TCP_CLOSE_WAIT,
            (Phase::Open, true, false) => sys::TCP_FIN_WAIT2,
            (Phase::Open, true, true) => sys::TCP_LAST_ACK,
            _ => sys::TCP_CLOSE,
        };
        // A failed socket is ready for everything, so that even a loop which tests
        // only POLLIN or POLLOUT makes its call and gets the error.
        let over = tcp_state == sys::TCP_CLOSE;
        Self {
            tcp_state,
            receive_shut: over || status.receive_shut || status.ended,
            send_shut: over || status.send_shut,
            error: status.error(),
            readable: status.readable,
            writable: status.writable,
            arrived: status.received,
        }
    }

    fn poll_bits(&self) -> u32 {
        let bits = |set, bits| if set { bits } else { 0 };
        let closed = self.tcp_state == sys::TCP_CLOSE || (self.receive_shut && self.send_shut);
        bits(self.readable, READABLE)
            | bits(self.receive_shut, READABLE | POLLRDHUP)
            | bits(self.writable || self.send_shut, WRITABLE)
            | bits(closed, POLLHUP)
            | bits(self.error.is_some(), POLLERR)
    }
}

/// How far a connection that a listener has taken has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Admission {
    Pending,
    Ready,
    Failed,
}

pub(super) struct FrontState {
    /// There is none before an accept or after a close.
    pub(super) sock: Option<ARef<Sock>>,
    pub(super) options: Options,
    /// Those that were last given to the stream.
    buffer_options: BufferOptions,
    pub(super) published: Readiness,
    pub(super) admission: Admission,
    stream_stopped: bool,
}

/// The part of a socket that its stream can reach. None of it sleeps.
#[pin_data]
pub(super) struct SocketFront {
    /// The socket's work item, and that of the listener which took its connection.
    work: Arc<DelayedWork>,
    listener_work: Option<Arc<DelayedWork>>,
    /// What `poll` returns. Kernel callers poll from inside the callbacks, under our lock.
    poll_bits: Atomic<u32>,
    #[pin]
    state: SpinLock<FrontState>,
}

impl SocketFront {
    pub(super) fn new(
        options: Options,
        work: Arc<DelayedWork>,
        listener_work: Option<Arc<DelayedWork>>,
    ) -> Result<Arc<Self>> {
        let state = FrontState {
            sock: None,
            options,
            buffer_options: BufferOptions::default(),
            published: Readiness::UNCONNECTED,
            admission: Admission::Pending,
            stream_stopped: false,
        };
        let init = pin_init!(Self {
            work,
            listener_work,
            poll_bits: Atomic::new(Readiness::UNCONNECTED.poll_bits()),
            state <- new_spinlock!(state),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Calls `f` under the spinlock, with the `SOL_SOCKET` options up to date.
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut FrontState) -> R) -> R {
        let state = &mut *self.state.lock();
        if let Some(sock) = &state.sock {
            state.options.refresh(sock);
        }
        f(state)
    }

    pub(super) fn admission(&self) -> Admission {
        self.state.lock().admission
    }

    /// Has `stream` take up the options of `sock` if they have changed, before a send or a receive.
    /// Returns whether it is corked.
    #[inline(always)]
    pub(super) fn prepare_call(&self, sock: &Sock, stream: &Stream) -> bool {
        let (current, state) = (sock.buffer_options(), self.state.lock());
        let (has_changed, is_corked) = (state.buffer_options != current, state.options.cork);
        drop(state);
        if has_changed {
            stream.refresh_options();
        }
        is_corked
    }

    pub(super) fn poll(&self) -> u32 {
        self.poll_bits.load(Acquire)
    }

    /// For a socket that has no stream.
    pub(super) fn publish(&self, new: Readiness) {
        self.publish_locked(&mut self.state.lock(), new);
    }

    fn publish_locked(&self, state: &mut FrontState, new: Readiness) {
        let old = core::mem::replace(&mut state.published, new);
        if old == new {
            return;
        }
        if let Some(sock) = &state.sock {
            sock.set_state(new.tcp_state, new.receive_shut, new.send_shut);
            if old.error != new.error {
                sock.set_error(new.error);
            }
        }
        self.poll_bits.store(new.poll_bits(), Release);
        let Some(sock) = &state.sock else { return };
        let lifecycle = |seen: Readiness| (seen.tcp_state, seen.receive_shut, seen.send_shut);
        let failed = old.error != new.error && new.error.is_some();
        let arrived = new.readable && (new.arrived > old.arrived || !old.readable);
        let wakes = [
            (failed, Wake::Error),
            (lifecycle(old) != lifecycle(new), Wake::State),
            (
                failed || arrived || (new.receive_shut && !old.receive_shut),
                Wake::Data,
            ),
            (failed || (new.writable && !old.writable), Wake::Space),
        ];
        for (_, wake) in wakes.into_iter().filter(|(due, _)| *due) {
            sock.wake(wake);
        }
    }
}

impl Front for SocketFront {
    fn options(&self) -> StreamOptions {
        let state = &mut *self.state.lock();
        if let Some(sock) = &state.sock {
            // If one changes in between, the next call sees a difference.
            state.buffer_options = sock.buffer_options();
            state.options.refresh(sock);
        }
        state.options.for_stream()
    }

    fn bytes_moved(&self, status: &Status) {
        let state = &mut *self.state.lock();
        let seen = &mut state.published;
        let arrived = status.readable && (status.received > seen.arrived || !seen.readable);
        let has_space = status.writable && !seen.writable;
        seen.arrived = status.received;
        if (seen.readable, seen.writable) != (status.readable, status.writable) {
            (seen.readable, seen.writable) = (status.readable, status.writable);
            self.poll_bits.store(seen.poll_bits(), Release);
        }
        let Some(sock) = &state.sock else { return };
        if arrived {
            sock.wake(Wake::Data);
        }
        if has_space {
            sock.wake(Wake::Space);
        }
    }

    fn status_changed(&self, status: &Status) {
        let mut state = self.state.lock();
        self.publish_locked(&mut state, Readiness::of(status));
        if let (Some(listener_work), Admission::Pending) = (&self.listener_work, state.admission) {
            state.admission = match status.phase {
                Phase::Connecting => Admission::Pending,
                Phase::GaveUp(_) => Admission::Failed,
                _ => Admission::Ready,
            };
            if state.admission != Admission::Pending {
                listener_work.wake();
            }
        }
        if !core::mem::replace(&mut state.stream_stopped, status.stopped) && status.stopped {
            self.work.wake();
        }
    }
}
