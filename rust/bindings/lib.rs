// SPDX-License-Identifier: GPL-2.0

//! The C declarations that the `kernel` crate lacks, made by bindgen at build
//! time from `bindings.h`.

#![allow(
    clippy::all,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

type __kernel_size_t = usize;
type __kernel_ssize_t = isize;

// Sound because these match `helpers.h`, and take plain numbers in any context.
unsafe extern "C" {
    pub safe fn rsk_trace_transition(socket: u64, epoch: u64, from: u32, to: u32);
    pub safe fn rsk_trace_cm_event(socket: u64, epoch: u64, event: u32, status: i32);
    pub safe fn rsk_trace_completion_error(socket: u64, epoch: u64, status: u32);
}

include!(env!("RDMASOCK_BINDINGS"));
