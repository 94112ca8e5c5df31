// SPDX-License-Identifier: GPL-2.0

//! Every order of events, within small bounds, for the rules that the module runs.
//!
//! Each model drives the real types of `proto`, as the module does. What is written here is the
//! world around them: the callers, the device and the network.

mod beegfs;
mod carry;
mod explore;
mod native;
mod peer;
mod regions;
mod resumption;

use proto::connection::StreamOptions;

/// Those of each stream in a model.
const OPTIONS: StreamOptions = StreamOptions {
    send_buffer: usize::MAX,
    send_buffer_grows: false,
    receive_buffer: None,
    low_water: 1,
    keepalive: None,
    user_timeout: None,
};
