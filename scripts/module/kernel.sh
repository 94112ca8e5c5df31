# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Facts about the kernel in $KDIR, for the scripts beside this one.

# stop CAUSE CURE...: the one message that a person gets.
stop() {
	printf 'rdmasock: %s\n' "$1" >&2
	printf '  %s\n' "${@:2}" >&2
	exit 1
}

option() { sed -n "s/^CONFIG_$1=//p" "$KDIR/include/config/auto.conf"; }
release() { cut -d '"' -f 2 "$KDIR/include/generated/utsrelease.h"; }
series() { release | grep -oE '^[0-9]+\.[0-9]+'; }
has_crates() { [[ -e $KDIR/rust/libkernel.rmeta ]]; }

installed_version() { dpkg-query --show --showformat '${Version}' "$1" 2>/dev/null || true; }
headers_version() { installed_version "linux-headers-$(release)"; }
source_package() { echo "linux-source-$(series)"; }
source_is_installed() { [[ $(installed_version "$(source_package)") == "$(headers_version)" ]]; }

# The headers with the crates added. Debian can rebuild a kernel and keep its name.
prepared_tree() {
	echo "$CRATES/$(release)-$({ headers_version && cat "$KDIR/Module.symvers"; } | sha256sum | head -c 8)"
}

c_compiler() {
	if [[ $(option CC_IS_CLANG) ]]; then
		echo clang
	else
		option CC_VERSION_TEXT | cut -d ' ' -f 1
	fi
}

# The folder that Kbuild gets.
kernel_tree() {
	if has_crates; then
		echo "$KDIR"
	else
		prepared_tree
	fi
}
