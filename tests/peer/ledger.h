/* SPDX-License-Identifier: GPL-2.0 */
/* The counts of a resumable stream, and the bytes that it may have to send again. */
#ifndef LEDGER_H
#define LEDGER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ledger {
	/* Every byte that was ever sent. */
	uint8_t *bytes;
	size_t length;
	/* Where the next message goes on, which a new link can move back. */
	size_t position;
	/* There is a new link, and its first count will say where that is. */
	bool relinked;
	/* The fin is sent, and is not known to be lost. */
	bool fin_sent;
	size_t received;
	bool fin_received;
	/* The last count in each direction. */
	uint64_t told, heard;
	/* A fault: what is added to the counts that are sent. */
	int skew;
};

/* Returns how many of the bytes had been sent before. */
size_t ledger_send(struct ledger *ledger, const uint8_t *bytes, size_t length, bool fin);
void ledger_receive(struct ledger *ledger, size_t length, bool fin);
/* The count for a message that is about to be sent. */
uint64_t ledger_tell(struct ledger *ledger);
/* Takes the other end's count, and returns what is wrong with it, or NULL. */
const char *ledger_hear(struct ledger *ledger, uint64_t count);

bool ledger_is_settled(const struct ledger *ledger);
/* This end is settled, and has yet to say so. */
bool ledger_has_news(const struct ledger *ledger);
/* Whether this count from the other end says that it is settled. */
bool ledger_means_settled(const struct ledger *ledger, uint64_t count);
/* Both ends have said that they are settled. */
bool ledger_is_closed(const struct ledger *ledger);

#endif
