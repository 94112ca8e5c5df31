/* SPDX-License-Identifier: GPL-2.0 */
/* What has passed in one direction, for comparison with the other end's account. */
#ifndef TALLY_H
#define TALLY_H

#include <stddef.h>
#include <stdint.h>

struct tally {
	size_t bytes;
	/* As zlib's. */
	uint32_t crc;
};

void tally_add(struct tally *tally, const uint8_t *bytes, size_t length);
/* Prints the last members of a report, and ends it. */
void tally_report(const struct tally *sent, const struct tally *received);

#endif
