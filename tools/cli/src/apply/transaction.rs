// SPDX-License-Identifier: GPL-2.0

//! Makes all of a plan's changes, or none.

use std::fmt;

use super::plan::{Change, Step};
use crate::netlink::NetlinkError;

type Refused = (Change, NetlinkError);

#[derive(Debug, thiserror::Error)]
pub struct Failure {
    refused: Box<Refused>,
    not_undone: Vec<Refused>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (change, error) = &*self.refused;
        write!(f, "`{change}`: {error}; ")?;
        let Some((undo, error)) = self.not_undone.first() else {
            return write!(f, "the peers and rules are as they were");
        };
        let count = self.not_undone.len();
        write!(
            f,
            "the file is partly applied, because {count} of its changes could not be undone, \
             first by `{undo}`: {error}"
        )
    }
}

pub fn commit(
    plan: &[Step],
    mut send: impl FnMut(&Change) -> Result<(), NetlinkError>,
) -> Result<(), Failure> {
    let mut refusal = |change: &Change| send(change).err().map(|error| (change.clone(), error));
    for (done, step) in plan.iter().enumerate() {
        if let Some(refused) = refusal(&step.change) {
            let not_undone = plan[..done]
                .iter()
                .rev()
                .filter_map(|step| refusal(&step.undo))
                .collect();
            return Err(Failure {
                refused: refused.into(),
                not_undone,
            });
        }
    }
    Ok(())
}
