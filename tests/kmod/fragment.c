// SPDX-License-Identifier: GPL-2.0
/*
 * Leaves no free block of more than two pages for as long as it is loaded, by holding one
 * page in four. Soft-RoCE needs two for each packet.
 */
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/module.h>

#define ORDER 2

static LIST_HEAD(held);

static int __init fragment_init(void)
{
	const gfp_t flags = GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN;
	struct page *page;

	while ((page = alloc_pages(flags, ORDER))) {
		split_page(page, ORDER);
		list_add(&page->lru, &held);
		for (int i = 1; i < 1 << ORDER; i++)
			__free_page(page + i);
		cond_resched();
	}
	return 0;
}

static void __exit fragment_exit(void)
{
	struct page *page, *next;

	list_for_each_entry_safe(page, next, &held, lru)
		__free_page(page);
}

module_init(fragment_init);
module_exit(fragment_exit);
MODULE_DESCRIPTION("Fragments the free memory");
MODULE_LICENSE("GPL");
