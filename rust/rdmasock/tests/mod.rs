// SPDX-License-Identifier: GPL-2.0

//! KUnit suites. [`knet::tests`] says what a test must keep to.

mod inbound;
mod memory;

use crate::memory::{Meter, Owner};
use kernel::prelude::*;
use kernel::sync::Arc;

fn meter() -> Result<Arc<Meter>> {
    Meter::new(Owner::current(true)?)
}
