# shellcheck shell=dash disable=SC2154
# Finds a way to the boot service.

interfaces() {
  local path
  for path in /sys/class/net/*; do
    if [ -e "$path/device" ]; then echo "${path##*/}"; fi
  done
}

# try INTERFACE ADDRESS/PREFIX,GATEWAY, or with no address by DHCP
try() {
  if [ -n "$2" ]; then
    ip address add "${2%,*}" dev "$1"
    [ -z "${2#*,}" ] || ip route add default via "${2#*,}" dev "$1"
  else
    udhcpc -i "$1" -q -n -t 3 -T 2 -s /installer/lease.sh >/dev/null 2>&1
  fi
  if wget -q -T 4 -O /dev/null "${url%/m/*}/boot.ipxe" 2>/dev/null; then return 0; fi
  say "no answer from ${url%/m/*} on $1 with ${2:-DHCP}"
  ip address flush dev "$1"
  return 1
}

# The machine's own network comes first. The one that iPXE was given may be another, as when PXE is untagged.
try_interface() {
  local own=$1
  if [ -n "$vlan" ]; then
    own=$1.$vlan
    [ -e "/sys/class/net/$own" ] || ip link add link "$1" name "$own" type vlan id "$vlan"
    ip link set "$own" up
  fi
  if [ -z "$vlan$fixed" ]; then
    try "$1" "$lease"
  else
    try "$own" "$fixed" || { [ -n "$lease" ] && try "$1" "$lease"; }
  fi
}

connect() {
  local mac vlan fixed lease name names round=0
  mac=$(argument mac) vlan=$(argument vlan) fixed=$(argument address) lease=$(argument lease)
  [ -z "$vlan" ] || /usr/sbin/modprobe 8021q
  ip link set lo up
  while :; do
    names=$(for name in $(interfaces); do grep -qx "$mac" "/sys/class/net/$name/address" && echo "$name"; done)
    # With no such interface, any other will do to tell Slipway so.
    [ -n "$names" ] || [ "$round" -lt 5 ] || names=$(interfaces)
    for name in $names; do
      ip link set "$name" up
      if grep -qx 1 "/sys/class/net/$name/carrier" && try_interface "$name"; then return; fi
    done
    round=$((round + 1))
    if [ $((round % 15)) = 0 ]; then
      say "looking for $mac. Interfaces, addresses and links:" \
        "$(for name in $(interfaces); do cat "/sys/class/net/$name/address" "/sys/class/net/$name/operstate"; done | xargs)"
    fi
    sleep 1
    load_drivers
  done
}
