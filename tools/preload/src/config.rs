// SPDX-License-Identifier: GPL-2.0

//! What `rdmasock run` put in the environment.

use std::env;
use std::io::{self, Write};
use std::sync::OnceLock;

use libc::c_int;
use rdmasock_select::{Selection, PROTOCOL_VARIABLE, SELECTION_VARIABLE};

pub struct Config {
    /// `None` if the environment is wrong. Everything is then selected, and fails.
    pub protocol: Option<c_int>,
    pub selection: Selection,
}

pub fn get() -> &'static Config {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    CONFIG.get_or_init(|| {
        read().unwrap_or_else(|| {
            // A program without standard error still learns of it from its calls.
            let _ = writeln!(
                io::stderr(),
                "rdmasock: {PROTOCOL_VARIABLE} or {SELECTION_VARIABLE} is missing or wrong, \
                 so only loopback will work; start the program with `rdmasock run`"
            );
            Config {
                protocol: None,
                selection: Selection::default(),
            }
        })
    })
}

fn read() -> Option<Config> {
    let protocol = env::var(PROTOCOL_VARIABLE).ok()?.parse().ok();
    Some(Config {
        // Both numbers mean TCP to socket(2).
        protocol: Some(protocol.filter(|number| ![0, libc::IPPROTO_TCP].contains(number))?),
        selection: env::var(SELECTION_VARIABLE).ok()?.parse().ok()?,
    })
}
