// SPDX-License-Identifier: GPL-2.0

//! `rdmasock apply`.

use std::io::Write;
use std::path::PathBuf;

use crate::apply::{apply, Names, Service, ServiceAction};
use crate::error::Error;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct ApplyArguments {
    /// [[peer]], [[carry]], [access] and [limits] tables; named peers and rules that it lacks are deleted
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Print the changes, and make none
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Act for rdmasock.service: keep a copy of a good file, and tell mount.rdmasock the result
    #[arg(long, value_name = "ACTION", conflicts_with = "dry_run")]
    service: Option<ServiceAction>,
}

pub fn execute(
    ApplyArguments {
        file,
        dry_run,
        service,
    }: ApplyArguments,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    if let Some(action) = service {
        let apply = |file: &_, names: Names<'_>| Ok(apply(file, names, false)?.0);
        return Ok(Service::system().execute(action, &file, apply)?);
    }
    let (_, plan) = apply(&file, Names::Resolve, dry_run)?;
    let mut changes = plan.iter().map(|step| &step.change);
    match format {
        Format::Json => output::json_array(out, changes)?,
        Format::Text if dry_run => changes.try_for_each(|change| writeln!(out, "{change}"))?,
        Format::Text => {}
    }
    Ok(())
}
