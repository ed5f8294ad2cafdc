#!/usr/bin/env bash
# Gets what the tests marked `devices` need, on Debian 12, as root.
set -euo pipefail
tools="${ETINSPECT_TEST_TOOLS:-$(dirname "$0")/../.device-tools}"
mkdir -p "$tools"
cd "$tools"

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    adb g++-aarch64-linux-gnu iproute2 libprotobuf32 openssh-client qemu-user

# The two servers are unpacked and not installed, because their packages start them as services.
# adbd would then offer a shell without a password to the whole network.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sort -u | sed -n 1p)
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm-backports main" >backports.list
mkdir -p lists/partial
backports=(-qq -o "Dir::Etc::SourceList=$PWD/backports.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$PWD/lists"
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
apt-get "${backports[@]}" update
apt-get "${backports[@]}" download -t bookworm-backports adbd android-libbase android-libboringssl android-libcutils android-liblog
apt-get -qq download openssh-server libwrap0
for package in *.deb; do dpkg-deb --extract "$package" . && rm "$package"; done

# sshd drops its rights to this account, which its package would have made. Nobody can log in to it.
id sshd >/dev/null 2>&1 || useradd --system --no-create-home --home-dir /run/sshd --shell /usr/sbin/nologin sshd
