/* SPDX-License-Identifier: GPL-2.0 */
/* Included by helpers.h alone. Those that are named for a field read or write that field. */

/* TCP sockets */
RSK_NET(bool rsk_sock_owned_by_user(const struct sock *sk), return sock_owned_by_user(sk))
RSK_NET(bool rsk_sk_validates_xmit(const struct sock *sk), return rsk_sk_validator(sk))
RSK_NET(bool rsk_sk_locks_address(const struct sock *sk),
	return data_race(sk->sk_userlocks) & SOCK_BINDADDR_LOCK)
RSK_NET(u8 rsk_inet6_tclass(const struct sock *sk), return inet6_sk(sk)->tclass)
RSK_NET(uid_t rsk_sk_uid(const struct sock *sk), return __kuid_val(READ_ONCE(sk->sk_uid)))
RSK_NET(int rsk_sk_rmem_alloc_get(const struct sock *sk), return sk_rmem_alloc_get(sk))
RSK_NET(u8 rsk_tcp_syn_retries(const struct sock *sk),
	return inet_csk(sk)->icsk_syn_retries ?: READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_syn_retries))
RSK_NET(void rsk_tcp_reset_retransmit_timer(struct sock *sk, unsigned long delay),
	inet_csk_reset_xmit_timer(sk, ICSK_TIME_RETRANS, delay, TCP_RTO_MAX))
RSK_NET(u8 rsk_tcp_snd_wscale(const struct sock *sk), return tcp_sk(sk)->rx_opt.snd_wscale)
RSK_NET(void rsk_tcp_schedule_ack(struct sock *sk),
	inet_csk_schedule_ack(sk);
	inet_csk_reset_xmit_timer(sk, ICSK_TIME_DACK, 1, TCP_RTO_MAX))
RSK_NET(bool rsk_tcp_has_keys(const struct sock *sk), return rsk_tcp_md5sig(sk) || rsk_tcp_ao(sk))
RSK_NET(u32 rsk_tcp_ehash_mask(struct net *net), return rsk_tcp_hashinfo(net)->ehash_mask)
/* sk_nulls_for_each() of one slot, under its lock. */
RSK_NET(void rsk_tcp_ehash_for_each(struct net *net, u32 slot, void (*fn)(struct sock *, void *),
				    void *data),
	struct inet_hashinfo *table = rsk_tcp_hashinfo(net);
	struct hlist_nulls_node *node;
	struct sock *sk;

	if (hlist_nulls_empty(&table->ehash[slot].chain))
		return;
	spin_lock_bh(inet_ehash_lockp(table, slot));
	sk_nulls_for_each(sk, node, &table->ehash[slot].chain)
		fn(sk, data);
	spin_unlock_bh(inet_ehash_lockp(table, slot)))

/* Routes and interfaces */
RSK_NET(struct dst_entry *rsk_sk_dst_cache(const struct sock *sk),
	return rcu_dereference(sk->sk_dst_cache))
RSK_NET(int rsk_dst_ifindex(const struct dst_entry *dst), return READ_ONCE(dst->dev)->ifindex)
RSK_NET(bool rsk_dst_has_xfrm(const struct dst_entry *dst), return dst_xfrm(dst))
RSK_NET(bool rsk_dst_has_lwtstate(const struct dst_entry *dst), return dst->lwtstate)
RSK_NET(const char *rsk_netdev_kind(const struct net_device *dev),
	return dev->rtnl_link_ops ? dev->rtnl_link_ops->kind : "")

/* Packets */
RSK_NET(struct sock *rsk_skb_sk(const struct sk_buff *skb), return skb->sk)
RSK_NET(bool rsk_skb_encapsulation(const struct sk_buff *skb), return skb->encapsulation)
RSK_NET(struct dst_entry *rsk_skb_dst(const struct sk_buff *skb), return skb_dst(skb))
RSK_NET(void rsk_skb_dst_set(struct sk_buff *skb, struct dst_entry *dst), skb_dst_set(skb, dst))
RSK_NET(void rsk_skb_dst_drop(struct sk_buff *skb), skb_dst_drop(skb))
RSK_NET(struct sk_buff **rsk_skb_next(struct sk_buff *skb), return &skb->next)
RSK_NET(u32 rsk_skb_len(const struct sk_buff *skb), return skb->len)
RSK_NET(const u8 *rsk_skb_data(const struct sk_buff *skb), return skb->data)
RSK_NET(u32 rsk_skb_headlen(const struct sk_buff *skb), return skb_headlen(skb))
RSK_NET(int rsk_skb_transport_offset(const struct sk_buff *skb), return skb_transport_offset(skb))
RSK_NET(struct skb_shared_info *rsk_skb_shinfo(const struct sk_buff *skb), return skb_shinfo(skb))
RSK_NET(struct page *rsk_skb_frag_page(const skb_frag_t *frag), return skb_frag_page(frag))
RSK_NET(u32 rsk_skb_frag_off(const skb_frag_t *frag), return skb_frag_off(frag))
RSK_NET(u32 rsk_skb_frag_size(const skb_frag_t *frag), return skb_frag_size(frag))
RSK_NET(void rsk_consume_skb(struct sk_buff *skb), consume_skb(skb))
RSK_NET(struct sk_buff *rsk_alloc_skb(unsigned int size, gfp_t gfp), return alloc_skb(size, gfp))
RSK_NET(void rsk_skb_reserve(struct sk_buff *skb, int len), skb_reserve(skb, len))
RSK_NET(void rsk_skb_put_data(struct sk_buff *skb, const void *data, unsigned int len),
	skb_put_data(skb, data, len))
RSK_NET(void rsk_skb_add_rx_frag(struct sk_buff *skb, struct page *page, int offset, int size,
				 unsigned int truesize),
	skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, offset, size, truesize))
RSK_NET(struct page *rsk_alloc_page(gfp_t gfp), return alloc_page(gfp))
RSK_NET(struct page *rsk_virt_to_page(const void *address), return virt_to_page(address))
/* What a driver does that has verified the checksum: dev_hard_header(), then as eth_type_trans(). */
RSK_NET(void rsk_skb_received_by(struct sk_buff *skb, struct net_device *dev, u16 protocol,
				 const void *source),
	skb->dev = dev;
	skb->protocol = htons(protocol);
	skb->ip_summed = CHECKSUM_UNNECESSARY;
	skb_reset_network_header(skb);
	dev_hard_header(skb, dev, protocol, dev->dev_addr, source, skb->len);
	skb_reset_mac_header(skb);
	__skb_pull(skb, skb_network_offset(skb)))
