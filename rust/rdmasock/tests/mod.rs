// SPDX-License-Identifier: GPL-2.0

//! KUnit suites. [`knet::tests`] says what a test must keep to.

mod memory;
mod receive_buffer;

use crate::memory::{Owner, SocketMemory};
use kernel::prelude::*;
use kernel::sync::Arc;

fn memory() -> Result<Arc<SocketMemory>> {
    SocketMemory::new(Owner::current(true, GFP_KERNEL)?)
}
