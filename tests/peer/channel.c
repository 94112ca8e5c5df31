// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <string.h>
#include <sys/param.h>

#include "channel.h"

void channel_start(struct channel *channel, struct link *link, uint32_t buffers,
		   uint32_t buffer_size)
{
	*channel = (struct channel){
		.link = link,
		.buffers = buffers,
		.buffer_size = buffer_size,
		.may_send = buffers - 1,
		.until_control = buffers - 1,
	};
}

/* A disconnect can overtake the acknowledgement, so only the tallies tell what arrived. */
static void post(struct channel *channel, size_t length)
{
	channel->may_send--;
	channel->until_control = channel->buffers - 1;
	if (link_send(channel->link, length) != IBV_WC_SUCCESS)
		link_await_end(channel->link);
}

static void consume(struct channel *channel, uint8_t *message)
{
	link_give_back(channel->link, message);
	channel->may_send = channel->buffers - 1;
	if (!--channel->until_control)
		post(channel, 1);
}

static uint8_t *next_message(struct channel *channel, size_t *length)
{
	uint8_t *message;

	while (!(message = link_receive(channel->link, length)) && !channel->link->ended)
		link_wait(channel->link);
	if (message && !*length)
		errx(1, "the other end sent an empty message");
	return message;
}

static bool take_control_if_due(struct channel *channel)
{
	uint8_t *message;
	size_t length;

	if (channel->may_send)
		return true;
	message = next_message(channel, &length);
	if (!message)
		return false;
	if (length != 1)
		errx(1, "the other end sent %zu bytes in place of a control message", length);
	consume(channel, message);
	return true;
}

bool channel_send(struct channel *channel, const uint8_t *bytes, size_t length)
{
	for (size_t part; length; bytes += part, length -= part) {
		if (!take_control_if_due(channel) || channel->link->ended)
			return false;
		part = MIN(length, channel->buffer_size);
		memcpy(channel->link->outgoing, bytes, part);
		tally_add(&channel->sent, bytes, part);
		post(channel, part);
	}
	return true;
}

static bool open_message(struct channel *channel)
{
	if (!channel->message && take_control_if_due(channel)) {
		channel->message = next_message(channel, &channel->length);
		channel->taken = 0;
	}
	return channel->message;
}

bool channel_take(struct channel *channel, uint8_t *bytes, size_t length)
{
	for (size_t part; length; length -= part) {
		if (!open_message(channel))
			return false;
		part = MIN(length, channel->length - channel->taken);
		tally_add(&channel->received, channel->message + channel->taken, part);
		if (bytes)
			bytes = mempcpy(bytes, channel->message + channel->taken, part);
		channel->taken += part;
		if (channel->taken == channel->length) {
			channel->messages++;
			consume(channel, channel->message);
			channel->message = NULL;
		}
	}
	return true;
}

bool channel_grab(struct channel *channel)
{
	size_t length;
	uint8_t *message = next_message(channel, &length);

	if (message) {
		tally_add(&channel->received, message, length);
		link_give_back(channel->link, message);
	}
	return message;
}
