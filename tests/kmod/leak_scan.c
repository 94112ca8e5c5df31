// SPDX-License-Identifier: GPL-2.0
/*
 * The lab loads this once a scenario is over, to ready the kernel for kmemleak's scan.
 *
 * For speed, it turns lockdep off for good, since the scan would mostly be checking its
 * own locks. And it takes the named tables out of the scan, and KASAN's record of which
 * bytes are in use, its shadow. To scan less can hide no leak.
 *
 * A sheaf is a slab cache's list of free objects. It goes on pointing to those that it
 * has given out, and so hides their leaks. The lab frees all sheaves but those in use,
 * and this first has each processor use its own up. The cache of freed packets hides
 * leaks in the same way, so this overwrites all its entries.
 */
#include <linux/debug_locks.h>
#include <linux/kasan.h>
#include <linux/kmemleak.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/skbuff.h>

#include "napi_cache.h"

/* More than a sheaf holds. KASAN does not let a freed object return to it. */
#define OBJECTS 64

static unsigned long bounds[32];
static unsigned int bound_count;
module_param_array(bounds, ulong, &bound_count, 0);
MODULE_PARM_DESC(bounds, "The start and the end of each table");

static void use_one(struct kmem_cache *cache)
{
	if (cache)
		kfree(kmem_cache_alloc(cache, GFP_KERNEL));
}

static long use_sheaves_up(void *unused)
{
	for (int i = 0; i < OBJECTS; i++) {
		for (int index = 1; index <= KMALLOC_SHIFT_HIGH; index++) {
			use_one(kmalloc_caches[KMALLOC_NORMAL][index]);
			use_one(kmalloc_caches[KMALLOC_CGROUP][index]);
		}
		consume_skb(alloc_skb_fclone(0, GFP_KERNEL));
	}
	cycle_packets(NAPI_CACHE_SIZE + OBJECTS);
	return 0;
}

/* It is an eighth of the memory, and was allocated at boot in pieces of PMD_SIZE. */
static void skip_shadow(void)
{
#ifdef CONFIG_KASAN
	void *shadow = PTR_ALIGN(kasan_mem_to_shadow(__va(0)), PMD_SIZE);

	for (; shadow + PMD_SIZE <= kasan_mem_to_shadow(high_memory); shadow += PMD_SIZE)
		kmemleak_free_part_phys(slow_virt_to_phys(shadow), PMD_SIZE);
#endif
}

static int __init leak_scan_init(void)
{
	int cpu;

	/* If it is off already, it has not watched the whole scenario. */
	if (!__debug_locks_off())
		return -EALREADY;
	for (unsigned int i = 1; i < bound_count; i += 2)
		kmemleak_free_part((void *)bounds[i - 1], bounds[i] - bounds[i - 1]);
	skip_shadow();
	for_each_online_cpu(cpu)
		work_on_cpu(cpu, use_sheaves_up, NULL);
	return 0;
}
module_init(leak_scan_init);

MODULE_DESCRIPTION("Readies the debug kernel for a scan for leaks");
MODULE_LICENSE("GPL");
