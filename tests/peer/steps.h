/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a plan in the BeeGFS dialect does once it is connected, in order.
 *
 *   send=COUNTxSIZE  Sends that many random bytes, COUNT times
 *   take=BYTES       Reads
 *   echo=COUNT       Returns requests, whose first four bytes give their whole length
 *   end              Reads until the other end disconnects
 *   probe            READs the other end's 8 bytes, which must be zero
 *   tell, wait       Prints "cue"; waits for SIGRTMIN. The scenario passes cues on
 *   keep             Leaves the link open during the later plans
 *
 * The rest are faults.
 *
 *   force=SIZE       Sends one message, whatever the counters say, and leaves it out of the tally
 *   grab=COUNT       Takes messages without counting them
 *   access=NAME      Makes a READ or WRITE that was not granted
 *   halt             Falls silent, as BeeGFS does just before it disconnects
 *   withdraw         Takes back the 8 bytes that it offered
 */
#ifndef STEPS_H
#define STEPS_H

#include "channel.h"

struct region {
	uint64_t address;
	uint32_t key;
};

struct session {
	struct channel channel;
	/* What the other end offered on this connection, and on the one before. */
	struct region region, earlier_region;
	/* How the adapter judged the last probe or access. */
	enum ibv_wc_status completion;
	bool keep;
};

/* Must come before the first connection, since a cue may then arrive at any time. */
void steps_expect_cues(void);
/* Takes a cue if there is one. If `patient`, waits for it. */
bool steps_take_cue(bool patient);
/* Returns the name of the step that the link's end cut short, or "". */
const char *steps_run(struct session *session, char *steps);

#endif
