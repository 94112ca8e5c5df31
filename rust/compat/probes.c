// SPDX-License-Identifier: GPL-2.0
/*
 * Questions for the kernel's headers. If the block under PROBE_NAME compiles, compat.h and
 * compat.c get HAVE_NAME. Vendors backport, so a version number would not tell; each is given
 * only as a hint of when upstream Linux changed.
 */

/* If this fails, so has every other probe, and for no reason of its own. */
#ifdef PROBE_WORKING_PROBES
#include <linux/net.h>
struct proto_ops ops;
#endif

/* 6.19 */
#ifdef PROBE_SOCKADDR_UNSIZED
#include <linux/net.h>
int call(struct socket *sock, struct sockaddr_unsized *address, int len);
struct proto_ops ops = { .bind = call };
#endif

/* 6.17 */
#ifdef PROBE_WQ_PERCPU
#include <linux/workqueue.h>
int flags = WQ_PERCPU;
#endif

/* 6.10 */
#ifdef PROBE_PROTO_ACCEPT_ARG
#include <net/sock.h>
int call(struct socket *sock, struct socket *new, struct proto_accept_arg *arg);
struct proto_ops ops = { .accept = call };
#endif

/* 6.6 */
#ifdef PROBE_IPV6_PINFO_OFFSET
#include <net/sock.h>
struct proto proto = { .ipv6_pinfo_offset = 1 };
#endif

/* 6.5 */
#ifdef PROBE_PROTO_IOCTL_KERNEL_ARG
#include <net/sock.h>
int call(struct sock *sk, int command, int *result);
struct proto proto = { .ioctl = call };
#endif

/* 6.5 */
#ifdef PROBE_SPLICE_EOF
#include <linux/net.h>
struct proto_ops ops = { .splice_eof = NULL };
#endif

/* Until 6.5 */
#ifdef PROBE_SENDPAGE
#include <linux/net.h>
struct proto_ops ops = { .sendpage = NULL };
#endif

/* 6.5 */
#ifdef PROBE_SPLICE_PAGES
#include <linux/socket.h>
int flags = MSG_SPLICE_PAGES;
#endif

/* 6.2 */
#ifdef PROBE_GENL_SPLIT_OPS
#include <net/genetlink.h>
struct genl_family family = { .split_ops = NULL };
#endif

/* 6.2 */
#ifdef PROBE_TIMER_SHUTDOWN
#include <linux/timer.h>
void *call = timer_shutdown_sync;
#endif

/* 6.2 */
#ifdef PROBE_TRACE_MISC
#if !__has_include(<trace/misc/rdma.h>)
#error
#endif
#endif

/* 6.1 */
#ifdef PROBE_EXT_ACK_MISS_TYPE
#include <linux/netlink.h>
struct netlink_ext_ack ack = { .miss_type = 1 };
#endif

/* 6.1 */
#ifdef PROBE_NETNS_TCP_HASHINFO
#include <net/tcp.h>
int offset = offsetof(struct netns_ipv4, tcp_death_row.hashinfo);
#endif
