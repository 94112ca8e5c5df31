/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the kernels that the module builds for. The rest of the module is
 * written for the newest, and asks nothing. probes.c says where each HAVE_* comes from.
 */
#ifndef RDMASOCK_COMPAT_H
#define RDMASOCK_COMPAT_H

#include "probes.h"

#ifndef HAVE_WORKING_PROBES
#error "no probe compiles; rust/compat/probe-WORKING_PROBES.log in the build's folder says why"
#endif

#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/timer.h>
#include <linux/uio.h>
#include <linux/workqueue.h>
#include <net/genetlink.h>
#include <net/sock.h>

#ifdef HAVE_SOCKADDR_UNSIZED
typedef struct sockaddr_unsized rsk_sockaddr;
#else
typedef struct sockaddr rsk_sockaddr;
#endif

/* It was the default. */
#ifndef HAVE_WQ_PERCPU
enum { RSK_WQ_PERCPU = 0 };
#else
enum { RSK_WQ_PERCPU = WQ_PERCPU };
#endif

/* The two differ only for a timer that is set again meanwhile, which ours never are. */
#ifndef HAVE_TIMER_SHUTDOWN
#define timer_shutdown_sync del_timer_sync
#endif

/*
 * Before 6.1, and in RHEL 9, a stop does not interrupt the thread's sleep. No header shows that,
 * and where the stop sets this flag itself it does no harm.
 */
static inline void rsk_interrupt_and_stop(struct task_struct *task)
{
	set_tsk_thread_flag(task, TIF_NOTIFY_SIGNAL);
	kthread_stop(task);
}

/* Where no module can be unloaded, none counts its users. */
#ifndef CONFIG_MODULE_UNLOAD
#define module_refcount(module) INT_MAX
#endif

/* Where no caller can offer its pages, every send is copied. */
#ifdef HAVE_SPLICE_PAGES
enum { RSK_MSG_SPLICE_PAGES = MSG_SPLICE_PAGES };
#else
enum { RSK_MSG_SPLICE_PAGES = 0 };
#endif

#ifdef HAVE_NETNS_TCP_HASHINFO
#define rsk_tcp_hashinfo(net) ((net)->ipv4.tcp_death_row.hashinfo)
#else
#define rsk_tcp_hashinfo(net) (&tcp_hashinfo)
#endif

#ifdef CONFIG_TCP_MD5SIG
#define rsk_tcp_md5sig(sk) rcu_access_pointer(tcp_sk(sk)->md5sig_info)
#else
#define rsk_tcp_md5sig(sk) NULL
#endif

#ifdef CONFIG_TCP_AO
#define rsk_tcp_ao(sk) rcu_access_pointer(tcp_sk(sk)->ao_info)
#else
#define rsk_tcp_ao(sk) NULL
#endif

#ifdef CONFIG_SOCK_VALIDATE_XMIT
#define rsk_sk_validator(sk) READ_ONCE((sk)->sk_validate_xmit_skb)
#else
#define rsk_sk_validator(sk) NULL
#endif

#if !defined(CONFIG_NETFILTER) || !defined(CONFIG_TRACEPOINTS)
#error "rdmasock needs a kernel with CONFIG_NETFILTER and CONFIG_TRACEPOINTS"
#endif

#ifdef HAVE_TRACE_MISC
#define RSK_RDMA_TRACE_HEADER <trace/misc/rdma.h>
#else
#define RSK_RDMA_TRACE_HEADER <trace/events/rdma.h>
#endif

/*
 * A protocol's tables, with the members that differ in a form of our own. The functions below
 * put those into the kernel's table, before it is registered.
 */
struct rsk_proto {
	struct proto proto;
	/* The ipv6_pinfo must also be the last thing in the socket. */
	unsigned int ipv6_pinfo_offset;
	int (*ioctl)(struct sock *sk, int command, int *result);
};

struct rsk_proto_ops {
	struct proto_ops ops;
	int (*accept)(struct socket *sock, struct socket *new, int flags, bool kern);
	void (*splice_eof)(struct socket *sock);
};

void rsk_complete_proto(struct rsk_proto *proto);
void rsk_complete_proto_ops(struct rsk_proto_ops *ops);

/* The longest reply, or page of a dump, for a reader with the 8 KiB that netlink asks for. */
#define RSK_GENL_REPLY_LEN 7680

/* One command of a generic netlink family. Its dump takes no attribute. */
struct rsk_genl_command {
	u8 cmd;
	u8 flags;
	unsigned int maxattr;
	const struct nla_policy *policy;
	int (*doit)(struct sk_buff *skb, struct genl_info *info);
	int (*dumpit)(struct sk_buff *skb, struct netlink_callback *cb);
};

/* The commands are in the order of their numbers. Their policies must outlive the family. */
int rsk_genl_register_family(struct genl_family *family, const struct rsk_genl_command *commands,
			     unsigned int count);
void rsk_genl_unregister_family(struct genl_family *family);

/* Names the attribute that a request lacks, if this kernel can. */
void rsk_set_missing_attribute(struct netlink_ext_ack *ack, u16 type);

#endif /* RDMASOCK_COMPAT_H */
