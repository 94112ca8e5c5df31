# SPDX-License-Identifier: GPL-2.0

OUT = ../../build/bench-programs
CFLAGS = -O2 -g -D_GNU_SOURCE -Wall -Wextra -Werror -pthread

.PHONY: all
all: $(patsubst %.c,$(OUT)/%,$(wildcard *.c))

$(OUT)/%: %.c meter.h Makefile
	mkdir -p $(OUT)
	$(CC) $(CFLAGS) -o $@ $< -Wl,--as-needed -lrdmacm -libverbs

$(OUT)/meter: CFLAGS += -shared -fPIC
