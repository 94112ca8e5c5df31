// SPDX-License-Identifier: GPL-2.0

//! Settings that are lengths of time.

use std::fmt;
use std::time::Duration;

use super::Invalid;
use crate::uapi::{peer, ping, Attribute};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Milliseconds(pub u64);

/// The largest unit that loses nothing, so that the text can be given back as a setting.
impl fmt::Display for Milliseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(3_600_000, "h"), (60_000, "min"), (1000, "s")];
        let fits = |&(size, _): &(u64, _)| self.0 != 0 && self.0 % size == 0;
        let (size, unit) = units.into_iter().find(fits).unwrap_or((1, "ms"));
        write!(f, "{}{unit}", self.0 / size)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer {
    /// The name of both the option and the file's key.
    pub key: &'static str,
    pub attribute: Attribute,
    min: u32,
    /// The word for 0, if that is allowed.
    zero: Option<&'static str>,
}

impl Timer {
    pub const HEARTBEAT: Self = Self::new("heartbeat", peer::HEARTBEAT_MS).or_zero("off", 50);
    pub const DEATH: Self = Self::new("death-timeout", peer::DEATH_MS);
    pub const CONNECT: Self = Self::new("connect-timeout", peer::CONNECT_MS);
    pub const BACKOFF_MIN: Self = Self::new("backoff-min", peer::BACKOFF_MIN_MS);
    pub const BACKOFF_MAX: Self = Self::new("backoff-max", peer::BACKOFF_MAX_MS);
    pub const FAILBACK: Self = Self::new("failback", peer::FAILBACK_MS).or_zero("never", 100);
    pub const PING: Self = Self::new("timeout", ping::TIMEOUT_MS);

    const fn new(key: &'static str, attribute: Attribute) -> Self {
        Self {
            key,
            attribute,
            min: attribute.min,
            zero: None,
        }
    }

    /// The spec has no way to state a range with a gap.
    const fn or_zero(self, word: &'static str, min: u32) -> Self {
        Self {
            min,
            zero: Some(word),
            ..self
        }
    }

    pub fn parse(self, text: &str) -> Result<u32, Invalid> {
        let text = text.trim().to_lowercase();
        if self.zero == Some(&text) {
            return Ok(0);
        }
        humantime::parse_duration(&text)
            .ok()
            .and_then(whole_milliseconds)
            .filter(|time| (self.min..=self.attribute.max).contains(time))
            .ok_or(Invalid::Time(self))
    }

    pub fn parser(self) -> impl Fn(&str) -> Result<u32, Invalid> + Clone {
        move |text| self.parse(text)
    }

    pub fn show(self, time: u32) -> String {
        match self.zero {
            Some(word) if time == 0 => word.to_owned(),
            _ => Milliseconds(time.into()).to_string(),
        }
    }
}

fn whole_milliseconds(time: Duration) -> Option<u32> {
    (time.subsec_nanos() % 1_000_000 == 0).then_some(time.as_millis().try_into().ok()?)
}

/// The values that it takes.
impl fmt::Display for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (min, max) = (self.show(self.min), self.show(self.attribute.max));
        write!(
            f,
            "a time with its unit, in whole milliseconds from {min} to {max}"
        )?;
        self.zero
            .map_or(Ok(()), |word| write!(f, ", or \"{word}\""))
    }
}
