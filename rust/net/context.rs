// SPDX-License-Identifier: GPL-2.0

//! The calling task: who it is, and how its allocations behave.

use core::ptr::NonNull;
use kernel::types::NotThreadSafe;

/// Runs `f` so that no allocation in it waits for I/O, which the caller may be
/// needed to complete.
pub fn without_io<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: This only sets a flag of the current task, which is restored below.
    let flags = unsafe { sys::rsk_memalloc_noio_save() };
    let result = f();
    // SAFETY: The flags are this task's, from the matching call.
    unsafe { sys::rsk_memalloc_noio_restore(flags) };
    result
}

/// Random bits.
pub fn random() -> u64 {
    // SAFETY: It takes no pointer, and any context may call it.
    unsafe { sys::get_random_u64() }
}

/// SipHash-2-4 of `bytes`.
pub fn siphash(bytes: &[u8], key: [u64; 2]) -> u64 {
    // SAFETY: The bytes are readable, it takes them at any alignment, and any context may call it.
    unsafe { sys::rsk_siphash(bytes.as_ptr().cast(), bytes.len(), key[0], key[1]) }
}

/// The NUMA node that the caller is running on.
pub fn numa_node() -> i32 {
    // SAFETY: It takes no pointer, and any context may call it.
    unsafe { sys::rsk_numa_node_id() }
}

/// Whether this is the current task's own doing, and not that of an interrupt.
pub fn in_task() -> bool {
    // SAFETY: It only reads this CPU's preemption count.
    unsafe { sys::rsk_in_task() }
}

/// A user of the kernel's numbering, as the caller numbers users.
pub fn visible_uid(kernel_uid: u32) -> u32 {
    // SAFETY: Any value is accepted.
    unsafe { sys::rsk_uid_in_current_ns(kernel_uid) }
}

/// Whether a message that a user can provoke may be logged now.
pub fn may_log() -> bool {
    // SAFETY: It takes no pointer, and any context may call it.
    unsafe { sys::rsk_net_ratelimit() }
}

/// The size of this machine's memory, in bytes.
pub fn total_memory() -> usize {
    // SAFETY: It only reads an atomic counter.
    unsafe { sys::rsk_totalram_pages() }.saturating_mul(kernel::page::PAGE_SIZE)
}

/// Whether the caller may pin as much memory as it likes.
pub fn may_pin_memory() -> bool {
    // SAFETY: The capability exists.
    unsafe { sys::rsk_capable_noaudit(sys::CAP_IPC_LOCK as i32) }
}

/// Sends the caller `SIGPIPE`.
pub fn raise_sigpipe() {
    // SAFETY: The signal exists.
    unsafe { sys::rsk_signal_current(sys::SIGPIPE as i32) };
}

/// A record of a process, which can outlive it.
///
/// # Examples
///
/// ```ignore
/// let owner = Process::current();
/// // Later, on any thread:
/// let state = owner.charge(|| KBox::new(state, GFP_KERNEL_ACCOUNT))?;
/// ```
///
/// # Invariants
///
/// This value holds a reference to `pid`, and to `cgroup` if there is one.
pub struct Process {
    uid: u32,
    pid: *mut sys::pid,
    cgroup: Option<NonNull<sys::mem_cgroup>>,
    command: [u8; 16],
}

// SAFETY: The references can be used and dropped on any thread.
unsafe impl Send for Process {}
// SAFETY: No method changes the record, and the kernel's objects have their own locking.
unsafe impl Sync for Process {}

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        let mut command = [0; 16];
        // SAFETY: These read the current task, and `command` has the right size.
        // INVARIANT: Both calls that return pointers take a reference.
        unsafe {
            sys::rsk_current_comm(&raw mut command);
            Self {
                uid: sys::rsk_current_uid(),
                pid: sys::rsk_get_current_tgid(),
                cgroup: NonNull::new(sys::rsk_get_current_memcg()),
                command,
            }
        }
    }

    /// Its user, as the kernel numbers users.
    pub fn kernel_uid(&self) -> u32 {
        self.uid
    }

    /// Its user, as the caller numbers users.
    pub fn uid(&self) -> u32 {
        visible_uid(self.uid)
    }

    /// Its number as the caller sees it, or zero if the caller cannot see it.
    pub fn pid(&self) -> u32 {
        // SAFETY: We hold a reference.
        unsafe { sys::rsk_pid_vnr(self.pid) }.unsigned_abs()
    }

    /// The name that it gave itself, which can hold any byte but zero.
    pub fn command(&self) -> &[u8] {
        self.command.split(|byte| *byte == 0).next().unwrap_or(&[])
    }

    /// Runs `f` with accounted allocations charged to this process's cgroup.
    pub fn charge<R>(&self, f: impl FnOnce() -> R) -> R {
        let cgroup = self.cgroup.map_or(core::ptr::null_mut(), NonNull::as_ptr);
        // SAFETY: We hold a reference for as long as the cgroup is active.
        let previous = unsafe { sys::rsk_set_active_memcg(cgroup) };
        let result = f();
        // SAFETY: Whoever made `previous` active still holds it.
        unsafe { sys::rsk_set_active_memcg(previous) };
        result
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: These are the references of the invariant.
        unsafe {
            sys::rsk_put_pid(self.pid);
            if let Some(cgroup) = self.cgroup {
                sys::rsk_mem_cgroup_put(cgroup.as_ptr());
            }
        }
    }
}

/// Keeps softirqs off this CPU. The holder must not sleep.
pub(crate) struct NoSoftirqs(NotThreadSafe);

impl NoSoftirqs {
    pub(crate) fn new() -> Self {
        // SAFETY: `drop` makes the matching call, on this thread.
        unsafe { sys::rsk_local_bh_disable() };
        Self(NotThreadSafe)
    }
}

impl Drop for NoSoftirqs {
    fn drop(&mut self) {
        // SAFETY: Matches the call in `new`.
        unsafe { sys::rsk_local_bh_enable() };
    }
}
