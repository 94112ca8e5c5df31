/* SPDX-License-Identifier: GPL-2.0 */
/* Writing to the other end's regions. This end offers none that exists. */
#ifndef REGIONS_H
#define REGIONS_H

#include "stream.h"

/* Takes what a message says of regions. Returns the length of its payload. */
size_t regions_hear(struct stream *stream, struct header header, const uint8_t *body,
		    size_t length);
/*
 * Sends 'g' until it has filled a few regions, and then does what `name` says: "rest" waits for
 * a recall and ends the stream, and the others are faults, whose bytes are 'X'. Prints a report.
 */
void regions_play(struct stream *stream, const char *name);

#endif
