// SPDX-License-Identifier: GPL-2.0

//! Every order of events, within small bounds, for the rules that the module runs.
//!
//! Each model holds the real types of `proto`. Only what surrounds them in the
//! module, and the network, are written again here.

mod beegfs;
mod explore;
mod native;
mod peer;
