// SPDX-License-Identifier: GPL-2.0

//! `rdmasock limits`.

use std::io::Write;

use crate::client::Client;
use crate::error::Error;
use crate::model::Limits;
use crate::output::{self, cell, Format};

#[derive(clap::Subcommand)]
pub enum LimitsAction {
    /// Change the limits that are given; what is in use already stays
    #[command(arg_required_else_help = true)]
    Set(Limits),
    /// Show each limit, and how often it has been hit
    Show,
}

pub fn execute(
    action: Option<LimitsAction>,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut client = Client::open()?;
    if let Some(LimitsAction::Set(limits)) = action {
        return Ok(client.set_limits(&limits)?);
    }
    let report = client.limits()?;
    let rows =
        (report.rows()).map(|(name, value, hits)| [name.to_owned(), cell(value), hits.to_string()]);
    Ok(match format {
        Format::Json => output::json(out, &report),
        Format::Text => output::table(out, ["LIMIT", "VALUE", "HITS"], rows),
    }?)
}
