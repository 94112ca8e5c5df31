/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The steps of rails.h that only a connector has. Each request but a connect that succeeds
 * prints a line of JSON. A rejection with no reason has the reason 0.
 *
 *   connect          Asks the home for a stream
 *   via=ADDRESS      Where rail requests go from now on. At first that is the home
 *   survey, resume   Makes that rail request. If a resume is rejected, the old link goes on
 *   open             Takes the place of connect. A survey must first have found the node
 *
 * The rest are faults, which spoil the next rail request.
 *
 *   home=ADDRESS     Names another home
 *   target=N         Names another stream or listener
 *   port=N           Goes to that port
 *   kind=N           Has that kind
 *   spoil=NAME       See rail_connector.c
 */
#ifndef RAIL_CONNECTOR_H
#define RAIL_CONNECTOR_H

#include "rail_end.h"

struct rail_faults {
	const char *home, *target, *port, *kind, *spoil;
};

struct rail_connector {
	struct rail_end *end;
	const char *address, *port, *via;
	/* From the first reply, or else from the first survey. */
	uint64_t node;
	/* The last link number that was sent. */
	uint32_t number;
	struct rail_faults faults;
};

/* False if there is no such step. */
bool rail_connector_step(struct rail_connector *connector, const char *name, const char *value);

#endif
