# SPDX-License-Identifier: GPL-2.0

OUT ?= ../../build/peer
CFLAGS = -O2 -g -D_GNU_SOURCE -Wall -Wextra -Werror

$(OUT)/wire-peer: $(wildcard *.c *.h) Makefile
	mkdir -p $(OUT)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -lrdmacm -libverbs -lcrypto
