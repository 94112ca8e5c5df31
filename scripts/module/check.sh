# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# What must hold before anything is compiled. Each check stops at its first fault.

check_paths() {
	local path
	for path in "$@"; do
		[[ $path != *[[:space:]:%]* ]] ||
			stop "the kernel's build system cannot use a path with a space, ':' or '%': $path" \
				"Move that folder to a path without one."
	done
}

check_kernel() {
	local supported
	[[ -e $KDIR/include/config/auto.conf && -e $KDIR/Module.symvers ]] ||
		stop "there are no kernel headers, and no built kernel, in $KDIR." \
			"Install them (apt install linux-headers-$(uname -r)), or set KDIR."
	supported=$(grep '^[0-9]' rust/compat/series)
	grep -qxF "$(series)" <<<"$supported" ||
		stop "Linux $(release) is not supported; these series are: ${supported//$'\n'/, }." \
			"Install one of them (Debian has them in backports), and boot it or set KDIR."
	[[ $(option RUST) ]] ||
		stop "Linux $(release) was built without Rust." \
			"Use a kernel with CONFIG_RUST=y, such as Debian's from backports."
	[[ $(option INFINIBAND_ADDR_TRANS) ]] ||
		stop "Linux $(release) was built without the RDMA connection manager." \
			"Use a kernel with CONFIG_INFINIBAND_ADDR_TRANS=y."
}

version_of() { "$@" --version 2>/dev/null | sed -n 1p | grep . || echo "not installed"; }

# Rust's symbol names depend on the exact compiler, so no other will link.
check_rustc() {
	local wanted found number
	wanted=$(option RUSTC_VERSION_TEXT) found=$(version_of "$RUSTC")
	read -r _ number _ <<<"$wanted"
	[[ $found == "$wanted" ]] ||
		stop "Linux $(release) needs the compiler that built it, $wanted, but $RUSTC is $found." \
			"Install it (apt install 'rustc=$number*' 'rust-src=$number*')." \
			"If another rustc comes first in PATH, add RUSTC=/usr/bin/rustc."
}

check_cc() {
	local macro=__GNUC__ version found
	version=$(option GCC_VERSION)
	if [[ $(option CC_IS_CLANG) ]]; then
		macro=__clang_major__ version=$(option CLANG_VERSION)
	fi
	# shellcheck disable=SC2086 # CC may be "ccache gcc".
	found=$($CC -E -P -x c - <<<$macro 2>/dev/null | tr -d '[:space:]') || true
	# shellcheck disable=SC2086
	[[ $found == "$((version / 10000))" ]] ||
		stop "Linux $(release) was built by $(option CC_VERSION_TEXT), but $CC is $(version_of $CC)." \
			"Install that major version of that compiler, and name it in CC if it is not $CC."
}

check_bindgen() {
	command -v "$BINDGEN" >/dev/null ||
		stop "$BINDGEN is not installed." "Install it (apt install bindgen), or set BINDGEN."
}

# The crates must come out as they did when Debian built the kernel.
check_crates_can_be_made() {
	local wanted found library source
	[[ $(headers_version) ]] ||
		stop "$KDIR lacks the kernel's compiled Rust crates, and is not from Debian's package." \
			"Set KDIR to the tree that the kernel was built in."

	wanted=$(option BINDGEN_VERSION_TEXT) found=$(version_of "$BINDGEN")
	[[ $found == "$wanted" ]] ||
		stop "the Rust crates of Linux $(release) need $wanted, but $BINDGEN is $found." \
			"Install it (apt install 'bindgen=${wanted#* }*'), or set BINDGEN."

	read -r _ wanted _ <<<"$(option RUSTC_VERSION_TEXT)"
	library=$(realpath -m "${RUST_LIB_SRC:-$("$RUSTC" --print sysroot)/lib/rustlib/src/rust/library}")
	# Debian lets rust-src be of another version than rustc, and names its folder by it.
	[[ -e $library/core/src/lib.rs && ($library != */rustc-* || $library == */rustc-$wanted/*) ]] ||
		stop "the source of Rust $wanted's library is not installed." \
			"Install it (apt install 'rust-src=$wanted*'), or set RUST_LIB_SRC."

	source=$(source_package)=$(headers_version)
	source_is_installed || [[ $(apt-get download --print-uris "$source" 2>/dev/null) ]] ||
		stop "Linux $(release) needs its exact source, $source, which is neither installed nor known to apt." \
			"Run apt update. If Debian has dropped that version, install a newer kernel," \
			"or get the package from snapshot.debian.org."
}
