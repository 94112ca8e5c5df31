// SPDX-License-Identifier: GPL-2.0

//! `rdmasock ping`.

use std::io::Write;

use crate::client::Client;
use crate::doctor;
use crate::error::Error;
use crate::model::{Host, Timer};
use crate::node::Nodes;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct PingArguments {
    /// An address, a peer or a host
    node: Host,
    /// Fail unless BeeGFS or rdmasock listens on this port
    #[arg(short, long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// How long to wait for the answer [default: 2s]
    #[arg(short, long, value_name = "TIME", value_parser = Timer::PING.parser())]
    timeout: Option<u32>,
}

pub fn execute(
    PingArguments {
        node,
        port,
        timeout,
    }: PingArguments,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let address = Nodes::new().find(&node)?.current;
    let mut client = Client::open()?;
    let ping = (client.ping(address, port, timeout))
        .map_err(|error| doctor::diagnose_silence(address, error))?;
    match format {
        Format::Json => output::json(out, &ping),
        Format::Text => writeln!(out, "{ping}"),
    }?;
    // Either could be why nothing seems to listen.
    doctor::diagnose_server(&mut client, &ping)?;
    match port.zip(ping.listening) {
        Some((port, false)) => Err(Error::NoListener(address, port)),
        _ => Ok(()),
    }
}
