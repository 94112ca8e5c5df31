/* SPDX-License-Identifier: GPL-2.0 */
/* Messages and credits. If the other end breaks a rule, the program ends and says which. */
#ifndef STREAM_H
#define STREAM_H

#include "ledger.h"
#include "link.h"
#include "tally.h"
#include "wire.h"

struct credits {
	unsigned int held;
	/* What the other end holds, counting grants and messages that are on their way. */
	unsigned int granted;
	unsigned int owed;
};

struct stream {
	struct link *link;
	struct credits data, control;
	uint8_t order, their_order, notices, their_notices;
	uint16_t sequence, their_sequence;
	bool heard, pinged, fin_sent, fin_received, reset_received;
	struct tally sent, received;
	/* The other end's regions, oldest first, if the link has that feature. */
	bool has_regions, recalled;
	struct offer offers[MAX_REGIONS];
	size_t offer_count;
	/* Only a resumable stream has one. */
	struct ledger *ledger;
};

static inline size_t stream_header_size(const struct stream *stream)
{
	return sizeof(struct header) + (stream->ledger ? sizeof(uint64_t) : 0);
}

static inline uint8_t *stream_payload(struct stream *stream)
{
	return stream->link->outgoing + stream_header_size(stream);
}

void stream_start(struct stream *stream, struct link *link, const struct hello *ours,
		  const struct hello *theirs);
/* Goes on over a new link, which has taken the old one's place, with that link's hellos. */
void stream_resume(struct stream *stream, const struct hello *ours, const struct hello *theirs);
/* The largest payload that may be sent now. */
size_t stream_room(const struct stream *stream);
/* Some size up to that. */
size_t stream_some_size(const struct stream *stream);
/* Takes in a message of the link's, and gives it back. */
void stream_take(struct stream *stream, uint8_t *message, size_t length);
/* Takes in a message, or else waits for one. False once no more can come. */
bool stream_listen(struct stream *stream);
/* The next message's header, granting nothing. */
struct header stream_header(struct stream *stream, uint8_t kind, uint8_t flags);
/* Sends whatever it is given. `length` includes the header. */
enum ibv_wc_status stream_send_raw(struct stream *stream, struct header header, size_t length);
/* Sends with all that is owed; a control message if there is no payload. False without credit. */
bool stream_send(struct stream *stream, uint8_t flags, size_t payload);
/* Sends a control message if one is due. */
void stream_answer(struct stream *stream);
/* Does that, and then listens. */
bool stream_turn(struct stream *stream);
/*
 * Sends `size` random bytes and a fin, and receives up to the other end's.
 * If `last`, the second half waits for that fin.
 */
void stream_exchange(struct stream *stream, size_t size, bool last);

#endif
