/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The formats of Documentation/wire.md. This program is a check on that page,
 * so it must take nothing from the module's source.
 */
#ifndef WIRE_H
#define WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

enum { VERSION = 1, MIN_ORDER = 12, MAX_ORDER = 24, MAX_CREDITS = 255 };
enum { FEATURE_PROBE = 1, FEATURE_RESUME = 4, FEATURE_PORTS = 8, FEATURE_REGIONS = 16 };
enum { FEATURE_EITHER_FIRST = 32 };
enum { FEATURES_OF_RAILS = FEATURE_RESUME | FEATURE_PORTS };
enum { REJECT_HELLO = 1, REJECT_BUSY, REJECT_PROBE, REJECT_MOVED };
enum { REJECT_OTHER_NODE = 7, REJECT_UNKNOWN };
enum { KIND_DATA = 1, KIND_CONTROL };
enum { FLAG_PING = 1, FLAG_FIN = 2, FLAG_RESET = 4 };
enum { NOTICE_DRAINED = 1, NOTICE_PLACED = 2, NOTICE_OFFER = 4 };
enum { NOTICE_RECALL = 8, NOTICE_SURRENDER = 16, MAX_REGIONS = 6 };

/* The whole of BeeGFS's private data. Wider numbers are little-endian. */
struct base {
	char magic[8];
	uint64_t protocol;
	uint64_t address;
	uint32_t key;
	uint32_t buffers;
	uint32_t buffer_size;
} __attribute__((packed));

struct hello {
	struct base base;
	char tag[2];
	uint8_t version;
	uint8_t order;
	uint16_t features;
	uint8_t data_credits;
	uint8_t control_credits;
	uint16_t sequence;
	uint16_t link_timeout;
	uint64_t node;
};

struct rejection {
	char tag[2];
	uint8_t version;
	uint8_t reason;
};

struct header {
	uint8_t kind;
	uint8_t flags;
	uint8_t data_credits;
	uint8_t control_credits;
	uint8_t order;
	uint8_t notices;
	uint16_t sequence;
};

struct offer {
	uint32_t key;
	uint32_t length;
};

_Static_assert(sizeof(struct hello) == 56, "a hello has no padding");
_Static_assert(sizeof(struct header) == 8, "a header has no padding");

bool base_parse(struct base *base, const void *bytes, size_t length);
struct hello hello_new(void);
bool hello_parse(struct hello *hello, const void *bytes, size_t length);
/* The count follows the header in a message of a resumable stream. */
uint64_t header_count(const uint8_t *message);
void header_set_count(uint8_t *message, uint64_t count);
struct rejection rejection_new(uint8_t reason);
/* The reason in a rejection's private data, or 0 if it has none. */
uint8_t rejection_reason(const void *bytes, size_t length);
/* Prints the report of a connector that was rejected with this private data. */
void rejection_report(const void *bytes, size_t length);

#endif
