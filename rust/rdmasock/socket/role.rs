// SPDX-License-Identifier: GPL-2.0

//! What a socket is being used for.

use super::listener::{Child, Listener};
use crate::link::Binding;
use crate::stream::Stream;
use kernel::prelude::*;

#[derive(Default)]
pub(super) enum Role {
    #[default]
    Fresh,
    Bound(Binding),
    Listening(Listener),
    /// From a connect or an accept until the next connect, whatever has become of the stream.
    Connected {
        stream: Stream,
        binding: Option<Binding>,
        /// A `connect()` has returned its success, so the next gives `EISCONN`.
        reported: bool,
    },
    /// No caller is left. The socket goes when its links have.
    Closed(Option<Stream>),
}

impl Role {
    pub(super) fn binding(&self) -> Option<&Binding> {
        match self {
            Self::Bound(binding) | Self::Listening(Listener { binding, .. }) => Some(binding),
            Self::Connected { binding, .. } => binding.as_ref(),
            Self::Fresh | Self::Closed(_) => None,
        }
    }

    pub(super) fn stream(&self) -> Option<&Stream> {
        match self {
            Self::Connected { stream, .. } | Self::Closed(Some(stream)) => Some(stream),
            _ => None,
        }
    }

    pub(super) fn listener(&mut self) -> Option<&mut Listener> {
        match self {
            Self::Listening(listener) => Some(listener),
            _ => None,
        }
    }

    /// Makes it `Fresh`, and returns the binding that it had.
    pub(super) fn take_binding(&mut self) -> Option<Binding> {
        match core::mem::take(self) {
            Self::Bound(binding) | Self::Listening(Listener { binding, .. }) => Some(binding),
            Self::Connected {
                stream, binding, ..
            } => {
                stream.detach();
                binding
            }
            Self::Fresh | Self::Closed(_) => None,
        }
    }

    /// Stops listening, if it does. The caller must close the children, without this role's lock.
    pub(super) fn stop_listening(&mut self) -> KVVec<Child> {
        let Some(listener) = self.listener() else {
            return KVVec::new();
        };
        listener.binding.release();
        let children = core::mem::take(&mut listener.children);
        self.disconnect();
        children
    }

    /// Forgets the stream, unread bytes included, and keeps the address.
    pub(super) fn disconnect(&mut self) {
        *self = self.take_binding().map_or(Self::Fresh, Self::Bound);
    }
}
