// SPDX-License-Identifier: GPL-2.0

//! `rdmasock completions` and `rdmasock man`.

use std::io::Write;
use std::path::PathBuf;

use crate::error::Error;

pub fn completions(
    mut command: clap::Command,
    shell: clap_complete::Shell,
    out: &mut dyn Write,
) -> Result<(), Error> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "rdmasock", &mut script);
    Ok(out.write_all(&script)?)
}

pub fn pages(
    command: clap::Command,
    directory: Option<PathBuf>,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let command = command.disable_help_subcommand(true);
    match directory {
        Some(path) => {
            clap_mangen::generate_to(command, &path).map_err(|error| Error::File(path, error))
        }
        None => Ok(clap_mangen::Man::new(command).render(out)?),
    }
}
