// SPDX-License-Identifier: GPL-2.0

//! `rdmasock run`: starts a program with the preload library.

mod library;
mod program;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use rdmasock_select::{Network, Ports, Selection, PROTOCOL_VARIABLE, SELECTION_VARIABLE};

use crate::client::Client;
use crate::error;
use library::Library;
use program::Obstacle;

#[derive(clap::Args)]
pub struct Arguments {
    /// Select these ports: the remote one of a connect, the local one of a listener
    #[arg(short, long = "port", value_name = "N[-M]", value_delimiter = ',')]
    ports: Vec<Ports>,
    /// Select these networks: the remote address of a connect, the local one of a listener
    #[arg(short, long = "net", value_name = "CIDR", value_delimiter = ',')]
    networks: Vec<Network>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: command not found", path = .0.display())]
    NotFound(PathBuf),
    #[error("cannot run {path}: {1}", path = .0.display())]
    Exec(PathBuf, io::Error),
    #[error("{path} cannot be preloaded, and would stay on TCP: {1}", path = .0.display())]
    NotPreloadable(PathBuf, Obstacle),
    #[error("cannot use the preload library {path}: {1}; RDMASOCK_PRELOAD can name another", path = .0.display())]
    Library(PathBuf, library::Fault),
}

/// As env(1) has them, to tell a failure here from one of the program.
pub fn exit_status(error: &error::Error) -> u8 {
    match error {
        error::Error::Run(Error::NotFound(_)) => 127,
        error::Error::Run(Error::Exec(..) | Error::NotPreloadable(..)) => 126,
        _ => 125,
    }
}

pub fn execute(
    Arguments {
        ports,
        networks,
        command,
    }: Arguments,
) -> Result<Infallible, error::Error> {
    let (name, arguments) = command
        .split_first()
        .expect("the parser requires a command");
    let library = Library::find()?;
    let path = program::find(name.as_ref())?;
    program::check(&path, library.target)?;
    let protocol = Client::open()?.info()?.protocol;

    let error = Command::new(&path)
        .arg0(name)
        .args(arguments)
        .env(
            "LD_PRELOAD",
            library.added_to(env::var_os("LD_PRELOAD").unwrap_or_default()),
        )
        .env(PROTOCOL_VARIABLE, protocol.to_string())
        .env(
            SELECTION_VARIABLE,
            Selection { ports, networks }.to_string(),
        )
        .exec();
    Err(Error::Exec(path, error).into())
}
