#!/bin/sh
# The first process of a local node: it shields the computer from the node, then hands over to systemd.
set -eu
mount --make-rshared /
for point in $(findmnt -rno TARGET | grep '^/sys/fs/cgroup'); do mount -o remount,bind,rw "$point"; done

# Host-wide settings can only be read. The kubelet refuses to run unless these six hold its values, so it is shown them.
for tree in kernel vm fs user dev abi debug; do
  [ ! -d /proc/sys/$tree ] || mount -o bind,ro /proc/sys/$tree /proc/sys/$tree
done
mkdir -p /run/sysctl
for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  setting=${pair%=*}
  echo "${pair#*=}" >"/run/sysctl/${setting##*/}"
  [ ! -e "/proc/sys/$setting" ] || mount --bind "/run/sysctl/${setting##*/}" "/proc/sys/$setting"
done

# The kubelet insists on opening the kernel's log, which is the computer's.
ln -sf /dev/null /dev/kmsg

echo 1 >/proc/sys/net/ipv4/ip_forward
[ ! -d /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
[ -s /etc/machine-id ] || tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

# Docker's resolver listens on this node's loopback, where pods cannot reach it. Offer it on the node's own address.
if grep -q '^nameserver 127.0.0.11' /etc/resolv.conf; then
  address=$(ip -4 -o address show scope global | awk '{ sub("/.*", "", $4); print $4; exit }')
  echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
  nft 'add table ip resolver; add chain ip resolver pods { type nat hook prerouting priority -101; }'
  ss -Hlntu src 127.0.0.11 | while read -r protocol _ _ _ listener _; do
    nft add rule ip resolver pods ip daddr "$address" "$protocol" dport 53 dnat to "$listener"
  done
  sed "s/^nameserver 127.0.0.11/nameserver $address/" /etc/resolv.conf >/etc/slipway/resolv.conf
fi

if [ -f /opt/slipway/containerd.tar ] && [ ! -d /var/lib/containerd ]; then
  rm -rf /var/lib/containerd.new
  mkdir -m 711 /var/lib/containerd.new
  tar -C /var/lib/containerd.new --xattrs --xattrs-include='*' -xpf /opt/slipway/containerd.tar
  mv /var/lib/containerd.new /var/lib/containerd
fi

exec /sbin/init
