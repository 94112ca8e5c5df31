// SPDX-License-Identifier: GPL-2.0

//! Tables, JSON and messages.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use tabwriter::TabWriter;

use crate::excerpt::{printable, shorten};

/// Bounds a message whose parts come from a library or the kernel.
const MESSAGE_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

/// Writes one line of JSON, in which what is absent has no key.
pub fn json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", without_nulls(value)?)
}

/// The same for a list. Only one item at a time is in memory as JSON.
pub fn json_array(
    out: &mut dyn Write,
    items: impl IntoIterator<Item: Serialize>,
) -> io::Result<()> {
    write!(out, "[")?;
    for (index, item) in items.into_iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(out, "{separator}{}", without_nulls(&item)?)?;
    }
    writeln!(out, "]")
}

fn without_nulls(value: &impl Serialize) -> io::Result<Value> {
    let mut value = serde_json::to_value(value)?;
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| !field.is_null());
    }
    Ok(value)
}

pub fn table<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut columns = TabWriter::new(out);
    writeln!(columns, "{}", headings.join("\t"))?;
    for row in rows {
        writeln!(columns, "{}", row.join("\t"))?;
    }
    columns.flush()
}

/// A table's cell for a value that may be absent.
pub fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// A table's cell for a list that stands for everything if it is empty.
pub fn list(values: &[impl ToString]) -> String {
    match values {
        [] => "any".to_owned(),
        _ => Vec::from_iter(values.iter().map(ToString::to_string)).join(","),
    }
}

/// Writes a line to standard error, in one piece. If that is closed, there is nobody to tell.
pub fn note(message: impl Display) {
    let message = printable(&shorten(&message.to_string(), MESSAGE_BYTES));
    let _ = io::stderr().write_all(format!("rdmasock: {message}\n").as_bytes());
}
