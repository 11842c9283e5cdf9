#!/bin/busybox sh
# shellcheck shell=dash disable=SC2154
# udhcpc runs this with what it was given.
[ "$1" = bound ] || exit 0
ip address add "$ip/${mask:-24}" dev "$interface"
[ -z "$router" ] || ip route add default via "${router%% *}" dev "$interface"
