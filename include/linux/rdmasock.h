/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Peers and their events, for filesystem clients in the kernel.
 *
 * The socket needs none of this:
 *
 *	sock_create_kern(net, AF_INET, SOCK_STREAM, IPPROTO_RDMASOCK, &sock);
 *
 * Every function here may sleep, and needs a reference to @net.
 */
#ifndef _LINUX_RDMASOCK_H
#define _LINUX_RDMASOCK_H

#include <linux/in6.h>
#include <linux/types.h>
#include <uapi/linux/rdmasock.h>

struct net;
struct rdmasock_subscription;

/**
 * struct rdmasock_peer_config - what defines a peer
 * @addresses: the VIP, then its fallbacks; IPv4 addresses are v4-mapped
 * @address_count: how many of @addresses are set
 * @source: the local address to connect from, or all zeros
 * @heartbeat_ms: silence before a heartbeat is sent; 0 sends none
 * @death_ms: how long a heartbeat may go unanswered
 * @connect_ms: the deadline of connect()
 * @backoff_min_ms: the first pause between attempts
 * @backoff_max_ms: the longest pause between attempts
 * @failback_ms: how long the VIP must stay healthy before new connections
 *	return to it; 0 for never
 * @tos: type of service; 0 for the device's default
 *
 * Start from rdmasock_peer_defaults(). The ranges are those of netlink.
 */
struct rdmasock_peer_config {
	struct in6_addr addresses[RDMASOCK_MAX_ADDRESSES];
	u32 address_count;
	struct in6_addr source;
	u32 heartbeat_ms;
	u32 death_ms;
	u32 connect_ms;
	u32 backoff_min_ms;
	u32 backoff_max_ms;
	u32 failback_ms;
	u8 tos;
};

/**
 * struct rdmasock_event - a change of a peer's state
 * @kind: what changed
 * @address: the address concerned; IPv4 addresses are v4-mapped
 * @time_ns: when, by ktime_get_ns()
 * @outage_ms: for RDMASOCK_EVENT_KIND_UP, how long the peer was down
 * @cause: why, for RDMASOCK_EVENT_KIND_DOWN and RDMASOCK_EVENT_KIND_ABORTED
 * @error: the negative errno that sockets got for @cause
 * @cm_event: for RDMASOCK_CAUSE_KIND_CM_EVENT, an enum rdma_cm_event_type
 * @cm_status: the status of @cm_event
 * @wc_status: for RDMASOCK_CAUSE_KIND_COMPLETION, an enum ib_wc_status
 */
struct rdmasock_event {
	enum rdmasock_event_kind kind;
	struct in6_addr address;
	u64 time_ns;
	u64 outage_ms;
	enum rdmasock_cause_kind cause;
	int error;
	u32 cm_event;
	int cm_status;
	u32 wc_status;
};

/*
 * Called for one event at a time, in order, with rdmasock's locks held. Like
 * the sk_* callbacks it must not sleep, nor call into rdmasock or a socket.
 */
typedef void (*rdmasock_event_fn)(void *context,
				  const struct rdmasock_event *event);

/* The protocol number in use, which a module parameter can change. */
int rdmasock_protocol(void);

/* Fills @config with the default settings and no address. */
void rdmasock_peer_defaults(struct rdmasock_peer_config *config);

/*
 * Defines a peer. Returns 0; -EEXIST if the name or the first address is
 * another peer's; -EINVAL or -ERANGE for a bad name or setting; -ENOSPC or
 * -ENOMEM.
 */
int rdmasock_peer_add(struct net *net, const char *name,
		      const struct rdmasock_peer_config *config);

/* Forgets a peer; its links stay up. Returns 0 or -ENOENT. */
int rdmasock_peer_del(struct net *net, const char *name);

/*
 * Subscribes to the events of the peer called @name, which need not exist yet.
 * An implicit peer's name is its address. Returns an ERR_PTR() on failure.
 */
struct rdmasock_subscription *rdmasock_subscribe(struct net *net,
						 const char *name,
						 rdmasock_event_fn fn,
						 void *context);

/* Ends a subscription. On return its function is no longer running. */
void rdmasock_unsubscribe(struct rdmasock_subscription *subscription);

#endif /* _LINUX_RDMASOCK_H */
