// SPDX-License-Identifier: GPL-2.0

//! Module parameters that can be read in sysfs.
//!
//! Those of the kernel's own `module!` have no file there, so every build uses these.
//!
//! C header: [`include/linux/moduleparam.h`](srctree/include/linux/moduleparam.h)

use core::cell::UnsafeCell;
use kernel::bindings;

/// With no bit for writing, sysfs gives the file no way to store, even for root.
const READ_ONLY: u16 = 0o444;

/// A type that the kernel can parse as a parameter.
///
/// # Safety
///
/// `OPERATIONS` read and write a valid value of the type, and nothing else.
pub unsafe trait Parsed: Copy {
    /// How it is parsed and shown.
    const OPERATIONS: *const bindings::kernel_param_ops;
}

// SAFETY: They are for an `unsigned short`.
unsafe impl Parsed for u16 {
    const OPERATIONS: *const bindings::kernel_param_ops = &raw const bindings::param_ops_ushort;
}

// SAFETY: They are for an `unsigned int`.
unsafe impl Parsed for u32 {
    const OPERATIONS: *const bindings::kernel_param_ops = &raw const bindings::param_ops_uint;
}

/// A parameter. Its file is read-only, so it is only written before the module's code runs.
#[repr(transparent)]
pub struct Parameter<T>(UnsafeCell<T>);

// SAFETY: By the time that Rust can read it, nothing writes it.
unsafe impl<T: Parsed> Sync for Parameter<T> {}

impl<T: Parsed> Parameter<T> {
    /// A parameter that is `default` unless it is given.
    pub const fn new(default: T) -> Self {
        Self(UnsafeCell::new(default))
    }

    /// Its value.
    pub fn value(&self) -> T {
        // SAFETY: Nothing writes it any more.
        unsafe { *self.0.get() }
    }

    /// What tells the kernel of it. `name` ends in a zero.
    pub const fn entry(&'static self, name: &'static str) -> ParameterEntry {
        let arg = self.0.get().cast();
        ParameterEntry(bindings::kernel_param {
            name: name.as_ptr(),
            mod_: &raw mut bindings::__this_module,
            ops: T::OPERATIONS,
            perm: READ_ONLY,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 { arg },
        })
    }
}

/// An entry of the section `__param`.
#[repr(transparent)]
pub struct ParameterEntry(bindings::kernel_param);

// SAFETY: Only the kernel reads it, and it points to statics.
unsafe impl Sync for ParameterEntry {}

/// Declares the module `parameters`, from what the `params` of the kernel's `module!` would take.
#[macro_export]
macro_rules! parameters {
    ($(
        $name:ident: $kind:ty {
            default: $default:expr,
            description: $meaning:literal,
        },
    )*) => {
        #[allow(non_upper_case_globals)]
        pub(crate) mod parameters {$(
            pub(crate) static $name: $crate::Parameter<$kind> = $crate::Parameter::new($default);

            const _: () = {
                #[used]
                #[link_section = "__param"]
                static ENTRY: $crate::ParameterEntry =
                    $name.entry(concat!(stringify!($name), "\0"));

                const LINES: &str = concat!(
                    concat!("parm=", stringify!($name), ":", $meaning, "\0"),
                    concat!("parmtype=", stringify!($name), ":", stringify!($kind), "\0"),
                );
                #[used]
                #[link_section = ".modinfo"]
                static MODINFO: [u8; LINES.len()] = *LINES.as_bytes().first_chunk().unwrap();
            };
        )*}
    };
}
