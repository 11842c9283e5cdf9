#!/bin/sh
# Installs what a fresh clone lacks, and builds. `install.sh run` is enough to make clusters; `install.sh test` adds the
# test bed's programs, while `vm`, `bmc`, `sushy` and `browser` add only the programs that some suites need.
# `install.sh vsphere` adds what the vCenter simulator is built from.
# As root it uses apt; otherwise it prints the line to run.
set -eu
cd "$(dirname "$0")/.."

missing=
need() { command -v "$1" >/dev/null 2>&1 || [ -e "$1" ] || [ -x "/usr/sbin/$1" ] || missing="$missing $2"; }

if [ "$(uname)" = Linux ]; then
  if [ "$1" = test ] || ! docker info >/dev/null 2>&1; then
    need podman 'podman runc containernetworking-plugins'
    need iptables iptables
  fi
  need ps procps
  if [ "$1" = vm ]; then
    need qemu-system-x86_64 qemu-system-x86
    need /usr/share/OVMF/OVMF_CODE_4M.fd ovmf
    need debugfs e2fsprogs
  fi
  if [ "$1" = vsphere ]; then
    need /usr/bin/go golang-go
    need /usr/share/gocode/src/github.com/vmware/govmomi golang-github-vmware-govmomi-dev
  fi
  if [ "$1" = bmc ]; then
    need ipmi_sim openipmi
    need ipmitool ipmitool
  fi
  if [ "$1" = browser ]; then need chromium chromium; fi
  if [ "$1" = sushy ]; then need /usr/lib/python3/dist-packages/sushy python3-sushy; fi
  if command -v micromamba >/dev/null 2>&1; then need mmdebstrap mmdebstrap; fi
  if [ "$1" = test ]; then
    need ip iproute2
    need nft nftables
    need dnsmasq dnsmasq-base
    need openssl openssl
    need ssh-keygen openssh-client
    need docker-registry docker-registry
    need tinyproxy tinyproxy-bin
    need age age
    need xmllint libxml2-utils
    need gpg gpg
    need gpg-agent gpg-agent
  fi
fi

if [ -n "$missing" ]; then
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null 2>&1; then
    echo "Installing$missing" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
  else
    echo "Some system packages are missing. Install them, then repeat the command as root:" >&2
    echo "  sudo apt-get update && sudo apt-get install --no-install-recommends$missing" >&2
    # The unit tests run without them.
    [ "$1" = test ] || exit 1
  fi
fi

case $1 in vm | bmc | sushy | browser) exit 0 ;; esac

if [ ! -f node_modules/.package-lock.json ] || [ package-lock.json -nt node_modules/.package-lock.json ]; then
  # This builds too, through the `prepare` script.
  npm ci --no-audit --no-fund --loglevel=error >&2
else
  npm run --silent build
fi
