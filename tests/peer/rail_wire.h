/* SPDX-License-Identifier: GPL-2.0 */
/* The formats of the section "Rails" of Documentation/wire.md. */
#ifndef RAIL_WIRE_H
#define RAIL_WIRE_H

#include <sys/socket.h>

#include "link.h"
#include "wire.h"

#define RAIL_PORT "260"

enum { RAIL_SURVEY = 1, RAIL_RESUME, RAIL_OPEN };
enum { SURVEY_HAS_HOME = 1, SURVEY_ADDRESSES = 7 };
enum proof_side { PROOF_OF_REQUEST, PROOF_OF_REPLY };

/* IPv6, or IPv4 mapped into it. */
struct address {
	uint8_t bytes[16];
};

/* What follows the hello in a reply that makes a stream resumable. */
struct ticket {
	uint32_t id;
	uint8_t secret[16];
};

/* Takes the place of the base in a rail request, and in the reply to a resume. */
struct rail_head {
	char tag[2];
	uint8_t kind;
	uint8_t zero;
	struct address home;
	/* A stream's id, or a listener's port. */
	uint32_t target;
	uint32_t number;
	uint64_t proof;
} __attribute__((packed));

struct survey {
	struct rejection rejection;
	uint64_t node;
	uint32_t speed;
	uint8_t flags;
	uint8_t count;
	uint8_t padding[2];
	struct address addresses[SURVEY_ADDRESSES];
} __attribute__((packed));

_Static_assert(sizeof(struct ticket) == 20, "a ticket has no padding");
_Static_assert(sizeof(struct rail_head) == sizeof(struct base), "the rest is a hello's");
_Static_assert(offsetof(struct survey, addresses) == 20, "a survey has no other padding");

struct address address_parse(const char *text);
struct address address_of(const struct sockaddr *socket);
/* The text lasts until the next call. */
const char *address_text(struct address address);
bool address_is(struct address address, struct address other);

struct rail_head rail_head_new(uint8_t kind, struct address home);
struct private_data rail_encode(const struct rail_head *head, const struct hello *hello);
bool rail_parse(struct rail_head *head, struct hello *hello, const struct private_data *data);
/* `number` and the result are as on the wire. */
uint64_t rail_proof(const struct ticket *ticket, struct address connector, struct address listener,
		    uint32_t number, enum proof_side side);

#endif
