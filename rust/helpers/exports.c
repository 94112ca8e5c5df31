// SPDX-License-Identifier: GPL-2.0
/* The functions are in rust/ffi. */

#include <linux/export.h>
#include <linux/rdmasock.h>

EXPORT_SYMBOL_GPL(rdmasock_protocol);
EXPORT_SYMBOL_GPL(rdmasock_peer_defaults);
EXPORT_SYMBOL_GPL(rdmasock_peer_add);
EXPORT_SYMBOL_GPL(rdmasock_peer_del);
EXPORT_SYMBOL_GPL(rdmasock_subscribe);
EXPORT_SYMBOL_GPL(rdmasock_unsubscribe);
