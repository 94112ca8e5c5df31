// SPDX-License-Identifier: GPL-2.0

#define RSK_NET(signature, ...) signature; signature { __VA_ARGS__; }
#include "helpers.h"
