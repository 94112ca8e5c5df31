/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdmasock

#if !defined(RDMASOCK_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RDMASOCK_TRACE_H

#include <linux/rdmasock.h>
#include <linux/tracepoint.h>
#include RSK_RDMA_TRACE_HEADER

#ifndef RDMASOCK_STATES
#define RDMASOCK_STATES(X) \
	X(IDLE) X(LISTENING) X(BACKOFF) X(RESOLVING_ADDR) X(RESOLVING_ROUTE) \
	X(CONNECTING) X(ACCEPTING) X(ESTABLISHED) X(CLOSING) X(TEARING_DOWN) X(CLOSED) X(RESUMING)
#define RDMASOCK_STATE_ENUM(state) TRACE_DEFINE_ENUM(RDMASOCK_SOCKET_STATE_##state);
#define RDMASOCK_STATE_NAME(state) { RDMASOCK_SOCKET_STATE_##state, #state },
#define rdmasock_show_state(state) \
	__print_symbolic(state, RDMASOCK_STATES(RDMASOCK_STATE_NAME) { -1, NULL })
#endif

RDMASOCK_STATES(RDMASOCK_STATE_ENUM)

TRACE_EVENT(rdmasock_transition,
	TP_PROTO(u64 socket, u64 epoch, u32 from, u32 to),
	TP_ARGS(socket, epoch, from, to),
	TP_STRUCT__entry(
		__field(u64, socket)
		__field(u64, epoch)
		__field(u32, from)
		__field(u32, to)
	),
	TP_fast_assign(
		__entry->socket = socket;
		__entry->epoch = epoch;
		__entry->from = from;
		__entry->to = to;
	),
	TP_printk("socket=%llu epoch=%llu %s -> %s", __entry->socket, __entry->epoch,
		  rdmasock_show_state(__entry->from), rdmasock_show_state(__entry->to))
);

TRACE_EVENT(rdmasock_cm_event,
	TP_PROTO(u64 socket, u64 epoch, u32 event, int status),
	TP_ARGS(socket, epoch, event, status),
	TP_STRUCT__entry(
		__field(u64, socket)
		__field(u64, epoch)
		__field(u32, event)
		__field(int, status)
	),
	TP_fast_assign(
		__entry->socket = socket;
		__entry->epoch = epoch;
		__entry->event = event;
		__entry->status = status;
	),
	TP_printk("socket=%llu epoch=%llu event=%s (%u) status=%d", __entry->socket,
		  __entry->epoch, rdma_show_cm_event(__entry->event), __entry->event,
		  __entry->status)
);

TRACE_EVENT(rdmasock_completion_error,
	TP_PROTO(u64 socket, u64 epoch, u32 status),
	TP_ARGS(socket, epoch, status),
	TP_STRUCT__entry(
		__field(u64, socket)
		__field(u64, epoch)
		__field(u32, status)
	),
	TP_fast_assign(
		__entry->socket = socket;
		__entry->epoch = epoch;
		__entry->status = status;
	),
	TP_printk("socket=%llu epoch=%llu status=%s (%u)", __entry->socket, __entry->epoch,
		  rdma_show_wc_status(__entry->status), __entry->status)
);

#endif /* RDMASOCK_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
