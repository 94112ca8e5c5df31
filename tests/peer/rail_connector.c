// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "faults.h"
#include "rail_connector.h"

#define IS(text) (!strcmp(name, text))

static uint64_t prove(const struct rail_end *end, const struct link *link, uint32_t number,
		      enum proof_side side)
{
	return rail_proof(&end->ticket, address_of(rdma_get_local_addr(link->id)),
			  address_of(rdma_get_peer_addr(link->id)), number, side);
}

/* Only the named thing is wrong: a replayed number, for one, has the right proof. */
static void spoil(const struct rail_end *end, const struct link *link, struct rail_head *head,
		  struct hello *hello, const char *name)
{
	if (IS("wrong-proof")) {
		head->proof ^= htole64(1ULL << 63);
	} else if (IS("proof-of-a-reply")) {
		head->proof = prove(end, link, head->number, PROOF_OF_REPLY);
	} else if (IS("proof-of-the-old-path")) {
		head->proof = prove(end, &end->link, head->number, PROOF_OF_REQUEST);
	} else if (IS("replayed-number") || IS("earlier-number")) {
		head->number = htole32(end->number - IS("earlier-number"));
		head->proof = prove(end, link, head->number, PROOF_OF_REQUEST);
	} else if (IS("other-node")) {
		hello->node ^= htole64(1);
	} else if (IS("no-feature")) {
		hello->features = 0;
	} else if (IS("order-11")) {
		hello->order = MIN_ORDER - 1;
	} else {
		errx(2, "no rail request is called %s", name);
	}
}

/* Returns what it sent. The answer is in the link. */
static struct rail_head ask(struct rail_connector *connector, struct link *link, uint8_t kind)
{
	struct rail_faults faults = connector->faults;
	struct rail_end *end = connector->end;
	struct rail_head head = rail_head_new(kind, end->home);
	struct hello hello = end->hello;
	struct private_data request;

	connector->faults = (struct rail_faults){};
	link_resolve(link, connector->via, faults.port ?: RAIL_PORT);
	rail_end_equip(end, link);
	hello.node = connector->node;
	if (kind == RAIL_OPEN)
		head.target = htole32(end->port);
	if (kind == RAIL_RESUME) {
		head.target = end->ticket.id;
		head.number = htole32(++connector->number);
		head.proof = prove(end, link, head.number, PROOF_OF_REQUEST);
	}

	if (faults.home)
		head.home = address_parse(faults.home);
	if (faults.target)
		head.target = htole32(strtoul(faults.target, NULL, 0));
	if (faults.kind)
		head.kind = strtoul(faults.kind, NULL, 0);
	if (faults.spoil)
		spoil(end, link, &head, &hello, faults.spoil);
	request = rail_encode(&head, &hello);
	link_connect(link, &request);
	return head;
}

/* If so, it reports that and closes the link. */
static bool rejected(struct link *link)
{
	if (!link->ended)
		return false;
	printf("{\"rejected\": %d}\n", rejection_reason(link->heard.bytes, link->heard.length));
	link_close(link);
	return true;
}

static void survey(struct rail_connector *connector)
{
	struct survey answer = {};
	struct link link;
	size_t count;

	ask(connector, &link, RAIL_SURVEY);
	if (!link.ended)
		errx(1, "the other end accepted a survey");
	if (rejection_reason(link.heard.bytes, link.heard.length) != REJECT_PROBE) {
		rejected(&link);
		return;
	}
	memcpy(&answer, link.heard.bytes, MIN(sizeof(answer), link.heard.length));
	count = MIN(answer.count, SURVEY_ADDRESSES);
	if (link.heard.length < offsetof(struct survey, addresses) + count * sizeof(struct address))
		errx(1, "the answer to a survey is cut short");
	link_close(&link);

	connector->node = connector->node ?: answer.node;
	printf("{\"same_node\": %s, \"has_home\": %s, \"speed\": %u, \"addresses\": [",
	       answer.node && answer.node == connector->node ? "true" : "false",
	       answer.flags & SURVEY_HAS_HOME ? "true" : "false", le32toh(answer.speed));
	for (size_t i = 0; i < count; i++)
		printf("%s\"%s\"", i ? ", " : "", address_text(answer.addresses[i]));
	puts("]}");
}

/* Takes the answer to a hello or an open. */
static void start(struct rail_connector *connector)
{
	struct rail_end *end = connector->end;
	const struct private_data *heard = &end->link.heard;
	static const struct ticket padding;
	struct ticket ticket;
	struct hello reply;
	bool resumable;

	if (rejected(&end->link))
		return;
	if (!hello_parse(&reply, heard->bytes, heard->length) || reply.version != VERSION ||
	    reply.features & ~end->hello.features)
		errx(1, "the reply is unacceptable");
	resumable = le16toh(reply.features) & FEATURE_RESUME;
	memcpy(&ticket, heard->bytes + sizeof(reply), sizeof(ticket));
	/* The connection manager pads with zeros, which a random secret never is. */
	if (resumable && (heard->length < sizeof(reply) + sizeof(ticket) ||
			  !memcmp(ticket.secret, padding.secret, sizeof(ticket.secret))))
		errx(1, "the reply has no id and secret");
	if (connector->node && connector->node != reply.node)
		errx(1, "the reply is from another node than the survey found");
	connector->node = reply.node;
	rail_end_start(end, &reply, resumable ? &ticket : NULL);
	if (resumable)
		warnx("the id is %" PRIu32, le32toh(ticket.id));
	stream_send(&end->stream, 0, 0);
}

static void connect_home(struct rail_connector *connector)
{
	struct rail_end *end = connector->end;
	struct private_data request = fault_hello(end->hello, "");

	link_resolve(&end->link, connector->address, connector->port);
	rail_end_equip(end, &end->link);
	link_connect(&end->link, &request);
	start(connector);
}

static void open_elsewhere(struct rail_connector *connector)
{
	ask(connector, &connector->end->link, RAIL_OPEN);
	start(connector);
}

static void resume(struct rail_connector *connector)
{
	struct rail_end *end = connector->end;
	struct rail_head wanted, head;
	struct link link, old;
	struct hello reply;

	if (!end->stream.ledger)
		errx(1, "there is no resumable stream");
	wanted = ask(connector, &link, RAIL_RESUME);
	if (rejected(&link))
		return;
	if (!rail_parse(&head, &reply, &link.heard) || reply.node != connector->node ||
	    memcmp(&head, &wanted, offsetof(struct rail_head, proof)))
		errx(1, "the reply to a resume is unacceptable");
	if (head.proof != prove(end, &link, head.number, PROOF_OF_REPLY))
		errx(1, "the reply to a resume has a wrong proof");
	end->number = le32toh(head.number);
	old = rail_end_relink(end, &link, &reply);
	link_close(&old);
	stream_send(&end->stream, 0, 0);
	if (rail_end_await_first(end))
		printf("{\"resumed\": true, \"credits\": %u}\n", end->stream.data.held);
	else
		puts("{\"resumed\": false}");
}

bool rail_connector_step(struct rail_connector *connector, const char *name, const char *value)
{
	if ((IS("connect") || IS("open")) && connector->end->links)
		errx(1, "the plan has a stream already");

	if (IS("connect"))
		connect_home(connector);
	else if (IS("survey"))
		survey(connector);
	else if (IS("resume"))
		resume(connector);
	else if (IS("open"))
		open_elsewhere(connector);
	else if (IS("via"))
		connector->via = value;
	else if (IS("home"))
		connector->faults.home = value;
	else if (IS("target"))
		connector->faults.target = value;
	else if (IS("port"))
		connector->faults.port = value;
	else if (IS("kind"))
		connector->faults.kind = value;
	else if (IS("spoil"))
		connector->faults.spoil = value;
	else
		return false;
	return true;
}
