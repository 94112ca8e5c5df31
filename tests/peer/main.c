// SPDX-License-Identifier: GPL-2.0
/*
 * wire-peer connect|listen ADDRESS PORT PLAN...
 *
 * Makes or takes one connection for each plan, and prints a line of JSON on how
 * it went. A plan is a list with commas, such as order=13,data=1,send=1000,last.
 *
 *   order, data, control, sequence   What the hello offers
 *   hello=NAME    Spoils the hello; see faults.c
 *   send=N, last  Exchanges data; see stream_exchange()
 *   fault=NAME    Commits a fault instead, and waits for the link to end
 *   regions=NAME  A connector writes to the other end's regions; see regions.h
 *   listener-first   Agrees that either end may send first, and leaves that to the listener
 *   reject=N      A listener rejects with this reason
 *   notices=N     What its headers have there. It reports those that it last got
 *   stall=WHERE   A connector stops at "reply", "established" or "spoken". After
 *                 the last plan, it waits for the other end to drop those links
 *
 * A plan that starts with "beegfs," is in that dialect; see beegfs.h.
 * One that starts with "rails," knows of rails, as no other does; see rails.h.
 */
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "beegfs.h"
#include "faults.h"
#include "rails.h"
#include "regions.h"
#include "steps.h"

#define BEEGFS "beegfs,"
#define RAILS "rails,"

struct plan {
	struct hello hello;
	const char *oddity, *fault, *stall, *regions;
	size_t size;
	bool last;
	uint8_t reject, notices;
};

static bool is(const char *text, const char *other)
{
	return text && !strcmp(text, other);
}

static struct plan parse_plan(char *text)
{
	struct plan plan = { .hello = hello_new(), .oddity = "" };

	for (char *item; (item = strsep(&text, ","));) {
		const char *key = strsep(&item, "="), *value = item ?: "";
		unsigned long number = strtoul(value, NULL, 0);

		if (is(key, "order"))
			plan.hello.order = number;
		else if (is(key, "data"))
			plan.hello.data_credits = number;
		else if (is(key, "control"))
			plan.hello.control_credits = number;
		else if (is(key, "sequence"))
			plan.hello.sequence = htole16(number);
		else if (is(key, "hello"))
			plan.oddity = value;
		else if (is(key, "send"))
			plan.size = number;
		else if (is(key, "last"))
			plan.last = true;
		else if (is(key, "fault"))
			plan.fault = value;
		else if (is(key, "regions"))
			plan.regions = value, plan.hello.features = htole16(FEATURE_REGIONS);
		else if (is(key, "listener-first"))
			plan.hello.features = htole16(FEATURE_EITHER_FIRST);
		else if (is(key, "reject"))
			plan.reject = number;
		else if (is(key, "notices"))
			plan.notices = number;
		else if (is(key, "stall") &&
			 (is(value, "reply") || is(value, "established") || is(value, "spoken")))
			plan.stall = value;
		else
			errx(2, "a plan cannot have %s=%s", key, value);
	}
	return plan;
}

static void equip(struct link *link, const struct plan *plan)
{
	link_equip(link, plan->hello.data_credits + plan->hello.control_credits,
		   1UL << plan->hello.order, !is(plan->stall, "reply"));
}

static bool either_first(const struct hello *hello)
{
	return le16toh(hello->features) & FEATURE_EITHER_FIRST;
}

static void converse(struct stream *stream, const struct plan *plan)
{
	if (plan->regions)
		return regions_play(stream, plan->regions);
	if (plan->fault) {
		enum ibv_wc_status status = fault_commit(stream, plan->fault);

		link_await_end(stream->link);
		printf("{\"completion\": \"%s\"}\n", ibv_wc_status_str(status));
		return;
	}
	stream->notices = plan->notices;
	stream_exchange(stream, plan->size, plan->last);
	printf("{\"notices\": %d, \"end\": \"%s\", ", stream->their_notices,
	       stream->fin_sent && stream->fin_received && !stream->reset_received ? "fin" : "error");
	tally_report(&stream->sent, &stream->received);
}

static void connect_once(struct link *link, const struct plan *plan)
{
	struct private_data request = fault_hello(plan->hello, plan->oddity);
	struct stream stream;
	struct hello reply;

	equip(link, plan);
	link_connect(link, &request);
	if (link->ended) {
		rejection_report(link->heard.bytes, link->heard.length);
		return;
	}
	if (!hello_parse(&reply, link->heard.bytes, link->heard.length) ||
	    reply.version != VERSION || reply.features != plan->hello.features)
		errx(1, "the reply is unacceptable");
	if (is(plan->fault, "read") || is(plan->regions, "read"))
		link_insist_on_reads(link);
	stream_start(&stream, link, &plan->hello, &reply);
	if (either_first(&reply))
		while (!stream.heard && stream_listen(&stream))
			;
	else if (!plan->stall || is(plan->stall, "spoken"))
		stream_send(&stream, 0, 0);
	if (plan->stall)
		puts("{\"stalled\": true}");
	else
		converse(&stream, plan);
}

static void reject(struct link *link, uint8_t reason)
{
	struct rejection rejection = rejection_new(reason);

	link_reject(link, &rejection, sizeof(rejection));
}

/* Probes and bad hellos are answered, and use up no plan. */
static struct hello await_hello(struct link *link, struct rdma_cm_id *listener)
{
	for (;;) {
		struct hello request;

		link_await_request(link, listener);
		if (!hello_parse(&request, link->heard.bytes, link->heard.length))
			reject(link, REJECT_HELLO);
		else if (le16toh(request.features) & FEATURE_PROBE)
			reject(link, REJECT_PROBE);
		else
			return request;
		link_close(link);
	}
}

static void accept_once(struct link *link, struct rdma_cm_id *listener, const struct plan *plan)
{
	struct private_data reply = fault_hello(plan->hello, plan->oddity);
	struct hello request = await_hello(link, listener);
	struct stream stream;

	if (plan->reject) {
		reject(link, plan->reject);
		printf("{\"rejected\": %d}\n", plan->reject);
		return;
	}
	if (either_first(&plan->hello) && !either_first(&request))
		errx(1, "the request does not let the listener send first");
	equip(link, plan);
	link_accept(link, &reply, is(plan->fault, "read"));
	stream_start(&stream, link, &plan->hello, &request);
	while (!either_first(&plan->hello) && !stream.heard && stream_listen(&stream))
		;
	if (stream.heard || either_first(&plan->hello))
		converse(&stream, plan);
	else
		puts("{\"end\": \"unheard\"}");
}

/* Both return whether the link is to be kept. */
static bool run_connector(struct link *link, char *text)
{
	struct plan plan;

	if (!strncmp(text, BEEGFS, strlen(BEEGFS)))
		return beegfs_connect(link, text + strlen(BEEGFS));
	plan = parse_plan(text);
	connect_once(link, &plan);
	return plan.stall;
}

static bool run_listener(struct link *link, struct rdma_cm_id *listener, char *text)
{
	struct plan plan;

	if (!strncmp(text, BEEGFS, strlen(BEEGFS))) {
		link_await_request(link, listener);
		return beegfs_accept(link, text + strlen(BEEGFS));
	}
	plan = parse_plan(text);
	accept_once(link, listener, &plan);
	return plan.stall;
}

int main(int argc, char **argv)
{
	struct rdma_cm_id *listener = NULL;
	struct link *stalled, *link;

	if (argc < 5 || !(is(argv[1], "connect") || is(argv[1], "listen")))
		errx(2, "usage: wire-peer connect|listen ADDRESS PORT PLAN...");
	setlinebuf(stdout);
	steps_expect_cues();
	link = stalled = calloc(argc, sizeof(*link));
	if (!link)
		err(1, "calloc");
	if (is(argv[1], "listen")) {
		listener = link_listen(argv[2], argv[3]);
		warnx("listening");
	}
	for (int i = 4; i < argc; i++) {
		bool keep;

		if (!strncmp(argv[i], RAILS, strlen(RAILS))) {
			rails_run(listener, argv[2], argv[3], argv[i] + strlen(RAILS));
			continue;
		}
		if (listener) {
			keep = run_listener(link, listener, argv[i]);
		} else {
			link_resolve(link, argv[2], argv[3]);
			keep = run_connector(link, argv[i]);
		}
		if (keep && !link->ended)
			link++;
		else
			link_close(link);
	}
	warnx("every plan has run");
	while (link > stalled) {
		link_await_end(--link);
		link_close(link);
	}
	free(stalled);
	return 0;
}
