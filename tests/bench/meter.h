/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells meter.c, if QEMU has loaded it, which instructions to count. To a processor
 * these are no-ops, in a program or in the kernel.
 */
#define METER_START 0x6d657401
#define METER_STOP 0x6d657402

#ifdef __x86_64__
#define meter(order) asm volatile("nopl %c0(%%rax)" : : "i"(order) : "memory")
#else
#define meter(order)
#endif
