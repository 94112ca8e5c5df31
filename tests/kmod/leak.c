// SPDX-License-Identifier: GPL-2.0
/*
 * Leaks memory, which the lab must then find.
 */
#include <linux/module.h>
#include <linux/slab.h>

/* A stale pointer on some stack may hide one or two. */
#define OBJECTS 16

static int __init leak_init(void)
{
	for (int i = 0; i < OBJECTS; i++) {
		char *object = kmalloc(200, GFP_KERNEL);

		if (!object)
			return -ENOMEM;
		memset(object, 'x', 200);
		barrier_data(object);
	}
	return 0;
}
module_init(leak_init);

MODULE_DESCRIPTION("Leaks memory");
MODULE_LICENSE("GPL");
