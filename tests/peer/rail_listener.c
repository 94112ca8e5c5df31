// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <time.h>

#include "faults.h"
#include "rail_listener.h"

#define IS(text) (!strcmp(name, text))

enum { MIN_LINK_TIMEOUT = 10, MAX_LINK_TIMEOUT = 2400 };

/* A rail request that was found good, and waits for its reply. */
struct request {
	bool waiting;
	struct link link;
	struct rail_head head;
	struct hello hello;
};

static struct {
	struct rdma_cm_id *listener, *rail_listener;
	/* The first is the home. */
	struct address addresses[1 + SURVEY_ADDRESSES];
	size_t address_count;
	struct request resume, open;
} node;

static struct plan {
	struct rail_end *end;
	bool no_ticket, wrong_proof, opened;
	/* The resumes of this stream that were rejected, and those that got a wrong proof. */
	unsigned int refusals, wrong_proofs;
} plan;

static struct address local_address(const struct link *link)
{
	return address_of(rdma_get_local_addr(link->id));
}

static uint64_t prove(const struct request *request, enum proof_side side)
{
	return rail_proof(&plan.end->ticket, address_of(rdma_get_peer_addr(request->link.id)),
			  local_address(&request->link), request->head.number, side);
}

static bool has_address(struct address address)
{
	for (size_t i = 0; i < node.address_count; i++)
		if (address_is(node.addresses[i], address))
			return true;
	return false;
}

static void reject(struct link *link, uint8_t reason)
{
	struct survey answer = { .rejection = rejection_new(reason) };

	if (reason == REJECT_PROBE)
		answer.node = hello_new().node;
	warnx("rejected a request with reason %d", reason);
	link_reject(link, &answer, offsetof(struct survey, speed));
	link_close(link);
}

static void drop(struct request *request, uint8_t reason)
{
	if (request->waiting)
		reject(&request->link, reason);
	request->waiting = false;
}

static void answer_survey(struct request *request)
{
	struct survey answer = {
		.rejection = rejection_new(REJECT_PROBE),
		.node = hello_new().node,
		.flags = has_address(request->head.home) ? SURVEY_HAS_HOME : 0,
	};
	struct address local = local_address(&request->link);

	for (size_t i = 0; i < node.address_count && answer.count < SURVEY_ADDRESSES; i++)
		if (!address_is(node.addresses[i], request->head.home))
			answer.addresses[answer.count++] = node.addresses[i];
	link_reject(&request->link, &answer,
		    offsetof(struct survey, addresses) + answer.count * sizeof(struct address));
	link_close(&request->link);
	warnx("surveyed at %s", address_text(local));
}

static void consider_resume(struct request *request)
{
	const struct rail_head *head = &request->head;
	struct rail_end *end = plan.end;
	bool ours = end && end->stream.ledger && head->target == end->ticket.id;

	if (!ours || !address_is(head->home, end->home) || end->stream.reset_received ||
	    head->proof != prove(request, PROOF_OF_REQUEST) ||
	    le32toh(head->number) <= end->number) {
		plan.refusals += ours;
		reject(&request->link, REJECT_UNKNOWN);
		return;
	}
	drop(&node.resume, REJECT_BUSY);
	node.resume = *request;
	end->number = le32toh(head->number);
	end->link.ended = true;
}

static void consider_open(struct request *request)
{
	if (!(le16toh(request->hello.features) & FEATURE_RESUME))
		reject(&request->link, REJECT_HELLO);
	else if (!address_is(request->head.home, node.addresses[0]) ||
		 le32toh(request->head.target) != be16toh(rdma_get_src_port(node.listener)))
		reject(&request->link, REJECT_UNKNOWN);
	else if (node.open.waiting)
		reject(&request->link, REJECT_BUSY);
	else
		node.open = *request;
}

static void answer(struct link *link)
{
	struct request request = { .waiting = true, .link = *link };
	const struct rail_head *head = &request.head;

	if (!rail_parse(&request.head, &request.hello, &link->heard) ||
	    head->kind < RAIL_SURVEY || head->kind > RAIL_OPEN)
		reject(link, REJECT_HELLO);
	else if (head->zero || (head->kind == RAIL_SURVEY && head->target) ||
		 (head->kind != RAIL_RESUME && (head->number || head->proof)))
		errx(1, "the other end sent a rail request with a field that should be zero");
	else if (head->kind == RAIL_SURVEY)
		answer_survey(&request);
	else if (request.hello.node != hello_new().node)
		reject(link, REJECT_OTHER_NODE);
	else if (!has_address(head->home))
		reject(link, REJECT_MOVED);
	else if (head->kind == RAIL_RESUME)
		consider_resume(&request);
	else
		consider_open(&request);
}

static void listen_for_rails(void)
{
	bool ipv4 = rdma_get_local_addr(node.listener)->sa_family == AF_INET;

	node.rail_listener = link_listen(ipv4 ? "0.0.0.0" : "::", RAIL_PORT);
	link_serve_meanwhile(node.rail_listener, answer);
}

/* Probes and bad hellos are answered, and use up no plan. */
static struct hello await_hello_or_open(struct link *link)
{
	struct hello hello;

	while (!node.open.waiting) {
		if (!link_watch(node.listener, -1))
			continue;
		link_await_request(link, node.listener);
		if (!hello_parse(&hello, link->heard.bytes, link->heard.length))
			reject(link, REJECT_HELLO);
		else if (le16toh(hello.features) & FEATURE_PROBE)
			reject(link, REJECT_PROBE);
		else
			return hello;
	}
	node.open.waiting = false;
	plan.opened = true;
	*link = node.open.link;
	return node.open.hello;
}

static void accept_stream(void)
{
	struct rail_end *end = plan.end;
	struct private_data reply;
	struct ticket ticket;
	struct hello request;
	uint16_t timeout;

	if (!node.rail_listener)
		listen_for_rails();
	request = await_hello_or_open(&end->link);
	timeout = MIN(MAX(le16toh(request.link_timeout), MIN_LINK_TIMEOUT), MAX_LINK_TIMEOUT);
	end->hello.link_timeout = htole16(timeout);
	end->hello.features = request.features & htole16(FEATURE_RESUME);
	reply = fault_hello(end->hello, "");
	if (getrandom(&ticket, sizeof(ticket), 0) != sizeof(ticket))
		err(1, "getrandom");
	if (end->hello.features && !plan.no_ticket) {
		memcpy(reply.bytes + reply.length, &ticket, sizeof(ticket));
		reply.length += sizeof(ticket);
	}
	rail_end_equip(end, &end->link);
	rail_end_start(end, &request, end->hello.features ? &ticket : NULL);
	warnx("linked at %s", address_text(local_address(&end->link)));
	link_accept(&end->link, &reply, false);
	rail_end_await_first(end);
}

static void accept_resume(void)
{
	struct request request = node.resume;
	struct rail_end *end = plan.end;
	struct private_data reply;
	struct link old;

	node.resume.waiting = false;
	request.head.proof = prove(&request, plan.wrong_proof ? PROOF_OF_REQUEST : PROOF_OF_REPLY);
	plan.wrong_proofs += plan.wrong_proof;
	reply = rail_encode(&request.head, &end->hello);
	rail_end_equip(end, &request.link);
	old = rail_end_relink(end, &request.link, &request.hello);
	warnx("linked at %s", address_text(local_address(&end->link)));
	link_accept(&end->link, &reply, false);
	link_close(&old);
	if (rail_end_await_first(end) && !plan.wrong_proof)
		stream_send(&end->stream, 0, 0);
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

bool rail_listener_recover(void)
{
	struct rail_end *end = plan.end;
	int timeout_ms = le16toh(end->hello.link_timeout) * 1000;
	int64_t left, deadline = now_ms() + (end->deaf ? timeout_ms * 2 : timeout_ms / 4);

	if (!end->stream.ledger || end->stream.reset_received)
		return false;
	while (!node.resume.waiting && (left = deadline - now_ms()) > 0)
		link_watch(NULL, left);
	if (!node.resume.waiting)
		return false;
	accept_resume();
	return !plan.wrong_proof;
}

void rail_listener_begin(struct rdma_cm_id *listener, struct rail_end *end)
{
	node.listener = listener;
	node.addresses[0] = end->home;
	node.address_count = 1;
	plan = (struct plan){ .end = end };
}

bool rail_listener_step(const char *name, const char *value)
{
	if (IS("announce") && node.address_count < ARRAY_SIZE(node.addresses))
		node.addresses[node.address_count++] = address_parse(value);
	else if (IS("accept") && !plan.end->links)
		accept_stream();
	else if (IS("no-ticket"))
		plan.no_ticket = true;
	else if (IS("wrong-proof"))
		plan.wrong_proof = true;
	else
		return false;
	return true;
}

void rail_listener_finish(void)
{
	drop(&node.resume, REJECT_UNKNOWN);
	printf("\"opened\": %s, \"refusals\": %u, \"wrong_proofs\": %u, ",
	       plan.opened ? "true" : "false", plan.refusals, plan.wrong_proofs);
	plan.end = NULL;
}
