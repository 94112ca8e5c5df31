# SPDX-License-Identifier: GPL-2.0
#
# One module from several crates, so that the compiler enforces the layers:
# a crate can name only those that its line below gives it.

obj-m := rdmasock.o
rdmasock-y := rust/helpers/net.o rust/helpers/rdma.o rust/helpers/trace.o \
	      rust/helpers/exports.o rust/compat/compat.o version.o

ccflags-y := -I$(src)/include -I$(src)/rust/helpers -I$(src)/rust/compat -I$(obj)/rust/compat

include $(src)/rust/compat/rules.mk

# $(src) may hold only links to the sources.
project := $(dir $(realpath $(src)/Kbuild))
project-version = $(or $(shell sed -n 's/^version = "\(.*\)"/\1/p' $(project)Cargo.toml),\
	$(error the module's version is in $(project)Cargo.toml, which is missing or has none))

# modpost makes srcversion from the C sources, and misses most of the Rust. With their digest in
# a C source it tells any two builds apart whose code differs, which `rdmasock doctor` relies on.
sources-digest = $(shell cd $(project) && \
	find include rust -path rust/proto/fuzz -prune -o -path rust/proto/tests -prune -o \
		\( -name '*.rs' -o -path 'include/*.h' \) ! -name generated.rs -print | \
	LC_ALL=C sort | xargs cat | sha256sum | cut -c -32)

filechk_version = echo '$(pound)include <linux/module.h>'; \
	echo 'MODULE_VERSION("$(project-version)");'; \
	echo 'MODULE_INFO(sources, "$(sources-digest)");'
$(obj)/version.c: FORCE
	$(call filechk,version)

# For debugging: y sends all DMA through bounce buffers, or builds the KUnit suites in.
rustflags-$(RDMASOCK_BOUNCE) += --cfg bounce
rustflags-$(RDMASOCK_KUNIT) += --cfg kunit

BINDGEN ?= bindgen
bindgen-target-x86 := x86_64-linux-gnu
bindgen-target-arm64 := aarch64-linux-gnu

# Of the C compiler's flags, clang needs only those that shape declarations.
quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ --formatter prettyplease $(shell grep -v '^\#' $(<D)/parameters) \
	-- --target=$(bindgen-target-$(SRCARCH)) -w -fno-builtin -Wp,-MMD,$(depfile) \
	$(NOSTDINC_FLAGS) $(LINUXINCLUDE) -include $(srctree)/include/linux/compiler_types.h \
	$(filter -D% -I% -std=% -fms-% -fshort-wchar,$(c_flags)) -funsigned-char -DMODULE

# $1: a folder, whose `parameters` say what to keep of its header $2.
define bindings
targets += $1/generated.rs
$(obj)/$1/generated.rs: $(src)/$1/$2 $(src)/$1/parameters FORCE
	$$(call if_changed_dep,bindgen)
endef

crate-dir-sys := bindings
crate-dir-knet := net
crate-dir-kparam := standin/parameters
crate-dir-kernel_tests := standin/tests
crate-dir = $(or $(crate-dir-$1),$1)

# The kernel's own crates are used if its tree has them, and they are of a series that we know.
# RDMASOCK_STANDIN=y passes them over.
known-series := $(shell grep -x '$(VERSION)\.$(PATCHLEVEL)' $(src)/rust/compat/series)
ifeq ($(and $(wildcard $(objtree)/rust/libkernel.rmeta),$(known-series),$(if $(RDMASOCK_STANDIN),,y)),)
include $(src)/rust/standin/rules.mk
else
crate-target = $(obj)/rust/$(call crate-dir,$1)/lib.o

# $1: the crate. $2: the crates that it may use.
define crate
rdmasock-y += rust/$(call crate-dir,$1)/lib.o
RUSTFLAGS_rust/$(call crate-dir,$1)/lib.o += --crate-name $1_rdmasock -L $(obj) \
	--emit=metadata=$(obj)/lib$1_rdmasock.rmeta \
	$(foreach used,$2,--extern $(used)=$(obj)/lib$(used)_rdmasock.rmeta)
$(call crate-target,$1): $(foreach used,$2,$(call crate-target,$(used)))
endef
endif

$(eval $(call crate,sys,))
$(eval $(call crate,knet,sys))
$(eval $(call crate,rdma,sys knet))
$(eval $(call crate,proto,))
$(eval $(call crate,kparam,))
$(eval $(call crate,rdmasock,sys knet rdma proto kparam))
$(eval $(call crate,ffi,sys knet proto rdmasock))
ifeq ($(RDMASOCK_KUNIT),y)
$(eval $(call crate,kernel_tests,sys knet))
endif

$(eval $(call bindings,rust/bindings,bindings.h))
$(obj)/rust/bindings/generated.rs: | $(probes-header)
$(call crate-target,sys): $(obj)/rust/bindings/generated.rs
$(call crate-target,sys): export RDMASOCK_BINDINGS := $(abspath $(obj))/rust/bindings/generated.rs
