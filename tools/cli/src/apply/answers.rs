// SPDX-License-Identifier: GPL-2.0

//! The addresses of a file's host names, kept as comments in its last good copy.
//!
//! That copy is for a boot at which the file fails, and a silent name server may be the reason.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;

use crate::output::list;
use crate::resolver::Resolver;

const PREFIX: &str = "# resolved: ";

pub fn append(text: &mut String, resolver: &Resolver) {
    for (name, addresses) in resolver.answers() {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text.push_str(&format!("{PREFIX}{name} {}\n", list(addresses)));
    }
}

/// A resolver that knows only what was appended to the text. A later line replaces an earlier one.
pub fn recall(text: &str) -> Resolver {
    let answer = |line: &str| {
        let (name, addresses) = line.strip_prefix(PREFIX)?.split_once(' ')?;
        let addresses: Result<_, _> = addresses.split(',').map(str::parse).collect();
        Some((name.to_owned(), addresses.ok()?))
    };
    let answers: HashMap<String, Vec<IpAddr>> = text.lines().filter_map(answer).collect();
    Resolver::new(move |name| {
        let found = answers.get(name).cloned();
        found.ok_or_else(|| io::Error::other("the last good copy has no address for it"))
    })
}
