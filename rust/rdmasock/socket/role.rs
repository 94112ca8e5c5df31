// SPDX-License-Identifier: GPL-2.0

//! What a socket is being used for.

use super::listener::{Child, Listener};
use super::ports::LocalAddress;
use crate::stream::Stream;
use kernel::prelude::*;

#[derive(Default)]
pub(super) enum Role {
    #[default]
    Fresh,
    Bound(LocalAddress),
    Listening(Listener),
    /// From a connect or an accept until the next connect, whatever has become of the stream.
    Connected {
        stream: Stream,
        address: Option<LocalAddress>,
        /// A `connect()` has returned its success, so the next gives `EISCONN`.
        reported: bool,
    },
    /// No caller is left. The socket goes when its links have.
    Closed(Option<Stream>, Option<LocalAddress>),
}

impl Role {
    pub(super) fn address(&self) -> Option<&LocalAddress> {
        match self {
            Self::Bound(address) | Self::Listening(Listener { address, .. }) => Some(address),
            Self::Connected { address, .. } => address.as_ref(),
            Self::Fresh | Self::Closed(..) => None,
        }
    }

    /// A bind with `IP_BIND_ADDRESS_NO_PORT` gives it none.
    pub(super) fn has_port(&self) -> bool {
        match self {
            Self::Fresh => false,
            Self::Bound(address) => address.binding.address.port() != 0,
            _ => true,
        }
    }

    pub(super) fn address_mut(&mut self) -> Option<&mut LocalAddress> {
        match self {
            Self::Bound(address) | Self::Listening(Listener { address, .. }) => Some(address),
            Self::Connected { address, .. } => address.as_mut(),
            Self::Fresh | Self::Closed(..) => None,
        }
    }

    /// Makes it `Closed`. Its stream, if it has one, goes on.
    pub(super) fn close(&mut self) {
        let (stream, mut address) = match core::mem::take(self) {
            Self::Bound(address) | Self::Listening(Listener { address, .. }) => {
                (None, Some(address))
            }
            Self::Connected {
                stream, address, ..
            } => (Some(stream), address),
            Self::Closed(stream, address) => (stream, address),
            Self::Fresh => (None, None),
        };
        if let Some(address) = &mut address {
            address.binding.release();
        }
        *self = Self::Closed(stream, address);
    }

    pub(super) fn stream(&self) -> Option<&Stream> {
        match self {
            Self::Connected { stream, .. } | Self::Closed(Some(stream), _) => Some(stream),
            _ => None,
        }
    }

    pub(super) fn listener(&mut self) -> Option<&mut Listener> {
        match self {
            Self::Listening(listener) => Some(listener),
            _ => None,
        }
    }

    /// Makes it `Fresh`, and returns the address that it had.
    pub(super) fn take_address(&mut self) -> Option<LocalAddress> {
        match core::mem::take(self) {
            Self::Bound(address) | Self::Listening(Listener { address, .. }) => Some(address),
            Self::Connected {
                stream, address, ..
            } => {
                stream.detach();
                address
            }
            Self::Fresh | Self::Closed(..) => None,
        }
    }

    /// Stops listening, if it does. The caller must close the children, without this role's lock.
    pub(super) fn stop_listening(&mut self) -> KVVec<Child> {
        let Some(listener) = self.listener() else {
            return KVVec::new();
        };
        listener.address.binding.release();
        let children = core::mem::take(&mut listener.children);
        self.disconnect();
        children
    }

    /// Forgets the stream, unread bytes included, and keeps the address.
    pub(super) fn disconnect(&mut self) {
        *self = self
            .take_address()
            .inspect(LocalAddress::idle)
            .map_or(Self::Fresh, Self::Bound);
    }
}
