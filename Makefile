# SPDX-License-Identifier: GPL-2.0
#
# Kbuild describes the module. This file holds the commands that people run.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local

# Objects stay out of the source tree, where they would stop the lab's build.
kbuild = $(MAKE) -C "$(KDIR)" M="$(CURDIR)" MO="$(CURDIR)/build/host"

.PHONY: modules install tools install-tools demo test test-full soak fuzz bench lint lab-build clean

modules:
	$(kbuild) modules

install: modules
	$(kbuild) modules_install

tools:
	cargo build --release --locked --target-dir build/host-tools

# The command finds the library by this layout.
install-tools:
	install -Dt "$(DESTDIR)$(PREFIX)/bin" build/host-tools/release/rdmasock
	install -Dt "$(DESTDIR)$(PREFIX)/lib/rdmasock" build/host-tools/release/librdmasock_preload.so

demo:
	@scripts/lab run tests/lab/test_demo.py

test:
	@scripts/test

test-full:
	@scripts/test --full

soak:
	@scripts/lab run tests/soak/soak.py

fuzz:
	@scripts/fuzz

bench:
	@scripts/lab run tests/bench/targets.py

lint:
	@scripts/lint

lab-build:
	@scripts/build

# Keeps the set-up. Delete build/ to be rid of that too.
clean:
	rm -rf $(addprefix build/,host host-tools module module-* kmod example peer target lab) \
		$(addprefix build/debug/,module module-* kmod example)
