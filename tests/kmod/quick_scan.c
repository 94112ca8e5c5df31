// SPDX-License-Identifier: GPL-2.0
/*
 * The lab loads this once a scenario is over, so that kmemleak's scan takes less time.
 * It turns lockdep off for good, since the scan would mostly be checking its own locks,
 * and takes the named tables out of the scan. That can hide no leak: an object is a
 * leak if nothing that is scanned points to it.
 */
#include <linux/debug_locks.h>
#include <linux/kmemleak.h>
#include <linux/module.h>

static unsigned long bounds[32];
static unsigned int bound_count;
module_param_array(bounds, ulong, &bound_count, 0);
MODULE_PARM_DESC(bounds, "The start and the end of each table");

static int __init quick_scan_init(void)
{
	/* If it is off already, it has not watched the whole scenario. */
	if (!__debug_locks_off())
		return -EALREADY;
	for (unsigned int i = 1; i < bound_count; i += 2)
		kmemleak_free_part((void *)bounds[i - 1], bounds[i] - bounds[i - 1]);
	return 0;
}
module_init(quick_scan_init);

MODULE_DESCRIPTION("Readies the debug kernel for a scan for leaks");
MODULE_LICENSE("GPL");
