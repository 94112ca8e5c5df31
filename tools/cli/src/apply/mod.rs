// SPDX-License-Identifier: GPL-2.0

//! Makes the named peers and rules match a file.

mod answers;
mod error;
mod file;
mod input;
mod lock;
mod plan;
mod sections;
mod service;
#[cfg(test)]
mod tests;
mod transaction;

use std::path::Path;

use crate::client::{unless_too_old, Client};
use crate::netlink::NetlinkError;
use crate::resolver::Resolver;
use plan::{Change, Step};

pub use error::ApplyError;
pub use service::{Service, ServiceAction};

/// Where the addresses of a file's host names come from.
#[derive(Clone, Copy)]
pub enum Names<'a> {
    Resolve,
    /// This file is a text that `apply` returned, and has them. If it cannot be read there are none.
    Recall(&'a Path),
}

/// Returns the file's text with the addresses of its host names, and the steps that lead to it.
pub fn apply(file: &Path, names: Names, dry_run: bool) -> Result<(String, Vec<Step>), ApplyError> {
    let mut text = input::read(file).map_err(|error| ApplyError::File(file.to_owned(), error))?;
    let in_file = |mistake| ApplyError::Config(file.to_owned(), mistake);
    let mut resolver = match names {
        Names::Resolve => Resolver::system(),
        Names::Recall(copy) => answers::recall(&input::read(copy).unwrap_or_default()),
    };
    let file::Config {
        peers,
        rules,
        access,
        limits,
    } = file::Config::parse(&text, &mut resolver).map_err(in_file)?;
    answers::append(&mut text, &resolver);

    let mut client = Client::open()?;
    let defaults = client.info()?.defaults;
    let wanted = peers.with_defaults(&defaults).map_err(in_file)?;
    // The lock is out of reach for a user whose changes the module will refuse with a better
    // message, and in a container whose /proc/sys is read-only.
    let _lock = lock::acquire().ok();
    let named = client.peers()?.into_iter().filter(|peer| !peer.implicit);
    let present: Vec<_> = named.map(|peer| peer.definition).collect();

    let present_rules = match client.named_rules() {
        // After an upgrade of the packages, the old module runs until the next boot.
        Err(NetlinkError::UnknownCommand) if rules.is_empty() => Vec::new(),
        result => result?,
    };

    let present_access = unless_too_old(client.access())?.map(|report| report.access);
    let present_limits = unless_too_old(client.limits())?
        .map(|report| report.limits)
        .unwrap_or_default();
    let mut plan = Vec::from_iter(plan::replacement(
        present_access.unwrap_or_default(),
        access,
        Change::AccessSet,
    ));
    plan.extend(plan::replacement(
        present_limits,
        limits.or(present_limits),
        Change::LimitsSet,
    ));
    plan.extend(plan::make(&present, &wanted, &defaults));
    plan.extend(plan::for_rules(&present_rules, &rules));
    if !dry_run {
        transaction::commit(&plan, |change| change.send(&mut client))?;
    }
    Ok((text, plan))
}
