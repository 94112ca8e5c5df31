// SPDX-License-Identifier: GPL-2.0

//! A choice of dialect as an `enum rdmasock_dialect`. No choice is `AUTO`.

use kernel::prelude::*;
use proto::wire::Dialect;

pub(crate) fn number(choice: Option<Dialect>) -> u32 {
    match choice {
        Some(Dialect::Native) => sys::RDMASOCK_DIALECT_NATIVE,
        Some(Dialect::Beegfs) => sys::RDMASOCK_DIALECT_BEEGFS,
        None => sys::RDMASOCK_DIALECT_AUTO,
    }
}

pub(crate) fn parse(given: u32) -> Result<Option<Dialect>> {
    let mut choices = [Some(Dialect::Native), Some(Dialect::Beegfs), None].into_iter();
    choices.find(|it| number(*it) == given).ok_or(EINVAL)
}
