// SPDX-License-Identifier: GPL-2.0
/*
 * Turns lockdep off for good. The lab loads this once a scenario is over, because
 * most of the time of kmemleak's scan would go to checking its own locks.
 */
#include <linux/debug_locks.h>
#include <linux/module.h>

static int __init locks_off_init(void)
{
	/* If it is off already, it has not watched the whole scenario. */
	return __debug_locks_off() ? 0 : -EALREADY;
}
module_init(locks_off_init);

MODULE_DESCRIPTION("Turns lockdep off");
MODULE_LICENSE("GPL");
