/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Trampolines for the inline functions and macros that Rust cannot call.
 * rsk_NAME() is NAME() unless a comment says more.
 */
#ifndef RDMASOCK_HELPERS_H
#define RDMASOCK_HELPERS_H

#include <linux/cred.h>
#include <linux/inetdevice.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/netfilter.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/siphash.h>
#include <linux/tracepoint.h>
#include <linux/user_namespace.h>
#include <net/addrconf.h>
#include <net/arp.h>
#include <net/genetlink.h>
#include <net/ipv6.h>
#include <net/ndisc.h>
#include <net/netns/generic.h>
#include <net/route.h>
#include <net/sch_generic.h>
#include <net/sock.h>
#include <net/tcp.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_cm.h>
#include <rdma/rdma_cm.h>

#include "compat.h"

/*
 * Each line is a declaration here, and a definition in the one C file that
 * first defines RSK_NET() or RSK_RDMA() to give a body.
 */
#ifndef RSK_NET
#define RSK_NET(signature, ...) signature;
#endif
#ifndef RSK_RDMA
#define RSK_RDMA(signature, ...) signature;
#endif

#include "net.h"
#include "tcp.h"
#include "rdma.h"

void rsk_trace_transition(u64 socket, u64 epoch, u32 from, u32 to);
void rsk_trace_cm_event(u64 socket, u64 epoch, u32 event, int status);
void rsk_trace_completion_error(u64 socket, u64 epoch, u32 status);

#endif /* RDMASOCK_HELPERS_H */
