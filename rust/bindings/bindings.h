/* SPDX-License-Identifier: GPL-2.0 */
/* What bindgen reads. `parameters` says what it keeps. */

#include <asm/ioctls.h>
#include <linux/inetdevice.h>
#include <linux/random.h>
#include <linux/rdmasock.h>
#include <linux/reboot.h>
#include <linux/tcp.h>
#include <net/addrconf.h>
#include <net/inet_common.h>
#include <net/netevent.h>
#include <net/protocol.h>

#include "helpers.h"

/* Macros that bindgen cannot evaluate. */
const gfp_t RSK_GFP_BUFFER =
	__GFP_ZERO | __GFP_COMP | __GFP_ACCOUNT | __GFP_NOWARN | __GFP_NOMEMALLOC;
const gfp_t RSK_GFP_MAY_SLEEP = GFP_KERNEL | __GFP_NORETRY;
const gfp_t RSK_GFP_NOWAIT = GFP_NOWAIT;
const gfp_t RSK_GFP_KERNEL = GFP_KERNEL;
const gfp_t RSK_GFP_ATOMIC = GFP_ATOMIC;
const gfp_t RSK_GFP_PACKET = GFP_ATOMIC | __GFP_NOWARN;
const u32 RSK_TCP_TIMEOUT_INIT = TCP_TIMEOUT_INIT;
const size_t RSK_MAX_SKB_FRAGS = MAX_SKB_FRAGS;
const u8 RSK_NUD_VALID = NUD_VALID;
const u32 RSK_NEIGH_UPDATE_F_OVERRIDE = NEIGH_UPDATE_F_OVERRIDE;
const u32 RSK_IB_DEVICE_MEM_MGT_EXTENSIONS = IB_DEVICE_MEM_MGT_EXTENSIONS;
