# shellcheck shell=dash
# What the machine says of itself.

# The printable text of the first of these files that has any.
field() {
  local path text
  for path; do
    text=$(tr -cd ' -~' 2>/dev/null <"$path")
    if [ -n "$text" ]; then break; fi
  done
  printf '\t%s' "$text"
}

disk_facts() {
  local kind=fixed
  if grep -qx 1 "$1/removable" "$1/ro"; then kind=removable; fi
  # A SCSI or SATA disk has its serial number behind a header of four bytes.
  tail -c +5 "$1/device/vpd_pg80" >/run/serial 2>/dev/null
  printf 'disk\t%s\t%s' "${1##*/}" $(($(cat "$1/size") * 512))
  field "$1/serial" "$1/device/serial" /run/serial
  field "$1/wwid" "$1/device/wwid"
  field "$1/device/model"
  printf '\t%s\n' "$kind"
}

facts() {
  local name path
  for name in $(interfaces); do echo "mac$(field "/sys/class/net/$name/address")"; done
  echo "uuid$(field /sys/class/dmi/id/product_uuid)"
  echo "serial$(field /sys/class/dmi/id/product_serial)"
  if [ -d /sys/firmware/efi ]; then printf 'firmware\tuefi\n'; else printf 'firmware\tbios\n'; fi
  for path in /sys/block/*; do
    if [ -e "$path/device" ] && [ -b "/dev/${path##*/}" ]; then disk_facts "$path"; fi
  done
}
