// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "regions.h"

void stream_start(struct stream *stream, struct link *link, const struct hello *ours,
		  const struct hello *theirs)
{
	*stream = (struct stream){
		.link = link,
		.data = { .held = theirs->data_credits, .granted = ours->data_credits },
		.control = { .held = theirs->control_credits, .granted = ours->control_credits },
		.order = ours->order,
		.their_order = theirs->order,
		.has_regions = le16toh(ours->features & theirs->features) & FEATURE_REGIONS,
		.sequence = le16toh(ours->sequence),
		.their_sequence = le16toh(theirs->sequence),
	};
}

void stream_resume(struct stream *stream, const struct hello *ours, const struct hello *theirs)
{
	struct stream old = *stream;

	stream_start(stream, old.link, ours, theirs);
	/* Every message is read as it is taken, so none of an earlier link is held. */
	stream->data = (struct credits){ .owed = ours->data_credits };
	stream->fin_sent = old.fin_sent;
	stream->fin_received = old.fin_received;
	stream->sent = old.sent;
	stream->received = old.received;
	stream->ledger = old.ledger;
	stream->ledger->relinked = true;
}

size_t stream_room(const struct stream *stream)
{
	return MIN(1 << stream->their_order, LINK_SEND_SIZE) - stream_header_size(stream);
}

static void forbid(bool broken, const char *what)
{
	if (broken)
		errx(1, "the other end sent %s", what);
}

static void take_count(struct stream *stream, const uint8_t *message)
{
	const char *wrong = ledger_hear(stream->ledger, header_count(message));

	forbid(wrong, wrong);
}

void stream_take(struct stream *stream, uint8_t *message, size_t length)
{
	struct credits *spent;
	struct header header;
	bool data;

	forbid(length < stream_header_size(stream), "less than a header");
	memcpy(&header, message, sizeof(header));
	length -= stream_header_size(stream);
	if (stream->has_regions) {
		length = regions_hear(stream, header, message + stream_header_size(stream), length);
		header.notices &= ~(NOTICE_OFFER | NOTICE_RECALL);
	}
	data = header.kind == KIND_DATA;
	spent = data ? &stream->data : &stream->control;

	forbid(!data && header.kind != KIND_CONTROL, "an unknown kind");
	forbid(header.flags & ~(FLAG_PING | FLAG_FIN | FLAG_RESET), "an unknown flag");
	forbid(data != (length > 0), "the wrong length for its kind");
	forbid(header.notices & ~NOTICE_DRAINED, "a notice that should be zero");
	forbid(header.order < MIN_ORDER || header.order > MAX_ORDER, "an order out of range");
	forbid(le16toh(header.sequence) != stream->their_sequence++, "a message out of sequence");
	forbid(!spent->granted, "a message beyond its credits");
	forbid(!data && spent->granted == 1 && !header.control_credits,
	       "its last control credit without granting one");
	forbid(data && stream->fin_received, "data after a fin");
	forbid(stream->reset_received, "a message after a reset");
	if (stream->ledger)
		take_count(stream, message);

	spent->granted--;
	spent->owed++;
	stream->data.held += header.data_credits;
	stream->control.held += header.control_credits;
	forbid(MAX(stream->data.held, stream->control.held) > MAX_CREDITS, "too many credits");
	stream->their_order = header.order;
	stream->their_notices = header.notices;
	stream->heard = true;
	stream->fin_received |= !!(header.flags & FLAG_FIN);
	stream->reset_received |= !!(header.flags & FLAG_RESET);
	if (header.flags & FLAG_PING) {
		stream->pinged = true;
		warnx("pinged");
	}
	tally_add(&stream->received, message + stream_header_size(stream), length);
	if (stream->ledger)
		ledger_receive(stream->ledger, length, header.flags & FLAG_FIN);
	link_give_back(stream->link, message);
}

bool stream_listen(struct stream *stream)
{
	size_t length;
	uint8_t *message = link_receive(stream->link, &length);

	if (message)
		stream_take(stream, message, length);
	else if (stream->link->ended)
		return false;
	else
		link_wait(stream->link);
	return true;
}

struct header stream_header(struct stream *stream, uint8_t kind, uint8_t flags)
{
	return (struct header){
		.kind = kind,
		.flags = flags,
		.order = stream->order,
		.notices = stream->notices,
		.sequence = htole16(stream->sequence++),
	};
}

enum ibv_wc_status stream_send_raw(struct stream *stream, struct header header, size_t length)
{
	memcpy(stream->link->outgoing, &header, sizeof(header));
	if (stream->ledger)
		header_set_count(stream->link->outgoing, ledger_tell(stream->ledger));
	return link_send(stream->link, length);
}

static uint8_t grant(struct credits *credits)
{
	uint8_t owed = credits->owed;

	credits->granted += owed;
	credits->owed = 0;
	return owed;
}

bool stream_send(struct stream *stream, uint8_t flags, size_t payload)
{
	struct credits *spent = payload ? &stream->data : &stream->control;
	unsigned int reserved = !payload && !stream->control.owed;
	struct header header;
	size_t resent = 0;

	if (spent->held <= reserved || stream->link->ended)
		return false;
	spent->held--;
	header = stream_header(stream, payload ? KIND_DATA : KIND_CONTROL, flags);
	header.data_credits = grant(&stream->data);
	header.control_credits = grant(&stream->control);
	stream->fin_sent |= !!(flags & FLAG_FIN);
	if (stream->ledger)
		resent = ledger_send(stream->ledger, stream_payload(stream), payload,
				     flags & FLAG_FIN);
	tally_add(&stream->sent, stream_payload(stream) + resent, payload - resent);
	if (stream_send_raw(stream, header, stream_header_size(stream) + payload) != IBV_WC_SUCCESS)
		link_await_end(stream->link);
	else if (stream->pinged)
		warnx("answered");
	stream->pinged = false;
	return true;
}

void stream_answer(struct stream *stream)
{
	bool starved = stream->data.owed && stream->data.owed >= stream->data.granted;
	bool news = stream->ledger && ledger_has_news(stream->ledger);

	if (stream->pinged || starved || news || stream->control.owed >= 2)
		stream_send(stream, 0, 0);
}

bool stream_turn(struct stream *stream)
{
	stream_answer(stream);
	return stream_listen(stream);
}

/* Tiny messages, which the other end may merge, full ones, and those between. */
size_t stream_some_size(const struct stream *stream)
{
	size_t room = stream_room(stream);

	switch (random() % 4) {
	case 0:
		return 1 + random() % 16;
	case 1:
		return 1 + random() % room;
	default:
		return room;
	}
}

/* The end that finishes first puts its fin on its data, so that both forms are used. */
static bool send_some(struct stream *stream, size_t size, bool last)
{
	bool early = last && !stream->fin_received;
	size_t left = (early ? size / 2 : size) - stream->sent.bytes;
	size_t length = stream_some_size(stream);

	if (stream->fin_sent)
		return false;
	if (!left)
		return !early && stream_send(stream, FLAG_FIN, 0);
	if (!stream->data.held)
		return false;
	length = MIN(length, left);
	if (getrandom(stream_payload(stream), length, 0) < 0)
		err(1, "getrandom");
	return stream_send(stream, !last && length == left ? FLAG_FIN : 0, length);
}

void stream_exchange(struct stream *stream, size_t size, bool last)
{
	while (!stream->fin_sent || !stream->fin_received)
		if (!send_some(stream, size, last) && !stream_turn(stream))
			return;
}
