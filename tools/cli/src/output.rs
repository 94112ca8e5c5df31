// SPDX-License-Identifier: GPL-2.0

//! Tables, JSON and messages.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

/// Writes one line of JSON, in which what is absent has no key.
pub fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => fields.retain(|_, field| !field.is_null()),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value)?;
    prune(&mut value);
    writeln!(out, "{value}")
}

pub fn table<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [headings.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"));
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// A table's cell for a value that may be absent.
pub fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Writes a line to standard error, in one piece. If that is closed, there is nobody to tell.
pub fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("rdmasock: {message}\n").as_bytes());
}
