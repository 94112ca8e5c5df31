# SPDX-License-Identifier: GPL-2.0
#
# One module from several crates, so that the compiler enforces the layers:
# a crate can name only those that its line below gives it.

obj-m := rdmasock.o
rdmasock-y := rust/helpers/net.o rust/helpers/rdma.o rust/helpers/trace.o \
	      rust/helpers/exports.o

ccflags-y := -I$(src)/include -I$(src)/rust/helpers

# For debugging: y sends all DMA through bounce buffers, or builds the KUnit suites in.
rustflags-$(RDMASOCK_BOUNCE) += --cfg bounce
rustflags-$(RDMASOCK_KUNIT) += --cfg kunit

crate-dir-sys := bindings
crate-dir-knet := net
crate-object = rust/$(or $(crate-dir-$1),$1)/lib.o

# $1: the crate. $2: the crates that it may use.
define crate
rdmasock-y += $(call crate-object,$1)
RUSTFLAGS_$(call crate-object,$1) += --crate-name $1_rdmasock -L $(obj) \
	--emit=metadata=$(obj)/lib$1_rdmasock.rmeta \
	$(foreach used,$2,--extern $(used)=$(obj)/lib$(used)_rdmasock.rmeta)
$(obj)/$(call crate-object,$1): $(foreach used,$2,$(obj)/$(call crate-object,$(used)))
clean-files += lib$1_rdmasock.rmeta
endef

bindgen-parameters := $(src)/rust/bindings/parameters

# An older series has a stand-in for the `kernel` crate, which adds what it lacks.
crate-dir-kernel := compat/$(VERSION).$(PATCHLEVEL)
compat := $(if $(wildcard $(src)/rust/$(crate-dir-kernel)),kernel)
ifdef compat
rdmasock-y += rust/$(crate-dir-kernel)/helpers.o
bindgen-parameters += $(src)/rust/$(crate-dir-kernel)/parameters
$(eval $(call crate,kernel,))
endif

$(eval $(call crate,sys,))
$(eval $(call crate,knet,$(compat) sys))
$(eval $(call crate,rdma,$(compat) sys knet))
$(eval $(call crate,proto,))
$(eval $(call crate,rdmasock,$(compat) sys knet rdma proto))
$(eval $(call crate,ffi,$(compat) sys knet proto rdmasock))

bindgen-target-x86 := x86_64-linux-gnu
bindgen-target-arm64 := aarch64-linux-gnu

# Of the C compiler's flags, clang needs only those that shape declarations.
quiet_cmd_bindgen = BINDGEN $@
      cmd_bindgen = $(BINDGEN) $< -o $@ $(shell grep -hv '^\#' $(bindgen-parameters)) \
	-- --target=$(bindgen-target-$(SRCARCH)) -w -fno-builtin -Wp,-MMD,$(depfile) \
	$(NOSTDINC_FLAGS) $(LINUXINCLUDE) -include $(srctree)/include/linux/compiler_types.h \
	$(filter -D% -I% -std=% -fms-% -fshort-wchar -funsigned-char,$(c_flags)) -DMODULE

targets += rust/bindings/generated.rs
$(obj)/rust/bindings/generated.rs: $(src)/rust/bindings/bindings.h $(bindgen-parameters) FORCE
	$(call if_changed_dep,bindgen)

$(obj)/rust/bindings/lib.o: $(obj)/rust/bindings/generated.rs
$(obj)/rust/bindings/lib.o: export RDMASOCK_BINDINGS := $(abspath $(obj))/rust/bindings/generated.rs
