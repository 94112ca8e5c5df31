/* SPDX-License-Identifier: GPL-2.0 */
/* The ways to get it wrong, by name. An unknown name ends the program. */
#ifndef FAULTS_H
#define FAULTS_H

#include "stream.h"

/* Encodes a hello, with the named oddity if there is one. */
struct private_data fault_hello(struct hello hello, const char *name);

/*
 * Waits for a byte from the other end's application, sends some good data and then
 * commits the fault. Good payloads are all 'g', and bad ones all 'X'.
 * Returns how the adapter judged the fault.
 */
enum ibv_wc_status fault_commit(struct stream *stream, const char *name);

#endif
