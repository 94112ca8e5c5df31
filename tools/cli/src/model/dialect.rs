// SPDX-License-Identifier: GPL-2.0

//! The choice of a wire format, and the buffers of the BeeGFS one.

use std::str::FromStr;

use super::Invalid;
use crate::uapi::{peer, Attribute, Dialect};

/// The spec has no way to state a limit on a product.
pub const MAX_BUFFERS_MIB: u64 = 128;

impl FromStr for Dialect {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_named = |dialect: &Self| dialect.to_string().eq_ignore_ascii_case(text.trim());
        let mut known = Self::KNOWN.iter().copied();
        known.find(is_named).ok_or(Invalid::Dialect)
    }
}

pub fn parse_buffers(text: &str) -> Result<u32, Invalid> {
    number(text, 1, peer::BUFFERS).ok_or(Invalid::Buffers)
}

/// Units are powers of 1024, as in BeeGFS's own files. `kB` could be either, so it is refused.
pub fn parse_buffer_size(text: &str) -> Result<u32, Invalid> {
    let text = text.trim().to_lowercase();
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        _ => return Err(Invalid::BufferSize),
    };
    number(digits, unit, peer::BUFFER_SIZE).ok_or(Invalid::BufferSize)
}

pub fn check_buffers(count: u32, size: u32) -> Result<(), Invalid> {
    if u64::from(count) * u64::from(size) > MAX_BUFFERS_MIB << 20 {
        return Err(Invalid::BufferTotal(count, size));
    }
    Ok(())
}

fn number(digits: &str, unit: u32, attribute: Attribute) -> Option<u32> {
    let value = digits.trim().parse::<u32>().ok()?.checked_mul(unit)?;
    (attribute.min..=attribute.max)
        .contains(&value)
        .then_some(value)
}
