// SPDX-License-Identifier: GPL-2.0
#include "rail_end.h"

void rail_end_equip(const struct rail_end *end, struct link *link)
{
	link_equip(link, end->hello.data_credits + end->hello.control_credits,
		   1UL << end->hello.order, true);
}

void rail_end_start(struct rail_end *end, const struct hello *theirs, const struct ticket *ticket)
{
	end->links = 1;
	end->theirs = *theirs;
	stream_start(&end->stream, &end->link, &end->hello, theirs);
	if (ticket) {
		end->ticket = *ticket;
		end->stream.ledger = &end->ledger;
	}
}

struct link rail_end_relink(struct rail_end *end, const struct link *link,
			    const struct hello *theirs)
{
	struct link old = end->link;

	end->link = *link;
	end->links++;
	end->deaf = false;
	stream_resume(&end->stream, &end->hello, theirs);
	return old;
}

bool rail_end_await_first(struct rail_end *end)
{
	while (!end->stream.heard && stream_listen(&end->stream))
		;
	return end->stream.heard;
}
