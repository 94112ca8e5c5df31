// SPDX-License-Identifier: GPL-2.0

//! The functions that this library's own hide: the C library's, or another preload's.

use std::sync::OnceLock;
use std::{mem, process};

use libc::{c_int, c_void, epoll_event, msghdr, size_t, sockaddr, socklen_t, ssize_t};

macro_rules! hidden {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub struct Next {
            $(pub $name: unsafe extern "C-unwind" fn($($argument),*) -> $result,)*
        }

        pub fn get() -> &'static Next {
            static NEXT: OnceLock<Next> = OnceLock::new();
            NEXT.get_or_init(|| Next {
                $($name: {
                    let name = concat!(stringify!($name), "\0");
                    // SAFETY: The name ends in a NUL.
                    let symbol = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
                    if symbol.is_null() {
                        process::abort();
                    }
                    type Function = unsafe extern "C-unwind" fn($($argument),*) -> $result;
                    // SAFETY: The symbol is the C function of this name, which has this type.
                    unsafe { mem::transmute::<*mut c_void, Function>(symbol) }
                },)*
            })
        }
    };
}

hidden! {
    bind(c_int, *const sockaddr, socklen_t) -> c_int;
    listen(c_int, c_int) -> c_int;
    connect(c_int, *const sockaddr, socklen_t) -> c_int;
    sendto(c_int, *const c_void, size_t, c_int, *const sockaddr, socklen_t) -> ssize_t;
    sendmsg(c_int, *const msghdr, c_int) -> ssize_t;
    epoll_ctl(c_int, c_int, c_int, *mut epoll_event) -> c_int;
}
