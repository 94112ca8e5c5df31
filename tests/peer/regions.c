// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "regions.h"

#define IS(text) (!strcmp(name, text))
#define ADDRESS (1ULL << 32)
#define GOOD_REGIONS 3

size_t regions_hear(struct stream *stream, struct header header, const uint8_t *body, size_t length)
{
	if (header.notices & (NOTICE_PLACED | NOTICE_SURRENDER))
		errx(1, "the other end has used a region that was not offered");
	if (header.notices & NOTICE_OFFER) {
		if (header.kind != KIND_CONTROL || !length || length % sizeof(struct offer) ||
		    stream->offer_count + length / sizeof(struct offer) > MAX_REGIONS)
			errx(1, "the other end has made a bad offer");
		memcpy(stream->offers + stream->offer_count, body, length);
		stream->offer_count += length / sizeof(struct offer);
		length = 0;
	}
	if (header.notices & NOTICE_RECALL) {
		stream->offer_count = 0;
		stream->recalled = true;
	}
	return length;
}

static void turn(struct stream *stream)
{
	if (!stream_turn(stream))
		errx(1, "the link ended too soon");
}

static void send_with(struct stream *stream, uint8_t flags, uint8_t notices, size_t payload)
{
	for (bool sent = false; !sent;) {
		stream->notices = notices;
		sent = stream_send(stream, flags, payload);
		stream->notices = 0;
		if (!sent)
			turn(stream);
	}
}

/* Returns with a data credit. Only a fast sender is offered any. */
static struct offer next_offer(struct stream *stream, size_t *good)
{
	struct offer oldest;

	while (!stream->offer_count || !stream->data.held) {
		size_t room = stream_room(stream);

		memset(stream_payload(stream), 'g', room);
		if (!stream->offer_count && stream_send(stream, 0, room))
			*good += room;
		else
			turn(stream);
	}
	oldest = stream->offers[0];
	memmove(stream->offers, stream->offers + 1, --stream->offer_count * sizeof(oldest));
	return (struct offer){ le32toh(oldest.key), le32toh(oldest.length) };
}

static enum ibv_wc_status fill(struct link *link, uint32_t key, char letter, size_t from, size_t to)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	memset(link->outgoing, letter, LINK_SEND_SIZE);
	for (; from < to && !status; from += LINK_SEND_SIZE)
		status = link_access(link, IBV_WR_RDMA_WRITE, ADDRESS + from, key,
				     MIN(LINK_SEND_SIZE, to - from));
	return status;
}

/* A key of zero is not invalidated. */
static void announce(struct stream *stream, uint32_t key, uint8_t notices, uint32_t length)
{
	length = htole32(length);
	memcpy(stream_payload(stream), &length, sizeof(length));
	stream->link->invalidate = key;
	send_with(stream, 0, notices, sizeof(length));
}

static void send_offers(struct stream *stream, int count)
{
	struct header header;

	while (stream->control.held < 2) {
		stream_send(stream, FLAG_PING, 0);
		turn(stream);
	}
	header = stream_header(stream, KIND_CONTROL, 0);
	header.notices = NOTICE_OFFER;
	for (int i = 0; i < count; i++)
		((struct offer *)stream_payload(stream))[i] = (struct offer){ 1, htole32(1 << 20) };
	stream_send_raw(stream, header, sizeof(header) + count * sizeof(struct offer));
}

static enum ibv_wc_status commit(struct stream *stream, const char *name, struct offer used,
				 struct offer next)
{
	struct link *link = stream->link;

	if (IS("write-after-use"))
		return fill(link, used.key, 'X', 0, 100);
	if (IS("write-past-the-end"))
		return fill(link, next.key, 'X', next.length - 99, next.length + 1);
	if (IS("read"))
		return link_access(link, IBV_WR_RDMA_READ, ADDRESS, next.key, 100);

	fill(link, next.key, 'X', 0, 100);
	if (IS("key-left-valid"))
		announce(stream, 0, NOTICE_PLACED, 100);
	else if (IS("not-said-to-be-placed"))
		announce(stream, next.key, 0, 0x58585858);
	else if (IS("too-long"))
		announce(stream, next.key, NOTICE_PLACED, next.length + 1);
	else if (IS("unasked-surrender"))
		send_with(stream, 0, NOTICE_SURRENDER, 0);
	else if (IS("too-many-offers"))
		send_offers(stream, MAX_REGIONS + 1);
	else
		errx(2, "nothing is called %s", name);
	return IBV_WC_SUCCESS;
}

void regions_play(struct stream *stream, const char *name)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;
	struct offer used;
	size_t good = 0;

	for (int i = 0; i < GOOD_REGIONS; i++) {
		used = next_offer(stream, &good);
		/* The last is not full. */
		used.length -= i * 1001;
		if (fill(stream->link, used.key, 'g', 0, used.length))
			errx(1, "a region that was offered cannot be written");
		announce(stream, used.key, NOTICE_PLACED, used.length);
		good += used.length;
	}
	if (IS("rest")) {
		while (!stream->recalled)
			turn(stream);
		send_with(stream, FLAG_FIN, NOTICE_SURRENDER, 0);
		while (!stream->fin_received)
			turn(stream);
	} else {
		struct offer next = next_offer(stream, &good);

		status = commit(stream, name, used, next);
		link_await_end(stream->link);
	}
	printf("{\"completion\": \"%s\", \"good\": %zu}\n", ibv_wc_status_str(status), good);
}
