// SPDX-License-Identifier: GPL-2.0

//! A stand-in for the part of Linux's `kernel` crate that the module uses.
//!
//! Most kernels are built without Rust, and distributions do not ship the compiled crates of
//! those that have it. The other crates get this one under the name `kernel`, and cannot tell.
//! Each item has the name and the meaning that it has in Linux 7.3. What the module does not
//! use is left out, so add an item here when you first use it.

#![feature(coerce_unsized, unsize)]

pub mod alloc;
#[doc(hidden)]
pub mod bindings;
pub mod error;
pub mod init;
pub mod iov;
#[cfg(kunit)]
pub mod kunit;
#[doc(hidden)]
pub mod module;
#[doc(hidden)]
pub mod print;
pub mod rbtree;
pub mod str;
pub mod sync;
pub mod time;
pub mod types;
pub mod uaccess;

pub use core::fmt;
pub use module::{Module, ThisModule};

/// C's types. Linux's `char` is unsigned, and its `long` is as wide as a pointer.
#[allow(missing_docs, non_camel_case_types)]
pub mod ffi {
    pub use core::ffi::{c_int, c_longlong, c_schar, c_short, c_void};
    pub use core::ffi::{c_uchar, c_uint, c_ulonglong, c_ushort};

    pub type c_char = u8;
    pub type c_long = isize;
    pub type c_ulong = usize;
}

/// The size of a page.
pub mod page {
    /// A page holds `1 << PAGE_SHIFT` bytes.
    pub const PAGE_SHIFT: usize = crate::bindings::STANDIN_PAGE_SHIFT;
    /// The bytes in a page.
    pub const PAGE_SIZE: usize = 1 << PAGE_SHIFT;
}

/// The scheduler.
pub mod task {
    /// A timeout that never runs out.
    pub const MAX_SCHEDULE_TIMEOUT: crate::ffi::c_long = crate::ffi::c_long::MAX;
}

/// What nearly every file needs.
pub mod prelude {
    pub use crate::alloc::{flags::*, KBox, KVVec, KVec};
    pub use crate::error::{code::*, Error, Result};
    pub use crate::ffi::*;
    pub use crate::init::{PinInit, PinnedDrop};
    pub use crate::str::CStrExt as _;
    pub use crate::uaccess::UserPtr;
    pub use crate::{declare_module as module, pin_init, static_assert, try_pin_init};
    pub use crate::{pr_err, pr_info, pr_warn, ThisModule};
    pub use core::ffi::CStr;
    pub use core::format_args as fmt;
    pub use core::pin::Pin;
    pub use macros::{kunit_tests, pin_data, pinned_drop};
}

/// Fails the build unless the condition holds.
#[macro_export]
macro_rules! static_assert {
    ($condition:expr) => {
        const _: () = ::core::assert!($condition);
    };
}

/// The pointer to a structure, from a pointer to one of its fields. It must be called in an
/// `unsafe` block, whose reason is that the field is part of such a structure.
#[macro_export]
macro_rules! container_of {
    ($pointer:expr, $type:ty, $field:ident) => {{
        let field = $pointer;
        let container = field
            .byte_sub(::core::mem::offset_of!($type, $field))
            .cast::<$type>();
        // This does not compile unless the pointer has the field's type.
        let _ = [field as *const _, &raw const (*container).$field];
        container
    }};
}
