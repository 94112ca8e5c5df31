// SPDX-License-Identifier: GPL-2.0

//! The `rdmasock` command.

#![forbid(unsafe_code)]

mod apply;
mod arguments;
mod client;
mod command;
mod doctor;
mod error;
mod excerpt;
mod model;
mod module;
mod mount;
mod netlink;
mod node;
mod output;
mod resolver;
mod run;
#[allow(dead_code, reason = "it has all of the spec")]
mod uapi;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::CommandFactory;
use error::Error;
use output::Format;

fn main() -> ExitCode {
    let Arguments { json, command } = Arguments::from_command_line();
    let format = if json { Format::Json } else { Format::Text };

    let mut out = BufWriter::new(io::stdout().lock());
    let result = dispatch(command, format, &mut out);
    let flushed = out.flush().map_err(Error::Output);
    let error = match result.and(flushed) {
        Ok(()) => return ExitCode::SUCCESS,
        // The reader has all that it wants.
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            return ExitCode::SUCCESS
        }
        Err(error) => error,
    };
    output::note(&error);
    match error {
        Error::Run(error) => error.exit_status().into(),
        Error::Mount(error) => error.exit_status().into(),
        _ => ExitCode::FAILURE,
    }
}

fn dispatch(command: Option<Command>, format: Format, out: &mut dyn Write) -> Result<(), Error> {
    match command {
        None => command::overview::show(format, out),
        Some(Command::Peer { action }) => command::peer::execute(action, format, out),
        Some(Command::Carry { action }) => command::carry::execute(action, format, out),
        Some(Command::Access { action }) => command::access::execute(action, format, out),
        Some(Command::Limits { action }) => command::limits::execute(action, format, out),
        Some(Command::Sockets(arguments)) => command::sockets::execute(arguments, format, out),
        Some(Command::Clients) => command::clients::show(format, out),
        Some(Command::Drain(arguments)) => command::drain::execute(arguments, format, out),
        Some(Command::Monitor) => command::monitor::follow(format, out),
        Some(Command::Apply(arguments)) => command::apply::execute(arguments, format, out),
        Some(Command::Metrics) => command::metrics::show(out),
        Some(Command::Ping(arguments)) => command::ping::execute(arguments, format, out),
        Some(Command::Doctor { node }) => doctor::execute(node, format, out),
        Some(Command::Run(arguments)) => match run::execute(arguments)? {},
        Some(Command::WrapMount { arguments }) => Ok(mount::execute(arguments)?),
        Some(Command::Completions { shell }) => {
            command::manual::completions(Arguments::command(), shell, out)
        }
        Some(Command::Man { directory }) => {
            command::manual::pages(Arguments::command(), directory, out)
        }
    }
}
