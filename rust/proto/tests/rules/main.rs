// SPDX-License-Identifier: GPL-2.0

//! Property tests and examples for the rules that the module runs.

mod carry;
mod connection;
mod flow;
mod negotiation;
mod peer;
mod ports;
mod rail_wire;
mod regions;
mod relay;
mod resumption;
mod timing;
mod transports;
mod wire;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Checks `property` on the same `cases` inputs in every run.
fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let rng = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let result = TestRunner::new_with_rng(config, rng).run(&inputs, |input| {
        property(input);
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
}
