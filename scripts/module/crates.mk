# SPDX-License-Identifier: GPL-2.0
#
# Read after the kernel's Makefile: the Rust part of its `prepare`, without the rest.

.PHONY: crates
crates:
ifdef CONFIG_X86
	$(Q)$(MAKE) $(build)=scripts scripts/target.json
endif
	$(Q)$(MAKE) $(build)=rust
