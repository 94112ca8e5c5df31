// SPDX-License-Identifier: GPL-2.0

#define RSK_RDMA(signature, ...) signature; signature { __VA_ARGS__; }
#include "helpers.h"
