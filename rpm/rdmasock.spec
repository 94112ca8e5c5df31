# SPDX-License-Identifier: GPL-2.0

# The build has no debug information.
%global debug_package %{nil}
%global unit rdmasock.service

Name:           rdmasock
Version:        0.1.0
Release:        1%{?dist}
Summary:        Stream sockets over RDMA that fail over
License:        GPL-2.0-only
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64
BuildRequires:  cargo >= 1.85
BuildRequires:  make

%global about %{expand:
rdmasock is a kernel module that gives filesystem clients a stream socket over
RDMA. When a server dies they get an error at once, and their next connect
returns as soon as the standby answers.}

%description %{about}

%package tools
Summary:        Stream sockets over RDMA that fail over - tools
Recommends:     rdmasock-dkms = %{version}-%{release}

%description tools %{about}

This package has the rdmasock command, which also has TCP connections carried
on RDMA, a mount helper, the headers, and a service that defines the peers and
rules before remote filesystems mount. For servers it has a resource agent for
Pacemaker, and an example for keepalived.

%package dkms
Summary:        Stream sockets over RDMA that fail over - DKMS source
BuildArch:      noarch
Requires:       dkms
Requires:       gcc
Requires:       make
Requires:       rust >= 1.85
Requires:       rust-src
# Not every release has this package. Its program can come from cargo instead.
Recommends:     bindgen-cli >= 0.71
Recommends:     rdmasock-tools = %{version}-%{release}

%description dkms %{about}

This package builds the module for each kernel whose kernel-devel is installed.
It needs no kernel source, and no Rust support in the kernel.

%prep
%autosetup

%build
make tools

%install
make install-tools install-dkms DESTDIR=%{buildroot} PREFIX=%{_prefix}

# As on Debian, the service is enabled but not started, and an upgrade does not restart it:
# that would take down the mounts that require it.
%post tools
if [ "$1" = 1 ]; then
    systemctl --no-reload enable %{unit} || :
fi

%preun tools
if [ "$1" = 0 ]; then
    systemctl --no-reload disable --now %{unit} || :
fi

%postun tools
if [ "$1" = 0 ]; then
    rm -rf /var/lib/rdmasock /run/rdmasock-service
fi

# This runs after the old package's %%preun, which may have removed this very version.
%posttrans dkms
dkms status %{name}/%{version} | grep -q . || dkms add %{name}/%{version}
status=0
for headers in /lib/modules/*/build/Makefile; do
    [ -e "$headers" ] || continue
    kernel=${headers#/lib/modules/}
    # 77 is for a kernel that dkms.conf passes over.
    dkms install %{name}/%{version} -k "${kernel%%%%/*}" || [ $? = 77 ] || status=1
done
exit $status

%preun dkms
dkms remove %{name}/%{version} --all || :

%files tools
%license COPYING
%doc README.md CHANGELOG.md Documentation/*.md
%config(noreplace) /etc/rdmasock.toml
%{_bindir}/rdmasock
/usr/sbin/mount.rdmasock
/usr/sbin/mount.rdmasock.fuse
%dir /usr/lib/ocf
%dir /usr/lib/ocf/resource.d
/usr/lib/ocf/resource.d/rdmasock/
%{_prefix}/lib/systemd/system/%{unit}
%{_prefix}/lib/systemd/system/rdmasock-early.service
%{_includedir}/linux/rdmasock.h
%{_includedir}/rdmasock/
%{_datadir}/rdmasock/
%{_mandir}/man1/rdmasock*.1*
%{_mandir}/man8/mount.rdmasock.8*
%{_mandir}/man8/mount.rdmasock.fuse.8*
%{_datadir}/bash-completion/completions/rdmasock
%{_datadir}/fish/vendor_completions.d/rdmasock.fish
%{_datadir}/zsh/vendor-completions/_rdmasock

%files dkms
%license COPYING
%{_usrsrc}/%{name}-%{version}/
