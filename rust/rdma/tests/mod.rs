// SPDX-License-Identifier: GPL-2.0

//! KUnit suites. They connect to the lab client's own address, on whichever device
//! serves it. [`knet::tests`] says what a test must keep to.

mod bounce;
mod buffer;
mod cm;
mod ledger;
mod loopback;
mod queue_pair;
mod readable_region;
mod regions;
mod ring;
mod send_queue;
mod splice;
mod teardown;
