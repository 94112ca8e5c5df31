/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Each processor has a cache of freed packets, from which alloc_skb() takes first.
 */
#ifndef NAPI_CACHE_H
#define NAPI_CACHE_H

#include <linux/skbuff.h>

#define NAPI_CACHE_SIZE 128

/* Allocates packets, and then frees them all into this processor's cache. */
static inline void cycle_packets(int count)
{
	struct sk_buff_head packets;
	struct sk_buff *skb;

	__skb_queue_head_init(&packets);
	for (int i = 0; i < count; i++)
		__skb_queue_tail(&packets, alloc_skb(0, GFP_KERNEL | __GFP_NOFAIL));
	local_bh_disable();
	while ((skb = __skb_dequeue(&packets)))
		napi_consume_skb(skb, 1);
	local_bh_enable();
}

#endif
