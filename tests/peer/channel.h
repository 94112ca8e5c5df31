/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stream in the BeeGFS dialect. A message is counted when it is taken, and nothing is looked
 * at sooner. If the other end breaks a rule, the program ends and says which.
 */
#ifndef CHANNEL_H
#define CHANNEL_H

#include "link.h"
#include "tally.h"

struct channel {
	struct link *link;
	uint32_t buffers, buffer_size;
	uint32_t may_send, until_control;
	/* The message that is partly taken, if any. */
	uint8_t *message;
	size_t length, taken;
	struct tally sent, received;
	/* Data messages taken. */
	size_t messages;
};

void channel_start(struct channel *channel, struct link *link, uint32_t buffers,
		   uint32_t buffer_size);

/* These return false if the link ends first. */

/* Sends as few messages as will hold the bytes. */
bool channel_send(struct channel *channel, const uint8_t *bytes, size_t length);
/* `bytes` may be NULL. */
bool channel_take(struct channel *channel, uint8_t *bytes, size_t length);
/* Takes a whole message, and leaves the counters as they are. */
bool channel_grab(struct channel *channel);

#endif
