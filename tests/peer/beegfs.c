// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "beegfs.h"
#include "faults.h"
#include "steps.h"

struct plan {
	uint32_t buffers, buffer_size, length, receives, reads, unconfirmed, reject;
	const char *oddity;
	char *steps;
};

static struct plan parse_plan(char *text, const struct base *sizes)
{
	struct plan plan = {
		.buffers = le32toh(sizes->buffers),
		.buffer_size = le32toh(sizes->buffer_size),
		.length = sizeof(struct base),
		.reads = 1,
		.oddity = "",
		.steps = text,
	};

	while (plan.steps) {
		if (!strncmp(plan.steps, "hello=", strlen("hello=")))
			plan.oddity = plan.steps + strlen("hello=");
		else if (sscanf(plan.steps, "buffers=%u", &plan.buffers) != 1 &&
			 sscanf(plan.steps, "size=%u", &plan.buffer_size) != 1 &&
			 sscanf(plan.steps, "length=%u", &plan.length) != 1 &&
			 sscanf(plan.steps, "receives=%u", &plan.receives) != 1 &&
			 sscanf(plan.steps, "reads=%u", &plan.reads) != 1 &&
			 sscanf(plan.steps, "unconfirmed=%u", &plan.unconfirmed) != 1 &&
			 sscanf(plan.steps, "reject=%u", &plan.reject) != 1)
			break;
		strsep(&plan.steps, ",");
	}
	if (plan.length > LINK_PRIVATE_SIZE)
		errx(2, "private data cannot have %u bytes", plan.length);
	return plan;
}

static bool in_range(uint32_t buffers, uint32_t buffer_size)
{
	return buffers >= 3 && buffer_size >= 4096 && (uint64_t)buffers * buffer_size <= 128 << 20;
}

/*
 * BeeGFS posts N receives. The counters never call for the last of them, and without it the
 * first message too many fails the sender's link.
 */
static struct private_data equip(struct link *link, const struct plan *plan)
{
	struct hello hello = hello_new();
	struct private_data data;

	if (in_range(plan->buffers, plan->buffer_size))
		link_equip(link, plan->receives ?: plan->buffers - 1, plan->buffer_size,
			   !plan->unconfirmed);
	else
		link_equip(link, 1, 1, true);
	link_offer_region(link, plan->reads);
	hello.base.address = htole64((uintptr_t)link->region->addr);
	hello.base.key = htole32(link->region->rkey);
	hello.base.buffers = htole32(plan->buffers);
	hello.base.buffer_size = htole32(plan->buffer_size);
	data = fault_hello(hello, plan->oddity);
	memset(data.bytes + sizeof(hello.base), 0xff, sizeof(data.bytes) - sizeof(hello.base));
	data.length = plan->length;
	return data;
}

static struct base heard(const struct link *link)
{
	struct base base;

	if (!base_parse(&base, link->heard.bytes, link->heard.length) ||
	    !in_range(le32toh(base.buffers), le32toh(base.buffer_size)))
		errx(1, "the other end's private data is unacceptable");
	return base;
}

/* The connection manager pads with zeros. */
static bool heard_more_than_the_base(const struct link *link)
{
	for (size_t i = sizeof(struct base); i < link->heard.length; i++)
		if (link->heard.bytes[i])
			return true;
	return false;
}

static const char *truth(bool value)
{
	return value ? "true" : "false";
}

static bool converse(struct link *link, const struct plan *plan, const struct base *theirs,
		     bool extended)
{
	static struct region earlier;
	struct session session = {
		.region = { le64toh(theirs->address), le32toh(theirs->key) },
		.earlier_region = earlier,
	};
	struct channel *channel = &session.channel;
	bool established = !link->ended;
	const char *stopped;

	earlier = session.region;
	channel_start(channel, link, plan->buffers, plan->buffer_size);
	stopped = steps_run(&session, plan->steps);
	printf("{\"buffers\": %u, \"size\": %u, \"extended\": %s, \"region\": %s, ",
	       le32toh(theirs->buffers), le32toh(theirs->buffer_size), truth(extended),
	       truth(theirs->address || theirs->key));
	printf("\"established\": %s, \"stopped\": \"%s\", ", truth(established), stopped);
	printf("\"completion\": \"%s\", \"messages\": %zu, ",
	       ibv_wc_status_str(session.completion), channel->messages);
	tally_report(&channel->sent, &channel->received);
	return session.keep;
}

bool beegfs_connect(struct link *link, char *text)
{
	struct base usual = hello_new().base, reply;
	struct plan plan = parse_plan(text, &usual);
	struct private_data request = equip(link, &plan);

	link_connect(link, &request);
	if (link->ended) {
		rejection_report(link->heard.bytes, link->heard.length);
		return false;
	}
	reply = heard(link);
	return converse(link, &plan, &reply, heard_more_than_the_base(link));
}

bool beegfs_accept(struct link *link, char *text)
{
	bool extended = heard_more_than_the_base(link);
	struct base request = heard(link);
	struct plan plan = parse_plan(text, &request);
	struct private_data reply = equip(link, &plan);

	if (plan.reject) {
		link_reject(link, NULL, 0);
		return false;
	}
	link_accept(link, &reply, true);
	return converse(link, &plan, &request, extended);
}
