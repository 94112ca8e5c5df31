// SPDX-License-Identifier: GPL-2.0

//! The rules of rdmasock, with no I/O, no clock and no allocation.
//!
//! Events and the time go in; actions come out. The same source is compiled
//! into the module and, under cargo, driven by the property tests.

#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]

pub mod admission;
mod awaited;
pub mod backoff;
pub mod carry;
pub mod cause;
pub mod checkup;
pub mod connection;
pub mod dialect;
pub mod local_port;
pub mod message_limit;
pub mod pace;
pub mod peer;
pub mod ports;
pub mod settings;
pub mod share;
pub mod time;
pub mod transport;
pub mod watchdog;
pub mod window;
pub mod wire;
