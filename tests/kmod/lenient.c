// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps from soft-RoCE that an interface has refused a packet of the connection
 * manager. An adapter would just lose it. Soft-RoCE fails its management queue
 * pair for good, and the kernel sends some of those packets by itself.
 */
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/module.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <linux/udp.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>

struct roce_start {
	struct udphdr udp;
	u8 opcode;
} __packed;

static unsigned int send_leniently(void *unused, struct sk_buff *skb,
				   const struct nf_hook_state *state)
{
	u8 protocol = state->pf == NFPROTO_IPV4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr;
	struct roce_start start;

	if (protocol != IPPROTO_UDP ||
	    skb_copy_bits(skb, skb_transport_offset(skb), &start, sizeof(start)) ||
	    ntohs(start.udp.dest) != ROCE_V2_UDP_DPORT || start.opcode != IB_OPCODE_UD_SEND_ONLY)
		return NF_ACCEPT;
	state->okfn(state->net, state->sk, skb);
	return NF_STOLEN;
}

static const struct nf_hook_ops hooks[] = {
	{
		.hook = send_leniently,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_POST_ROUTING,
		.priority = NF_IP_PRI_LAST,
	},
	{
		.hook = send_leniently,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_POST_ROUTING,
		.priority = NF_IP6_PRI_LAST,
	},
};

static int __init lenient_init(void)
{
	return nf_register_net_hooks(&init_net, hooks, ARRAY_SIZE(hooks));
}
module_init(lenient_init);

static void __exit lenient_exit(void)
{
	nf_unregister_net_hooks(&init_net, hooks, ARRAY_SIZE(hooks));
}
module_exit(lenient_exit);

MODULE_DESCRIPTION("Lets soft-RoCE's management queue pair survive a refused packet");
MODULE_LICENSE("GPL");
