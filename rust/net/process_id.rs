// SPDX-License-Identifier: GPL-2.0

//! What names a process through every `execve()`, whichever of its threads makes that.
//!
//! C header: [`include/linux/pid.h`](srctree/include/linux/pid.h)

use core::ptr::NonNull;
use kernel::sync::aref::{ARef, AlwaysRefCounted};
use kernel::types::Opaque;

/// The `struct pid` of a thread group.
///
/// # Examples
///
/// ```ignore
/// let id = ProcessId::current();
/// by_process.insert(id.key(), (id, state));
/// ```
///
/// # Invariants
///
/// Someone holds a reference to it.
#[repr(transparent)]
pub struct ProcessId(Opaque<sys::pid>);

// SAFETY: A reference can be used and dropped on any thread.
unsafe impl Send for ProcessId {}
// SAFETY: It is only read, as C does without a lock.
unsafe impl Sync for ProcessId {}

// SAFETY: The count keeps a `struct pid`.
unsafe impl AlwaysRefCounted for ProcessId {
    fn inc_ref(&self) {
        // SAFETY: By the invariant, the count is above zero.
        unsafe { sys::rsk_get_pid(self.0.get()) };
    }

    unsafe fn dec_ref(id: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { sys::rsk_put_pid(id.as_ptr().cast()) };
    }
}

impl ProcessId {
    /// That of the current task.
    pub fn current() -> ARef<Self> {
        // SAFETY: A task that runs holds a reference to its thread group's id.
        unsafe { &*sys::rsk_current_tgid().cast::<Self>() }.into()
    }

    /// # Safety
    ///
    /// `task` is not reaped during `'a`.
    pub(crate) unsafe fn of<'a>(task: *mut sys::task_struct) -> &'a Self {
        // SAFETY: Until then the task holds a reference.
        unsafe { &*sys::rsk_task_tgid(task).cast() }
    }

    /// A number that no other process has while a reference to this id is held.
    pub fn key(&self) -> usize {
        self.0.get().addr()
    }

    /// Whether the process has yet to be reaped.
    pub fn exists(&self) -> bool {
        // SAFETY: By the invariant, the id is alive.
        unsafe { sys::rsk_pid_has_process(self.0.get()) }
    }
}
