/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of rails.h that only a listener has. From its first accept it answers rail requests
 * whenever it waits, and names each on stderr. ADDRESS must be the home, not a wildcard.
 *
 *   announce=ADDRESS  Another address of this node, for surveys
 *   accept            Takes a hello or an open. The stream is resumable if the request allows it
 *
 * The rest are faults, which come before the accept.
 *
 *   no-ticket         The reply has feature bit 2, but not the id and the secret
 *   wrong-proof       The reply to a resume has one. That link is the stream's last
 */
#ifndef RAIL_LISTENER_H
#define RAIL_LISTENER_H

#include "rail_end.h"

/* The listener is one for all plans, since rail requests may come between them. */
void rail_listener_begin(struct rdma_cm_id *listener, struct rail_end *end);
/* False if there is no such step. */
bool rail_listener_step(const char *name, const char *value);
/* Once the link has ended, waits for a resume and takes it. False if the stream is over. */
bool rail_listener_recover(void);
/* Forgets the stream, and prints the listener's members of its report. */
void rail_listener_finish(void);

#endif
