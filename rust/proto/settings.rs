// SPDX-License-Identifier: GPL-2.0

//! A peer's settings, their ranges, and the timeouts that follow from them.

use crate::backoff::{Backoff, Jitter};
use crate::local_port::RailChoice;
use crate::time::Duration;
use crate::watchdog::Limits;
use crate::wire::{Dialect, Sizes};
use core::net::IpAddr;
use core::ops::RangeInclusive;

/// How often a queue pair sends again before it gives up. On rxe, 7 is for ever.
pub const RETRIES: u8 = 6;

/// The results of [`PeerSettings::ack_exponent`] for the shortest death timeout and the longest.
pub const ACK_EXPONENTS: RangeInclusive<u8> = 14..=25;

/// One of a peer's times, all of which are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The silence after which a server is asked for a heartbeat.
    Heartbeat,
    /// How long that heartbeat may go unanswered.
    Death,
    /// The deadline of a connect.
    Connect,
    /// The first pause between attempts.
    BackoffMin,
    /// The longest pause between attempts.
    BackoffMax,
    /// How long the first address must stay healthy to be used again.
    Failback,
}

impl Setting {
    /// Every setting.
    pub const ALL: [Self; 6] = [
        Self::Heartbeat,
        Self::Death,
        Self::Connect,
        Self::BackoffMin,
        Self::BackoffMax,
        Self::Failback,
    ];

    /// The values that the setting can have, besides a zero that turns it off.
    pub const fn range(self) -> RangeInclusive<u32> {
        match self {
            Self::Heartbeat => 50..=60_000,
            Self::Death => 300..=600_000,
            Self::Connect => 100..=3_600_000,
            Self::BackoffMin | Self::BackoffMax => 1..=60_000,
            Self::Failback => 100..=86_400_000,
        }
    }

    /// Whether zero turns the setting off.
    pub const fn optional(self) -> bool {
        matches!(self, Self::Heartbeat | Self::Failback)
    }
}

/// A peer's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PeerSettings {
    /// Indexed by [`Setting`].
    millis: [u32; Setting::ALL.len()],
    /// The local address for links to addresses of its family.
    pub source: Option<IpAddr>,
    /// The type of service, or zero for the device's default.
    pub tos: u8,
    /// The one dialect to propose, if not both. BeeGFS's is never the default: it can give a
    /// wrong byte to a caller that does not take turns.
    pub dialect: Option<Dialect>,
    /// The sizes to propose for the BeeGFS dialect.
    pub sizes: Sizes,
    /// The local ports to use.
    pub rails: RailChoice,
}

impl Default for PeerSettings {
    fn default() -> Self {
        Self {
            millis: [500, 2000, 30_000, 20, 1000, 0],
            source: None,
            tos: 0,
            dialect: Some(Dialect::Native),
            sizes: Sizes::default(),
            rails: RailChoice::Auto,
        }
    }
}

impl PeerSettings {
    /// A setting, in milliseconds.
    pub fn millis(&self, setting: Setting) -> u32 {
        self.millis[setting as usize]
    }

    /// A setting.
    pub fn duration(&self, setting: Setting) -> Duration {
        Duration::from_millis(self.millis(setting))
    }

    /// A setting, unless it is off.
    pub fn enabled(&self, setting: Setting) -> Option<Duration> {
        Some(self.duration(setting)).filter(|duration| *duration != Duration::ZERO)
    }

    /// These settings with the values that `change` gives, or the setting that
    /// is out of range.
    pub fn with(mut self, change: impl Fn(Setting) -> Option<u32>) -> Result<Self, Setting> {
        for setting in Setting::ALL {
            let Some(millis) = change(setting) else {
                continue;
            };
            if !(setting.range().contains(&millis) || (millis == 0 && setting.optional())) {
                return Err(setting);
            }
            self.millis[setting as usize] = millis;
        }
        if self.millis(Setting::BackoffMin) <= self.millis(Setting::BackoffMax) {
            Ok(self)
        } else if change(Setting::BackoffMax).is_some() {
            Err(Setting::BackoffMax)
        } else {
            Err(Setting::BackoffMin)
        }
    }

    /// Whether links may take other paths than that of the route.
    pub fn uses_rails(&self) -> bool {
        match self.rails {
            RailChoice::Auto => self.source.is_none(),
            RailChoice::Off => false,
            RailChoice::Listed(_) => true,
        }
    }

    /// The exponent of the queue pair's ack timeout, `4.096 µs << exponent`: the
    /// least whose retries outlast [`Self::heartbeat_timeout`].
    pub fn ack_exponent(&self) -> u8 {
        let death = self.duration(Setting::Death);
        (0..31)
            .find(|exponent| ack_timeout(*exponent) * u64::from(RETRIES - 1) >= death)
            .unwrap_or(31)
    }

    /// How long after a heartbeat its server is given up. A lost heartbeat is
    /// only sent again at each ack timeout, so the death timeout is rounded up
    /// to one of those: a shorter cut then never counts as a death.
    pub fn heartbeat_timeout(&self) -> Duration {
        let step = ack_timeout(self.ack_exponent());
        step * self.duration(Setting::Death).0.div_ceil(step.0) + step / 4
    }

    /// How long each step of an attempt may take.
    pub fn attempt_timeout(&self) -> Duration {
        self.duration(Setting::Death).min(Duration::from_secs(4))
    }

    /// How many seconds one link may stay silent while its server lives.
    pub fn link_timeout(&self) -> u16 {
        let secs = self.millis(Setting::Death).div_ceil(1000).saturating_mul(4);
        u16::try_from(secs).map_or(Limits::MAX_LINK_TIMEOUT, |secs| {
            secs.max(Limits::MIN_LINK_TIMEOUT)
        })
    }

    pub(crate) fn pause(&self, backoff: &mut Backoff, jitter: &mut Jitter) -> Duration {
        let (min, max) = (Setting::BackoffMin, Setting::BackoffMax);
        backoff.pause(self.duration(min), self.duration(max), jitter)
    }
}

/// The ack timeout that has this exponent.
pub fn ack_timeout(exponent: u8) -> Duration {
    Duration(4096 << exponent.min(31))
}
