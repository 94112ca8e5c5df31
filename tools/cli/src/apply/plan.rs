// SPDX-License-Identifier: GPL-2.0

//! Works out the changes that lead from one set of peers and rules to another.

use std::collections::{HashMap, HashSet};
use std::fmt;

use crate::client::Client;
use crate::model::{Access, Definition, Limits, Rule, Settings};
use crate::netlink::NetlinkError;
use crate::uapi::{command, MAX_RULES};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Change {
    Add(Definition),
    Set(Definition),
    Del { name: String },
    CarryAdd(Rule),
    CarrySet(Rule),
    CarryDel { name: String },
    AccessSet(Access),
    LimitsSet(Limits),
}

impl Change {
    pub fn send(&self, client: &mut Client) -> Result<(), NetlinkError> {
        match self {
            Self::Add(definition) => client.define(command::PEER_ADD, definition),
            Self::Set(definition) => client.define(command::PEER_SET, definition),
            Self::Del { name } => client.order(command::PEER_DEL, name),
            Self::CarryAdd(rule) => client.define_rule(command::CARRY_ADD, rule),
            Self::CarrySet(rule) => client.define_rule(command::CARRY_SET, rule),
            Self::CarryDel { name } => client.delete_rule(name),
            Self::AccessSet(access) => client.set_access(access),
            Self::LimitsSet(limits) => client.set_limits(limits),
        }
    }
}

/// The command that would make the change.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Add(definition) => write!(f, "peer add {definition}"),
            Self::Set(definition) => write!(f, "peer set {definition}"),
            Self::Del { name } => write!(f, "peer del {name}"),
            Self::CarryAdd(rule) => write!(f, "carry add {rule}"),
            Self::CarrySet(rule) => write!(f, "carry set {rule}"),
            Self::CarryDel { name } => write!(f, "carry del {name}"),
            Self::AccessSet(access) => write!(f, "access set{access}"),
            Self::LimitsSet(limits) => write!(f, "limits set{limits}"),
        }
    }
}

pub struct Step {
    pub change: Change,
    pub undo: Change,
}

/// No two peers have the same first address after any step. A peer that wants the first address
/// of another that stays is deleted and added again, which drops no link.
pub fn make(present: &[Definition], wanted: &[Definition], defaults: &Settings) -> Vec<Step> {
    let targets: HashMap<_, _> = wanted.iter().map(|peer| (&peer.name, peer)).collect();
    let staying = present
        .iter()
        .filter(|peer| targets.contains_key(&peer.name));
    let holders: HashMap<_, _> = staying
        .map(|peer| (peer.addresses.first(), &peer.name))
        .collect();

    let add = |peer: &Definition| {
        Change::Add(Definition {
            settings: peer.settings.unlike(defaults),
            ..peer.clone()
        })
    };
    let del = |peer: &Definition| Change::Del {
        name: peer.name.clone(),
    };

    let (mut steps, mut sets, mut kept) = (Vec::new(), Vec::new(), HashSet::new());
    for old in present {
        let is_free = |new: &&&Definition| {
            holders
                .get(&new.addresses.first())
                .is_none_or(|&holder| *holder == old.name)
        };
        let Some(new) = targets.get(&old.name).filter(is_free) else {
            steps.push(Step {
                change: del(old),
                undo: add(old),
            });
            continue;
        };
        kept.insert(&old.name);
        if old != *new {
            sets.push(Step {
                change: set(old, new),
                undo: set(new, old),
            });
        }
    }
    steps.extend(sets);
    let missing = wanted.iter().filter(|new| !kept.contains(&new.name));
    steps.extend(missing.map(|new| Step {
        change: add(new),
        undo: del(new),
    }));
    steps
}

fn set(from: &Definition, to: &Definition) -> Change {
    Change::Set(Definition {
        name: to.name.clone(),
        addresses: if from.addresses == to.addresses {
            Vec::new()
        } else {
            to.addresses.clone()
        },
        settings: to.settings.unlike(&from.settings),
    })
}

/// The step that `replaces` one whole setting with another, unless they are the same.
pub fn replacement<T: PartialEq>(present: T, wanted: T, replaces: fn(T) -> Change) -> Option<Step> {
    (present != wanted).then(|| Step {
        change: replaces(wanted),
        undo: replaces(present),
    })
}

/// Rules are added first and deleted last, so that one which is only renamed leaves no moment
/// without a rule. Only those whose room is needed are deleted sooner.
pub fn for_rules(present: &[Rule], wanted: &[Rule]) -> Vec<Step> {
    let namesake =
        |rules: &[Rule], rule: &Rule| rules.iter().position(|other| other.name == rule.name);
    let add = |rule: &Rule| Change::CarryAdd(rule.clone());
    let set = |rule: &Rule| Change::CarrySet(rule.clone());
    let del = |rule: &Rule| Change::CarryDel {
        name: rule.name.clone(),
    };

    let (mut adds, mut sets) = (Vec::new(), Vec::new());
    for new in wanted {
        match namesake(present, new).map(|index| &present[index]) {
            None => adds.push(Step {
                change: add(new),
                undo: del(new),
            }),
            Some(old) if old != new => sets.push(Step {
                change: set(new),
                undo: set(old),
            }),
            Some(_) => {}
        }
    }
    let mut dels = present
        .iter()
        .filter(|old| namesake(wanted, old).is_none())
        .map(|old| Step {
            change: del(old),
            undo: add(old),
        });
    let excess = (present.len() + adds.len()).saturating_sub(MAX_RULES);
    let mut steps: Vec<_> = dels.by_ref().take(excess).collect();
    steps.extend(adds.into_iter().chain(sets).chain(dels));
    steps
}
