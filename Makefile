# SPDX-License-Identifier: GPL-2.0
#
# Kbuild describes the module. This file holds the commands that people run.

KDIR ?= /lib/modules/$(shell uname -r)/build

# Objects stay out of the source tree, where they would stop the lab's build.
kbuild = $(MAKE) -C "$(KDIR)" M="$(CURDIR)" MO="$(CURDIR)/build/host"

.PHONY: modules install demo test bench lint lab-build clean

modules:
	$(kbuild) modules

install: modules
	$(kbuild) modules_install

demo:
	@scripts/lab run tests/lab/test_demo.py

test:
	@scripts/test

bench:
	@scripts/lab run tests/bench/targets.py

lint:
	@scripts/lint

lab-build:
	@scripts/build

# Keeps the set-up. Delete build/ to be rid of that too.
clean:
	rm -rf $(addprefix build/,host module module-lint kmod peer target lab)
