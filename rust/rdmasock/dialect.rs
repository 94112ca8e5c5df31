// SPDX-License-Identifier: GPL-2.0

//! The choice of a dialect. Outside this file it is the one dialect that is allowed, or
//! `None` for both, which users know as `auto`.

use kernel::prelude::*;
use proto::wire::Dialect;

/// A choice as an `enum rdmasock_dialect`.
pub(crate) fn number(choice: Option<Dialect>) -> u32 {
    match choice {
        Some(Dialect::Native) => sys::RDMASOCK_DIALECT_NATIVE,
        Some(Dialect::Beegfs) => sys::RDMASOCK_DIALECT_BEEGFS,
        None => sys::RDMASOCK_DIALECT_AUTO,
    }
}

pub(crate) fn parse(given: u32) -> Result<Option<Dialect>> {
    let mut choices = [Some(Dialect::Native), Some(Dialect::Beegfs), None].into_iter();
    choices
        .find(|choice| number(*choice) == given)
        .ok_or(EINVAL)
}

/// The socket option `RDMASOCK_DIALECT`.
#[derive(Clone, Copy, Default)]
pub(crate) enum DialectOption {
    #[default]
    Unset,
    Set(Option<Dialect>),
}

impl DialectOption {
    /// The socket's own choice, which is what a listener accepts.
    pub(crate) fn choice(self) -> Option<Dialect> {
        match self {
            Self::Unset => Some(Dialect::Native),
            Self::Set(choice) => choice,
        }
    }

    /// What a connect proposes to a peer that is set to `of_peer`. `auto` leaves the choice
    /// to an operator who has `named` the peer.
    pub(crate) fn proposal(self, of_peer: Option<Dialect>, named: bool) -> Option<Dialect> {
        match self {
            Self::Unset => of_peer,
            Self::Set(None) if named => of_peer,
            Self::Set(choice) => choice,
        }
    }
}
