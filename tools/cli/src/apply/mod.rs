// SPDX-License-Identifier: GPL-2.0

//! `rdmasock apply`: makes the named peers match a file.

mod file;
mod plan;
#[cfg(test)]
mod tests;
mod transaction;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use crate::client::Client;
use crate::error::Error;
use crate::output::{self, Format};

pub use file::Mistake;
pub use transaction::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// One [[peer]] table for each peer; named peers that it lacks are deleted
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Print the changes, and make none
    #[arg(short = 'n', long)]
    dry_run: bool,
}

pub fn execute(
    Arguments { file, dry_run }: Arguments,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let bytes = fs::read(&file).map_err(|error| Error::File(file.clone(), error))?;
    let in_file = |mistake| Error::Config(file.clone(), mistake);
    let config = file::Config::parse(&bytes).map_err(in_file)?;

    let mut client = Client::open()?;
    let defaults = client.info()?.defaults;
    let wanted = config.with_defaults(defaults).map_err(in_file)?;
    let named = client.peers()?.into_iter().filter(|peer| !peer.implicit);
    let present: Vec<_> = named.map(|peer| peer.definition).collect();

    let plan = plan::make(&present, &wanted, defaults);
    if !dry_run {
        transaction::commit(&plan, |change| change.send(&mut client))?;
    }
    let changes: Vec<_> = plan.iter().map(|step| &step.change).collect();
    match format {
        Format::Json => output::json(out, &changes)?,
        Format::Text if dry_run => changes
            .iter()
            .try_for_each(|change| writeln!(out, "{change}"))?,
        Format::Text => {}
    }
    Ok(())
}
