# SPDX-License-Identifier: GPL-2.0
#
# Kbuild describes the module. This file holds the commands that people run.

KDIR ?= /lib/modules/$(shell uname -r)/build
CARGO_TARGET_DIR ?= build/host-tools
PREFIX ?= /usr/local

module = KDIR="$(KDIR)" scripts/module
prefix = $(DESTDIR)$(PREFIX)
version = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
dkms = $(DESTDIR)/usr/src/rdmasock-$(version)
built = $(CARGO_TARGET_DIR)/release

.PHONY: modules install tools install-tools install-dkms deb rpm test-packages
.PHONY: demo test test-full test-compat test-kernels test-crates soak fuzz bench lint lab-build clean

modules:
	+@$(module)/build

install: modules
	+@$(module)/install

tools:
	cargo build --release --locked --target-dir "$(CARGO_TARGET_DIR)"

# mount(8) looks only in /sbin, and drops only the last part of a type such as rdmasock.fuse.ceph.
# Pacemaker looks only in /usr/lib/ocf.
install-tools:
	install -Dt "$(prefix)/bin" "$(built)/rdmasock"
	install -Dt "$(DESTDIR)/usr/sbin" system/mount.rdmasock
	ln -sf mount.rdmasock "$(DESTDIR)/usr/sbin/mount.rdmasock.fuse"
	install -m 644 -Dt "$(prefix)/lib/systemd/system" system/rdmasock.service system/rdmasock-early.service
	test -e "$(DESTDIR)/etc/rdmasock.toml" || install -m 644 -Dt "$(DESTDIR)/etc" system/rdmasock.toml
	install -m 644 -Dt "$(prefix)/include/linux" include/uapi/linux/rdmasock.h
	install -m 644 -Dt "$(prefix)/include/rdmasock/uapi/linux" include/uapi/linux/rdmasock.h
	install -m 644 -Dt "$(prefix)/include/rdmasock/linux" include/linux/rdmasock.h
	install -m 644 -Dt "$(prefix)/share/rdmasock" Documentation/netlink/specs/rdmasock.yaml
	install -m 644 -Dt "$(prefix)/share/rdmasock" system/monitoring/alerts.yml system/monitoring/dashboard.json
	install -Dt "$(DESTDIR)/usr/lib/ocf/resource.d/rdmasock" system/cluster/pacemaker/drain
	install -m 644 -Dt "$(prefix)/share/rdmasock/pacemaker" system/cluster/pacemaker/*.*
	install -m 644 -Dt "$(prefix)/share/rdmasock/keepalived" system/cluster/keepalived/*.conf
	install -Dt "$(prefix)/share/rdmasock/keepalived" system/cluster/keepalived/nfs-vip
	install -m 644 -Dt "$(prefix)/share/man/man8" system/mount.rdmasock.8
	ln -sf mount.rdmasock.8 "$(prefix)/share/man/man8/mount.rdmasock.fuse.8"
	install -d "$(prefix)/share/man/man1" "$(prefix)/share/bash-completion/completions" \
		"$(prefix)/share/zsh/vendor-completions" "$(prefix)/share/fish/vendor_completions.d"
	"$(built)/rdmasock" man "$(prefix)/share/man/man1"
	"$(built)/rdmasock" completions bash >"$(prefix)/share/bash-completion/completions/rdmasock"
	"$(built)/rdmasock" completions zsh >"$(prefix)/share/zsh/vendor-completions/_rdmasock"
	"$(built)/rdmasock" completions fish >"$(prefix)/share/fish/vendor_completions.d/rdmasock.fish"

install-dkms:
	install -d "$(dkms)"
	tar -c --exclude=rust/proto/fuzz --exclude=rust/proto/tests --mode=go-w \
		Cargo.toml Kbuild Makefile include rust scripts/module | tar -C "$(dkms)" --no-same-owner -x
	sed 's/@VERSION@/$(version)/' system/dkms.conf >"$(dkms)/dkms.conf"

rpm:
	@scripts/rpm

deb:
	@scripts/deb $(KERNEL)

test-packages:
	@tests/packages/run

FS ?= nfs
demo-nfs = stock_nfs
demo-ceph = programs_ceph
demo-smb = programs_smb
demo-moosefs = test_moosefs

# With FAULT=cable, an NFS mount loses a rail and not its server.
demo:
ifeq ($(FAULT),cable)
	@scripts/lab run tests/lab/stock_nfs_rails.py
else
	@scripts/lab run tests/lab/$(or $(demo-$(FS)),$(error FS must be nfs, ceph, smb or moosefs)).py
endif

test:
	@scripts/test

test-full:
	@scripts/test --full

test-compat:
	@tests/compat/run

test-kernels:
	@scripts/test --kernels

test-crates:
	@scripts/test --crates

soak:
	@scripts/lab run tests/soak/soak.py

fuzz:
	@scripts/fuzz

# In the lab, or with HOSTS="CLIENT SERVER" between real hosts.
bench:
	@tests/bench/run $(if $(HOSTS),--hosts $(HOSTS)) $(if $(RSH),--rsh "$(RSH)")

lint:
	@scripts/lint

lab-build:
	@scripts/build

# Keeps the set-up. Delete build/ to be rid of that too.
clean:
	rm -rf $(addprefix build/,host host.log host-tools deb rpm ofed peer target lab compat planted) \
		build/bench-programs build/bench-parts \
		$(foreach folder,build build/*,$(addprefix $(folder)/,module module-* kmod example compat-example))
