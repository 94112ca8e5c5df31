// SPDX-License-Identifier: GPL-2.0

//! Why a connection that a rule matches is on TCP.

use std::fmt;

use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{Attribute, Reason};

/// A [`Cause`](super::Cause) has the JSON key `reason` too. Where both are flattened into one
/// object, this comes last and so keeps the key.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Fallback {
    pub reason: Reason,
    pub reason_text: Option<String>,
}

impl Fallback {
    pub fn decode(
        attributes: &Attributes,
        reason: Attribute,
        text: Attribute,
    ) -> Result<Option<Self>, NetlinkError> {
        let reason_text = attributes.get(text)?;
        Ok(attributes.get(reason)?.map(|reason| Self {
            reason,
            reason_text,
        }))
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason_text {
            Some(text) => write!(f, "{text} ({})", self.reason),
            None => self.reason.fmt(f),
        }
    }
}
