// SPDX-License-Identifier: GPL-2.0
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "wire.h"

#define MAGIC "fhgfs0 "
#define TAG { 'r', 's' }

static const char tag[2] = TAG;

/* From the boot's id, so that all copies of this program on a machine are one server. */
static uint64_t node(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "r");
	uint64_t high, low;

	if (!file || fscanf(file, "%" SCNx64 "-%*x-%*x-%*x-%" SCNx64, &high, &low) != 2)
		errx(1, "cannot read the boot's id");
	fclose(file);
	return high << 32 ^ low;
}

bool base_parse(struct base *base, const void *bytes, size_t length)
{
	if (length < sizeof(*base))
		return false;
	memcpy(base, bytes, sizeof(*base));
	return !memcmp(base->magic, MAGIC, sizeof(MAGIC)) && le64toh(base->protocol) == 1;
}

struct hello hello_new(void)
{
	return (struct hello){
		.base = { .magic = MAGIC, .protocol = htole64(1),
			  .buffers = htole32(70), .buffer_size = htole32(8192) },
		.tag = TAG,
		.version = VERSION,
		.order = MIN_ORDER,
		.data_credits = 8,
		.control_credits = 3,
		.link_timeout = htole16(10),
		.node = node(),
	};
}

bool hello_parse(struct hello *hello, const void *bytes, size_t length)
{
	if (length < sizeof(*hello))
		return false;
	memcpy(hello, bytes, sizeof(*hello));
	return base_parse(&hello->base, bytes, length) &&
	       !memcmp(hello->tag, tag, sizeof(tag)) && hello->version >= VERSION &&
	       hello->order >= MIN_ORDER && hello->order <= MAX_ORDER &&
	       hello->data_credits >= 1 && hello->control_credits >= 3;
}

uint64_t header_count(const uint8_t *message)
{
	uint64_t count;

	memcpy(&count, message + sizeof(struct header), sizeof(count));
	return le64toh(count);
}

void header_set_count(uint8_t *message, uint64_t count)
{
	count = htole64(count);
	memcpy(message + sizeof(struct header), &count, sizeof(count));
}

struct rejection rejection_new(uint8_t reason)
{
	return (struct rejection){ .tag = TAG, .version = VERSION, .reason = reason };
}

uint8_t rejection_reason(const void *bytes, size_t length)
{
	const struct rejection *rejection = bytes;

	if (length < sizeof(*rejection) || memcmp(rejection->tag, tag, sizeof(tag)) ||
	    rejection->version < VERSION)
		return 0;
	return rejection->reason;
}

void rejection_report(const void *bytes, size_t length)
{
	uint8_t reason = rejection_reason(bytes, length);

	if (!reason)
		errx(1, "rejected without a reason");
	printf("{\"rejected\": %d}\n", reason);
}
