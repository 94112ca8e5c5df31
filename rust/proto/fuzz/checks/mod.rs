// SPDX-License-Identifier: GPL-2.0

//! What must hold for any bytes that the other end sends.
//!
//! Each check works out the answer again from `Documentation/wire.md`, and panics
//! if `proto` gives another. It returns whether the input got past the parser.

pub mod beegfs_flow;
pub mod counts;
pub mod frames;
pub mod header;
pub mod native_flow;
pub mod private_data;
pub mod rail_data;
pub mod regions;

use proto::dialect::Backlog;

/// A sequence is only said to have got anywhere once this many messages have.
const DEEP: usize = 4;

/// Any amount of waiting bytes, from one to several messages' worth.
fn backlog(len: usize, choice: u8) -> Backlog {
    Backlog {
        len,
        gatherable: len.div_ceil(1 + usize::from(choice & 3)),
        corked: choice & 4 != 0,
        ..Backlog::default()
    }
}
