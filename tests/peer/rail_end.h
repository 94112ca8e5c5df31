/* SPDX-License-Identifier: GPL-2.0 */
/* One end of a stream that may be resumable: what both roles keep during a plan. */
#ifndef RAIL_END_H
#define RAIL_END_H

#include "rail_wire.h"
#include "stream.h"

struct rail_end {
	/* What this end offers on each link. */
	struct hello hello;
	struct address home;
	uint16_t port;

	/* The rest means something once `links` is not zero. */
	unsigned int links;
	struct link link;
	struct stream stream;
	struct ledger ledger;
	struct ticket ticket;
	/* The other end's first hello. */
	struct hello theirs;
	/* The last link number that was accepted. */
	uint32_t number;
	/* This end has stopped reading its link, as if the path had failed. */
	bool deaf;
};

void rail_end_equip(const struct rail_end *end, struct link *link);
/* Starts the stream on `end->link`. It is resumable if there is a ticket. */
void rail_end_start(struct rail_end *end, const struct hello *theirs, const struct ticket *ticket);
/* Puts a new link in the place of the old one, which it returns. */
struct link rail_end_relink(struct rail_end *end, const struct link *link,
			    const struct hello *theirs);
/* Waits for the other end's first message on this link. False if none comes. */
bool rail_end_await_first(struct rail_end *end);

#endif
