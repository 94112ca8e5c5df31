// SPDX-License-Identifier: GPL-2.0

//! Declaring a module.
//!
//! C header: [`include/linux/module.h`](srctree/include/linux/module.h)

use crate::bindings;
use crate::error::{from_result, Result};
use crate::ffi::c_int;
use core::cell::UnsafeCell;

/// What a module holds while it is loaded. It is dropped at the unload.
pub trait Module: Sized + Send + Sync {
    /// Runs as the module loads. An error is what `insmod` gets.
    fn init(module: &'static ThisModule) -> Result<Self>;
}

/// `THIS_MODULE`.
pub struct ThisModule(*mut bindings::module);

// SAFETY: Only the address is ever read, and it does not change.
unsafe impl Sync for ThisModule {}

impl ThisModule {
    /// # Safety
    ///
    /// `module` is `THIS_MODULE`.
    pub const unsafe fn from_ptr(module: *mut bindings::module) -> Self {
        Self(module)
    }

    /// The `struct module`.
    pub const fn as_ptr(&self) -> *mut bindings::module {
        self.0
    }
}

static THIS_MODULE: ThisModule = ThisModule(&raw mut bindings::__this_module);

/// The place of the [`Module`].
pub struct Instance<M>(UnsafeCell<Option<M>>);

// SAFETY: Only `load` and `unload` touch it, and the kernel runs one after the other.
unsafe impl<M: Module> Sync for Instance<M> {}

impl<M: Module> Instance<M> {
    /// The place before the load.
    pub const fn empty() -> Self {
        Self(UnsafeCell::new(None))
    }

    /// # Safety
    ///
    /// For the module's init function to call.
    pub unsafe fn load(&self) -> c_int {
        from_result(|| {
            let module = M::init(&THIS_MODULE)?;
            // SAFETY: Nothing else touches the place until the unload.
            unsafe { *self.0.get() = Some(module) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// For the module's exit function to call.
    pub unsafe fn unload(&self) {
        // SAFETY: The load is over, and nothing else touches the place.
        unsafe { *self.0.get() = None };
    }
}

/// The bytes of `text`, padded with zeros.
pub const fn padded<const LEN: usize>(text: &str) -> [u8; LEN] {
    let (mut bytes, mut index) = ([0; LEN], 0);
    while index < text.len() {
        bytes[index] = text.as_bytes()[index];
        index += 1;
    }
    bytes
}

/// Adds a line to what `modinfo` shows.
#[doc(hidden)]
#[macro_export]
macro_rules! modinfo {
    ($($part:expr),*) => {
        const _: () = {
            const LINE: &str = concat!($($part),*);
            #[used]
            #[link_section = ".modinfo"]
            static BYTES: [u8; LINE.len() + 1] = $crate::module::padded(LINE);
        };
    };
}

/// `module!`. The name is Kbuild's to give.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_module {
    (
        type: $type:ty,
        name: $name:literal,
        description: $description:literal,
        license: $license:literal,
    ) => {
        $crate::modinfo!("description=", $description);
        $crate::modinfo!("license=", $license);
        $crate::modinfo!("kernel_crate=stand-in");

        const _: () = {
            static INSTANCE: $crate::module::Instance<$type> = $crate::module::Instance::empty();

            #[no_mangle]
            extern "C" fn standin_load() -> $crate::ffi::c_int {
                // SAFETY: Only the init function in `helpers.c` calls this.
                unsafe { INSTANCE.load() }
            }

            #[no_mangle]
            extern "C" fn standin_unload() {
                // SAFETY: Only the exit function in `helpers.c` calls this.
                unsafe { INSTANCE.unload() }
            }
        };
    };
}
