// SPDX-License-Identifier: GPL-2.0

//! The processes that `rdmasock run` has started, and all that they start.
//!
//! They are known by their place in the family, so neither a change of user nor a new environment
//! loses one.

use super::namespace::Carry;
use super::report::Counter;
use super::rules::CarryRule;
use crate::queues;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::process_id::ProcessId;
use knet::published::{Publication, Published};
use knet::tracepoint::ForkObserver;
use knet::work::{DelayedWork, Runnable};
use proto::time::Duration;

/// How long a process that has gone may stay in the table, unless it has grown by so many meanwhile.
const PRUNE_INTERVAL: Duration = Duration::from_secs(5);
const PRUNE_BATCH: usize = 1024;

static DESCENDANTS: Published<Arc<Descendants>> = Published::empty();

/// One `rdmasock run`. Its rule is listed until its last process drops this.
struct Run {
    rule: Arc<CarryRule>,
    carry: Arc<Carry>,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.carry.retire_run(&self.rule);
    }
}

type Processes = RBTree<usize, (ARef<ProcessId>, Arc<Run>)>;

#[pin_data]
pub(crate) struct Descendants {
    work: Arc<DelayedWork>,
    len: Atomic<usize>,
    #[pin]
    processes: SpinLockIrq<Processes>,
}

pub(super) struct DescendantsRegistration(Publication<Arc<Descendants>>);

impl Drop for DescendantsRegistration {
    fn drop(&mut self) {
        self.0.work.stop();
    }
}

impl Descendants {
    pub(super) fn register() -> Result<DescendantsRegistration> {
        let work = DelayedWork::new(&queues::SLOW)?;
        let init = pin_init!(Self { work, len: Atomic::new(0), processes <- new_spinlock_irq!(RBTree::new()) });
        let registration =
            DescendantsRegistration(DESCENDANTS.publish(Arc::pin_init(init, GFP_KERNEL)?)?);
        registration.0.work.start((*registration.0).clone());
        Ok(registration)
    }

    /// Puts the calling process under `rule`, in place of any that it has.
    pub(super) fn begin(carry: &Arc<Carry>, rule: Arc<CarryRule>) -> Result {
        let this = DESCENDANTS.with(Arc::clone).ok_or(ENETDOWN)?;
        let run = Arc::new(
            Run {
                rule,
                carry: carry.clone(),
            },
            GFP_KERNEL_ACCOUNT,
        )?;
        carry.add_run(&run.rule)?;
        let process = ProcessId::current();
        let node = RBTreeNode::new(process.key(), (process, run), GFP_KERNEL_ACCOUNT)?;
        let _outer = this.insert(&mut this.processes.lock(), node);
        Ok(())
    }

    /// The rule of the current task, if it has one for the namespace of `carry`.
    pub(super) fn current_rule(carry: &Carry) -> Option<Arc<CarryRule>> {
        DESCENDANTS.with(|this| {
            let process = (this.len.load(Relaxed) > 0 && knet::context::in_task())
                .then(ProcessId::current)?;
            let processes = this.processes.lock();
            let (_, run) = processes.get(&process.key())?;
            core::ptr::eq(&*run.carry, carry).then(|| run.rule.clone())
        })?
    }

    /// Forgets the processes that have gone.
    pub(crate) fn prune() {
        DESCENDANTS.with(Arc::clone).inspect(|this| this.run());
    }

    fn insert(
        &self,
        processes: &mut Processes,
        node: RBTreeNode<usize, (ARef<ProcessId>, Arc<Run>)>,
    ) -> Option<impl Sized> {
        let old = processes.insert(node);
        match self.len.fetch_add(old.is_none().into(), Relaxed) % PRUNE_BATCH == PRUNE_BATCH - 1 {
            true => self.work.wake(),
            false => self.work.wake_within(PRUNE_INTERVAL.0),
        }
        old
    }
}

impl ForkObserver for Descendants {
    fn forked(parent: &ProcessId, child: &ProcessId) {
        DESCENDANTS.with(|this| {
            let mut processes = (this.len.load(Relaxed) > 0).then(|| this.processes.lock())?;
            let run = processes.get(&parent.key())?.1.clone();
            match RBTreeNode::new(child.key(), (child.into(), run.clone()), GFP_ATOMIC) {
                Ok(node) => drop(this.insert(&mut processes, node)),
                Err(_) => run.carry.state.count(Counter::Missed),
            }
            Some(())
        });
    }
}

impl Runnable for Descendants {
    fn run(&self) {
        let mut first = 0;
        loop {
            let mut processes = self.processes.lock();
            let next = processes.cursor_lower_bound(&first);
            let Some((key, exists)) =
                next.map(|next| (*next.current().0, next.current().1 .0.exists()))
            else {
                break;
            };
            let gone = (!exists).then(|| processes.remove(&key));
            drop(processes);
            self.len.fetch_sub(gone.is_some().into(), Relaxed);
            first = key + 1;
        }
        if self.len.load(Relaxed) > 0 {
            self.work.wake_within(PRUNE_INTERVAL.0);
        }
    }
}
