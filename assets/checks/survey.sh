# Reports what the early checks judge, as key=value lines. It leaves nothing behind.
# FRESH, ETCD, RESOLV_CONF, ENDPOINT_NAME, MODULES and PATHS come from the caller.
set +e
say() { printf '%s=%s\n' "$1" "$2"; }
each() { sed "s/^/$1=/"; }
has() { command -v "$1" >/dev/null; }
existing() {
  path=$1
  until [ -e "$path" ]; do path=${path%/*} path=${path:-/}; done
  echo "$path"
}

# The file has no name while it is written, so it goes with this script however that ends.
time_fsync() {
  file=$(mktemp -p "$(existing /var/lib/etcd)" .slipway.XXXXXX) || return
  exec 4>"$file"
  rm "$file"
  timeout -s INT 1.5 dd if=/dev/zero of=/proc/self/fd/4 bs=2300 count=200 oflag=dsync 2>&1 | tr '\n' ' ' |
    sed -n 's/.* \([0-9]*\)+0 records out.* copied, \([0-9.e-]*\) s.*/fsync=\1 \2\n/p'
}

resolve_endpoint() {
  has getent || return
  say endpointAddresses "$(timeout 3 getent ahosts "$ENDPOINT_NAME" | awk '{ print $1 }' | sort -u | tr '\n' ' ')"
}

say clock "$(date +%s.%N)"
say productUuid "$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
say instance "$(cat /proc/sys/kernel/random/boot_id) $(readlink /proc/self/ns/net)"
ip -o link 2>/dev/null | sed -n 's/^[0-9]*: \([^:@]*\).* mtu \([0-9]*\) .*link\/[^ ]* \([^ ]*\).*/link=\1 \2 \3/p'
ss -Hlntup 2>/dev/null | awk '{ port = $5; sub(/.*:/, "", port); print "port=" $1 " " port " " $7 }' | sort -u

if [ -n "$FRESH" ]; then
  resolvers=$(awk '$1 == "nameserver" && n++ < 3 { print $2 }' "$RESOLV_CONF" 2>/dev/null)
  for server in $resolvers; do
    say resolver "$server"
    ask_resolver "$server" &
  done
  [ -z "$ETCD" ] || time_fsync 2>/dev/null &
  [ -z "$ENDPOINT_NAME" ] || resolve_endpoint &

  [ ! -d /run/systemd/system ] || say systemd yes
  for program in ip ss nft iptables flock mount timeout nsenter sha256sum base64 awk bash openssl modprobe swapoff dockerd; do
    ! has $program || say program $program
  done
  say cpus "$(nproc)"
  awk '$1 == "MemTotal:" { print "memoryKib=" $2 }' /proc/meminfo
  if [ -f /sys/fs/cgroup/cgroup.controllers ]; then tr ' ' '\n' </sys/fs/cgroup/cgroup.controllers; else
    awk '$4 == 1 { print $1 }' /proc/cgroups
  fi | each controller
  for target in $PATHS; do
    path=$(existing "$target")
    say disk "$target $(stat -L -c %d "$path") $(stat -f -c '%S %a %b %d %c' "$path") $(findmnt -rno TARGET,FSTYPE,OPTIONS -T "$path" | tail -n 1)"
  done
  awk 'NR > 1 { print "swap=" $1 }' /proc/swaps 2>/dev/null
  say forwarding "ipv4 $(cat /proc/sys/net/ipv4/ip_forward)"
  say forwarding "ipv6 $(cat /proc/sys/net/ipv6/conf/all/forwarding 2>/dev/null)"
  for module in $MODULES; do
    if [ -d "/sys/module/$module" ] || grep -qw "$module" /proc/filesystems ||
      { [ "$module" = br_netfilter ] && [ -d /proc/sys/net/bridge ]; }; then
      say module "$module loaded"
    elif modprobe -nq "$module" 2>/dev/null; then say module "$module available"; fi
  done
  say inotify "$(cat /proc/sys/fs/inotify/max_user_instances /proc/sys/fs/inotify/max_user_watches | tr '\n' ' ')$(
    timeout 2 ls -ln /proc/[0-9]*/fd/ 2>/dev/null | awk '$3 == 0 && /anon_inode:inotify/ { n++ } END { print n + 0 }'
  )"
  [ "$(cat /sys/fs/selinux/enforce 2>/dev/null)" != 1 ] || say selinux enforcing
  if systemctl -q is-active firewalld 2>/dev/null; then say firewall firewalld
  elif has ufw && grep -qi '^ENABLED=yes' /etc/ufw/ufw.conf 2>/dev/null; then say firewall ufw; fi
  for family in -4 -6; do ip $family route show 2>/dev/null | head -n 2000 | each route; done

  for path in /etc/kubernetes/kubelet.conf /etc/kubernetes/pki/ca.crt /etc/kubernetes/manifests/*.yaml /var/lib/etcd/member \
    /var/lib/kubelet/pki/kubelet-client-current.pem /var/lib/rancher/k3s/agent /var/lib/rancher/k3s/server \
    /var/lib/rancher/rke2/agent /var/lib/rancher/rke2/server /var/lib/k0s/pki /var/snap/microk8s/current; do
    [ ! -e "$path" ] || say remains "$path"
  done
  for path in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
    [ ! -e "$path" ] || say cni "$path"
  done
  if has containerd; then
    timeout 3 containerd config dump 2>/dev/null |
      sed -n -E 's/^ *(disabled_plugins|SystemdCgroup|sandbox_image|sandbox) = /runtime=\1 /p'
  fi

  # What a kubelet would inherit. A proxy's address may hold a password, so only its presence is told.
  { systemctl show-environment; grep -hs '^Environment=' /etc/systemd/system/kubelet.service.d/*.conf; } 2>/dev/null |
    grep -oiE "(https|no)_proxy=[^\"' ]+" | sed -E 's/^https_proxy=.*/unitProxy=yes/I; s/^no_proxy=/unitNoProxy=/I'
  wait
fi
say clock "$(date +%s.%N)"
