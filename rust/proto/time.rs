// SPDX-License-Identifier: GPL-2.0

//! Points and lengths of monotonic time.
//!
//! Arithmetic saturates, and stays within 64 bits: the kernel has no 128-bit
//! division, which rules out `core::time::Duration`.

use core::ops::{Add, Div, Mul, Sub};

/// Nanoseconds on a monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

/// A length of time, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub u64);

impl Duration {
    /// No time at all.
    pub const ZERO: Self = Self(0);

    /// A duration of `millis` milliseconds.
    pub const fn from_millis(millis: u32) -> Self {
        Self(millis as u64 * 1_000_000)
    }

    /// A duration of `secs` seconds.
    pub const fn from_secs(secs: u16) -> Self {
        Self(secs as u64 * 1_000_000_000)
    }

    /// The whole milliseconds in this duration.
    pub const fn as_millis(self) -> u64 {
        self.0 / 1_000_000
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.0))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Mul<u64> for Duration {
    type Output = Self;

    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<u64> for Duration {
    type Output = Self;

    fn div(self, parts: u64) -> Self {
        Self(self.0 / parts.max(1))
    }
}

/// The earliest of some deadlines, any of which may be absent.
#[inline]
pub fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    const NEVER: Time = Time(u64::MAX);
    let mut first = NEVER;
    for deadline in deadlines {
        first = first.min(deadline.unwrap_or(NEVER));
    }
    (first != NEVER).then_some(first)
}
