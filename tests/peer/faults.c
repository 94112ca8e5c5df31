// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <string.h>

#include "faults.h"

#define IS(text) (!strcmp(name, text))

struct private_data fault_hello(struct hello hello, const char *name)
{
	struct private_data data = { .length = sizeof(hello) };

	if (IS("empty"))
		data.length = 0;
	else if (IS("cut-in-magic"))
		data.length = 4;
	else if (IS("no-extension"))
		data.length = offsetof(struct hello, tag);
	else if (IS("cut-in-extension"))
		data.length = offsetof(struct hello, control_credits);
	else if (IS("wrong-magic"))
		hello.base.magic[7] = '!';
	else if (IS("wrong-protocol"))
		hello.base.protocol |= htole64(1ULL << 63);
	else if (IS("wrong-tag"))
		hello.tag[1] = 'x';
	else if (IS("version-0"))
		hello.version = 0;
	else if (IS("order-0"))
		hello.order = 0;
	else if (IS("order-11"))
		hello.order = MIN_ORDER - 1;
	else if (IS("order-25"))
		hello.order = MAX_ORDER + 1;
	else if (IS("order-255"))
		hello.order = 255;
	else if (IS("no-data-credit"))
		hello.data_credits = 0;
	else if (IS("two-control-credits"))
		hello.control_credits = 2;
	/* The rest are odd but allowed. */
	else if (IS("probe"))
		hello.features = htole16(FEATURE_PROBE);
	else if (IS("later-version"))
		hello.version = VERSION + 1;
	else if (IS("unknown-features"))
		hello.features = htole16(0xffff & ~(FEATURE_PROBE | FEATURES_OF_RAILS |
						    FEATURE_REGIONS | FEATURE_EITHER_FIRST));
	else if (IS("huge-ignored-sizes"))
		hello.base.buffers = hello.base.buffer_size = UINT32_MAX;
	else if (IS("trailing-bytes"))
		data.length = sizeof(data.bytes);
	else if (!IS(""))
		errx(2, "no hello is called %s", name);

	memset(data.bytes, 0xff, sizeof(data.bytes));
	memcpy(data.bytes, &hello, sizeof(hello));
	return data;
}

static void fill(struct stream *stream, char letter)
{
	memset(stream_payload(stream), letter, LINK_SEND_SIZE - sizeof(struct header));
}

static void still_up(bool up)
{
	if (!up)
		errx(1, "the link ended before the fault");
}

static void send_well(struct stream *stream, uint8_t flags, size_t payload)
{
	while (!stream_send(stream, flags, payload))
		still_up(stream_turn(stream));
}

/* A small window cannot merge full messages, so with no reader it frees no credit. */
static void use_up_data_credits(struct stream *stream)
{
	while (stream->data.held)
		send_well(stream, 0, stream_room(stream));
}

/* The other end returns these at once, until it has none of its own to do that with. */
static void use_up_control_credits(struct stream *stream)
{
	while (stream->control.held || stream->control.granted) {
		if (stream->control.granted && stream->control.held < 2) {
			still_up(stream_listen(stream));
			continue;
		}
		stream->control.held--;
		still_up(stream_send_raw(stream, stream_header(stream, KIND_CONTROL, 0),
					 sizeof(struct header)) == IBV_WC_SUCCESS);
	}
}

static enum ibv_wc_status send_badly(struct stream *stream, const char *name)
{
	struct header header = stream_header(stream, KIND_DATA, 0);
	size_t length = sizeof(header) + 10;

	if (IS("empty"))
		length = 0;
	else if (IS("short"))
		length = sizeof(header) - 1;
	else if (IS("a-byte-too-long"))
		length = sizeof(header) + stream_room(stream) + 1;
	else if (IS("far-too-long"))
		length = LINK_SEND_SIZE;
	else if (IS("data-without-payload"))
		length = sizeof(header);
	else if (IS("control-with-payload"))
		header.kind = KIND_CONTROL;
	else if (IS("kind-0"))
		header.kind = 0;
	else if (IS("kind-3"))
		header.kind = KIND_CONTROL + 1;
	else if (IS("unknown-flag"))
		header.flags = FLAG_RESET << 1;
	else if (IS("sequence-skipped"))
		header.sequence = htole16(stream->sequence);
	else if (IS("sequence-repeated"))
		header.sequence = htole16(stream->sequence - 2);
	else if (IS("order-11"))
		header.order = MIN_ORDER - 1;
	else if (IS("order-25"))
		header.order = MAX_ORDER + 1;
	else if (IS("data-credits-overflow"))
		header.data_credits = MAX_CREDITS + 1 - stream->data.granted;
	else if (IS("control-credits-overflow"))
		header.control_credits = MAX_CREDITS;
	else if (IS("beyond-control-credits"))
		header.kind = KIND_CONTROL, length = sizeof(header);
	else if (!IS("beyond-data-credits") && !IS("data-after-fin"))
		errx(2, "no fault is called %s", name);

	if (length > LINK_SEND_SIZE)
		errx(1, "the other end's receives are too large to overrun");
	return stream_send_raw(stream, header, length);
}

enum ibv_wc_status fault_commit(struct stream *stream, const char *name)
{
	struct link *link = stream->link;

	while (!stream->received.bytes)
		still_up(stream_turn(stream));
	fill(stream, 'g');
	send_well(stream, IS("data-after-fin") ? FLAG_FIN : 0, 10);
	if (IS("beyond-data-credits"))
		use_up_data_credits(stream);
	if (IS("beyond-control-credits"))
		use_up_control_credits(stream);
	still_up(!link->ended);
	fill(stream, 'X');

	/* Nothing is ever granted, so any key and address are outside the grant. */
	if (IS("read"))
		return link_access(link, IBV_WR_RDMA_READ, 0, 0, 64);
	if (IS("write"))
		return link_access(link, IBV_WR_RDMA_WRITE, 0, 0, 64);
	if (IS("reset"))
		send_well(stream, FLAG_RESET, 0);
	if (IS("reset") || IS("disconnect"))
		return rdma_disconnect(link->id) ? IBV_WC_GENERAL_ERR : IBV_WC_SUCCESS;
	return send_badly(stream, name);
}
