# shellcheck shell=dash disable=SC2154
# Writes the disk that the boot service has chosen.

MIB=1048576

# keep_reporting STAGE, until `kill $reporter`
keep_reporting() {
  say "$1 /dev/$disk"
  report "$1" || stand_still "Slipway has called it off, and no disk was touched: $(cat /run/refusal)"
  while sleep 3; do report "$1 $(awk '{ print int($7 / 2048) }' "/sys/block/$disk/stat") MiB"; done &
  reporter=$!
}

# Partition tables and RAID labels sit at both ends. Without them the disk does not boot.
clear_ends() {
  local sectors
  sectors=$(cat "/sys/block/$disk/size")
  dd if=/dev/zero of="/dev/$disk" bs=$MIB count=1 conv=fsync status=none &&
    dd if=/dev/zero of="/dev/$disk" bs=512 seek=$((sectors - 2048)) count=2048 conv=fsync status=none
}

unpack() {
  case $compression in
  none) cat ;;
  bzip2) bunzip2 -c ;;
  *) /usr/bin/zstd -dcq --long=31 ;;
  esac
}

# The first MiB is held back until the checksum is known to match, so a damaged or partial image never boots.
write_rest() {
  dd of=/run/head bs=$MIB count=1 iflag=fullblock status=none &&
    dd of="/dev/$disk" bs=$MIB seek=1 iflag=fullblock conv=fsync status=none
}

# part NAME COMMAND: runs one part of the pipeline, and keeps its failure unless the next part's caused it.
part() {
  local name=$1 status
  shift
  "$@" 2>"/run/$name.log"
  status=$?
  if [ $status != 0 ] && [ $status != 141 ]; then touch "/run/$name.failed"; fi
}

write_image() {
  local hasher name
  keep_reporting writing
  clear_ends 2>/run/write.log || fail write "$(cat /run/write.log)"
  mkfifo /run/copy
  /usr/bin/sha256sum </run/copy >/run/sum &
  hasher=$!
  part download get image | tee /run/copy | part decompress unpack | part write write_rest
  wait $hasher
  kill $reporter
  if grep -q 'No space left' /run/write.log; then fail full "$(cat /run/write.log)"; fi
  for name in write download decompress; do
    if [ -e "/run/$name.failed" ]; then fail $name "$(cat "/run/$name.log")"; fi
  done
  grep -q "^$sha256 " /run/sum || fail checksum "received sha256:$(cut -d ' ' -f 1 /run/sum)"
  dd if=/run/head of="/dev/$disk" bs=$MIB conv=fsync status=none 2>/run/write.log || fail write "$(cat /run/write.log)"
}

abandon() {
  umount /mnt 2>/dev/null
  clear_ends
  fail "$@"
}

mount_root() {
  local path device type
  : >/run/partitions
  for path in "/sys/block/$disk/$disk"*; do
    device=/dev/${path##*/}
    type=$(/usr/sbin/blkid -p -o value -s TYPE "$device")
    echo "$device: ${type:-no file system}" >>/run/partitions
    case $type in
    ext[234] | xfs | btrfs) mount -t "$type" "$device" /mnt 2>>/run/partitions || continue ;;
    *) continue ;;
    esac
    if [ -d /mnt/etc ] && [ -d /mnt/usr ]; then return 0; fi
    umount /mnt
  done
  return 1
}

configure() {
  local file
  report configuring
  blockdev --rereadpt "/dev/$disk"
  mount_root || abandon root "$(cat /run/partitions)"
  [ -f /mnt/etc/cloud/cloud.cfg ] || abandon cloud-init "$(tail -n 1 /run/partitions), with no /etc/cloud/cloud.cfg"
  # An image that was made by an installer often has cloud-init, or its networking, turned off.
  rm -f /mnt/etc/cloud/cloud-init.disabled
  for file in /mnt/etc/cloud/cloud.cfg.d/*.cfg; do
    if grep -sv '^#' "$file" | tr -d ' \n{}"' | grep -qx 'network:config:disabled'; then mv "$file" "$file.off"; fi
  done
  get seed >/run/seed.tar 2>/run/seed.log || abandon download "$(cat /run/seed.log)"
  { tar -x -m -f /run/seed.tar -C /mnt && umount /mnt && sync; } 2>/run/seed.log || abandon write "$(cat /run/seed.log)"
}

wipe() {
  local offset=0 size step=$((1024 * MIB))
  size=$(($(cat "/sys/block/$disk/size") * 512))
  keep_reporting wiping
  clear_ends 2>/run/write.log || fail write "$(cat /run/write.log)"
  while [ $offset -lt $size ]; do
    /usr/sbin/blkdiscard -f -z -o $offset -l $step "/dev/$disk" 2>/run/write.log || fail write "$(cat /run/write.log)"
    offset=$((offset + step))
  done
  sync
  kill $reporter
}
