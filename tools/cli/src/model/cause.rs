// SPDX-License-Identifier: GPL-2.0

//! Why a link or a server was given up.

use std::fmt;

use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{cause, Attribute, CauseKind};

#[derive(Clone, Debug, serde::Serialize)]
pub struct Cause {
    pub cause: CauseKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cm_event: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cm_status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wc_status: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errno: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Cause {
    pub fn decode(outer: &Attributes, nest: Attribute) -> Result<Option<Self>, NetlinkError> {
        let Some(attributes) = outer.nest(nest)? else {
            return Ok(None);
        };
        let cause = Self {
            cause: attributes.require(cause::KIND)?,
            cm_event: attributes.get(cause::CM_EVENT)?,
            cm_status: attributes.get(cause::CM_STATUS)?,
            wc_status: attributes.get(cause::WC_STATUS)?,
            errno: attributes.get(cause::ERRNO)?,
            reason: attributes.get(cause::TEXT)?,
        };
        Ok((cause.cause != CauseKind::None).then_some(cause))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => f.write_str(reason),
            None => self.cause.fmt(f),
        }
    }
}
