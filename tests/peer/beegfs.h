/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Connections in the BeeGFS dialect. A plan is "beegfs", any settings, and then the steps of
 * steps.h, as in beegfs,buffers=3,send=5x100,take=1.
 *
 *   buffers, size  N and B. By default a connector asks for 70 and 8192, and a listener echoes
 *   length=BYTES   Cuts or pads the private data
 *   hello=NAME     Spoils it; see faults.c
 *   receives=N     Posts only so many
 *   reads=N        Asks for so many READs at a time, not 1
 *   unconfirmed=1  A connector takes the reply and never confirms it
 *   reject=1       A listener rejects as BeeGFS does, with no private data
 */
#ifndef BEEGFS_H
#define BEEGFS_H

#include "link.h"

/* Both take what follows "beegfs,", print a report, and return whether the link is to be kept. */
bool beegfs_connect(struct link *link, char *plan);
/* The link has a request. */
bool beegfs_accept(struct link *link, char *plan);

#endif
