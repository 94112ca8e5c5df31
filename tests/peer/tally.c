// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "tally.h"

static uint32_t remainders[256];

static void __attribute__((constructor)) divide(void)
{
	for (uint32_t byte = 0; byte < 256; byte++) {
		uint32_t crc = byte;

		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (0xedb88320 & -(crc & 1));
		remainders[byte] = crc;
	}
}

void tally_add(struct tally *tally, const uint8_t *bytes, size_t length)
{
	uint32_t crc = ~tally->crc;

	for (size_t i = 0; i < length; i++)
		crc = crc >> 8 ^ remainders[(crc ^ bytes[i]) & 0xff];
	tally->crc = ~crc;
	tally->bytes += length;
}

void tally_report(const struct tally *sent, const struct tally *received)
{
	printf("\"sent\": [%zu, %u], \"received\": [%zu, %u]}\n", sent->bytes, sent->crc,
	       received->bytes, received->crc);
}
