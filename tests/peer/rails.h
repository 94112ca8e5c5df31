/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Streams that may be resumable. A plan is "rails" and then steps, which run in order, as in
 * rails,connect,put=1000,via=203.0.113.10,resume,put=1000,settle. rail_connector.h and
 * rail_listener.h have the steps of each role, and these are for both.
 *
 *   order, data, control, sequence, features, timeout   What this end's hellos offer from now on
 *   put=BYTES      Sends that many random bytes
 *   take=BYTES     Reads until that many have come in all
 *   drain          Reads up to the other end's fin
 *   ping, fin      Sends a control message with that flag. A fin may be sent twice
 *   settle         Sends a fin if it has not, and goes on until the stream is over
 *   tell, wait     Prints "cue"; waits for SIGRTMIN, and answers nothing meanwhile
 *   flow           Sends at a gentle pace until SIGRTMIN
 *
 * The rest are faults.
 *
 *   miss=WHAT      Reads up to a message with "data", a "fin" or a "settled" count. That one and
 *                  all after it on this link are lost
 *   disconnect     Disconnects the link
 *   reset          Sends one
 *   skew=N         Adds N to the counts from now on
 *   no-count       Sends a header of 8 bytes
 *   end            Reads until the link ends
 *
 * If the plan had a stream, the last line of JSON is its report.
 */
#ifndef RAILS_H
#define RAILS_H

#include "link.h"

/* Takes what follows "rails,". A connector has no listener. */
void rails_run(struct rdma_cm_id *listener, const char *address, const char *port, char *steps);

#endif
