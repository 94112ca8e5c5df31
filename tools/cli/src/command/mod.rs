// SPDX-License-Identifier: GPL-2.0

//! The commands that fit in one file.

pub mod access;
pub mod apply;
pub mod carry;
pub mod clients;
pub mod drain;
pub mod limits;
pub mod manual;
pub mod metrics;
pub mod monitor;
pub mod overview;
pub mod peer;
pub mod ping;
pub mod sockets;
