#!/bin/busybox sh
# shellcheck shell=dash disable=SC2154
# The installer's first process. src/providers/metal/boot/protocol.ts describes what it says and hears.
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
set -o pipefail

# The kernel's log reaches the screen and the serial line alike.
say() { echo "<2>slipway: $*" >/dev/kmsg; }

# The machine stays on, so that its console can be read.
stand_still() {
  say "$*"
  while :; do sleep 3600; done
}

argument() { tr ' ' '\n' </proc/cmdline | sed -n "s/^slipway\\.$1=//p" | head -n 1; }

url=$(argument url)
secret=$(cat /proc/sys/kernel/random/uuid)

get() { wget -q -T 120 -O - --header "Authorization: Bearer $secret" "$url/$1"; }

# post WHAT TEXT
post() {
  local attempt
  for attempt in 1 2 3 4 5; do
    wget -q -T 300 -O - --header "Authorization: Bearer $secret" --post-data "$2" "$url/$1" 2>/run/refusal && return
    grep -q 'server returned error' /run/refusal && return 1
    sleep "$attempt"
  done
  return 1
}

report() { post report "$*" >/dev/null; }

# fail KIND EVIDENCE
fail() {
  post report "failed $1
$2
$(dmesg | grep -iE 'I/O error|-fs.*error|XFS.*error' | tail -n 4)" >/dev/null
  stand_still "failed ($1): $2"
}

# A driver may bring further devices to light, as a controller does its disks.
load_drivers() {
  local before
  touch /run/aliases
  while :; do
    before=$(cat /run/aliases)
    cat /sys/bus/*/devices/*/modalias 2>/dev/null | grep -E '^(pci|virtio|scsi|vmbus|mdio|auxiliary|acpi:(VMBUS|MSFT))' |
      sort -u >/run/aliases
    [ "$before" != "$(cat /run/aliases)" ] || return 0
    echo "$before" | cat - /run/aliases | sort | uniq -u | xargs /usr/sbin/modprobe -abq
  done
}

. /installer/network.sh
. /installer/facts.sh
. /installer/disk.sh

say 'the installer has started'
[ -n "$url" ] || stand_still 'The kernel line has no slipway.url.'
# For drivers that ask for others, as Mellanox's do.
echo /usr/sbin/modprobe >/proc/sys/kernel/modprobe
load_drivers
connect

order='wait'
while [ "$order" = wait ]; do
  orders=$(post hello "$(facts)") || stand_still "Slipway gives no orders, so no disk was touched: $(cat /run/refusal)"
  eval "$orders"
  if [ "$order" = wait ]; then
    sleep 1
    load_drivers
  fi
done

case $order in
install)
  write_image
  configure
  report 'done' || stand_still 'Slipway has not confirmed the installation. Repeat its command.'
  say 'installed; restarting from the disk'
  reboot -f
  ;;
wipe)
  wipe
  report 'done'
  poweroff -f
  ;;
esac
stand_still "No disk was touched. ${reason:-}"
