// SPDX-License-Identifier: GPL-2.0

#include "helpers.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

void rsk_trace_transition(u64 socket, u64 epoch, u32 from, u32 to)
{
	trace_rdmasock_transition(socket, epoch, from, to);
}

void rsk_trace_cm_event(u64 socket, u64 epoch, u32 event, int status)
{
	trace_rdmasock_cm_event(socket, epoch, event, status);
}

void rsk_trace_completion_error(u64 socket, u64 epoch, u32 status)
{
	trace_rdmasock_completion_error(socket, epoch, status);
}
