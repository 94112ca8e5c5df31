/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The debug kernel's kmemleak is compiled with this. It calls these two for each word that it
 * scans, and under emulation a call costs far more than what they do.
 */
#include <linux/kasan.h>
#include <linux/sched.h>

#define kasan_disable_current() ((void)current->kasan_depth--)
#define kasan_enable_current() ((void)current->kasan_depth++)
