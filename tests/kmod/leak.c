// SPDX-License-Identifier: GPL-2.0
/*
 * Leaks memory, which the lab must then find.
 */
#include <linux/module.h>
#include <linux/skbuff.h>

#include "napi_cache.h"

/* Of each kind. A stale pointer on some stack may hide one. */
#define OBJECTS 3

static int __init leak_init(void)
{
	/* The packets then come from that cache, which goes on pointing to them. */
	cycle_packets(NAPI_CACHE_SIZE - 1);
	for (int i = 0; i < OBJECTS; i++)
		if (!kstrdup("plain", GFP_KERNEL) || !kstrdup("accounted", GFP_KERNEL_ACCOUNT) ||
		    !alloc_skb(0, GFP_KERNEL))
			return -ENOMEM;
	return 0;
}
module_init(leak_init);

MODULE_DESCRIPTION("Leaks memory");
MODULE_LICENSE("GPL");
